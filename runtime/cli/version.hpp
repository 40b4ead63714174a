#pragma once

#include <string>

namespace sampan::cli {

std::string version_number();
std::string commit();
// For --version. Docker reads the last line that has the word "version".
std::string version_text();

}  // namespace sampan::cli
