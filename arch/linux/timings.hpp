// Where a command's time goes, in the runtime and in the processes that it clones.
#pragma once

#include <string>

namespace sampan::timings {

// Until this is called, the others do nothing.
void enable();
// Later steps of this process belong to `process`. Both take string literals.
void begin_process(const char* process);
void step_done(const char* step);
std::string report();

}  // namespace sampan::timings
