// A container can reach the file behind /proc/PID/exe of any process that enters it, and write to
// it once that process has gone (CVE-2019-5736). So that file must be one that cannot be written.
#pragma once

namespace sampan::security {

// Returns if the program runs from such a file. If not, starts it again from one.
void run_from_protected_binary(char** argv);

}  // namespace sampan::security
