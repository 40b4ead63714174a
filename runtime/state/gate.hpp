// The fifo on which a created container waits for start. Only the waiting process reads it, so a
// container is `created` for exactly as long as the fifo has a reader.
#pragma once

#include "arch/linux/deadline.hpp"
#include "runtime/state/entry.hpp"

namespace sampan::state {

// Makes the fifo, and returns the end that the first process inherits.
Fd make_gate(const Entry& entry);
// For that process. It reports a later failure by writing to the same descriptor.
void wait_at_gate(const Fd& gate);

bool is_waiting_at_gate(const Entry& entry);
// The way to let the process through, which one start has at a time. Empty if there is none.
Fd take_gate(const Entry& entry);
// Lets the process through, and waits until it has run its program or ended. Throws its failure.
// False if it had ended, or had been let through by a start that was then killed.
bool open_gate(const Fd& gate, const Deadline& deadline);

}  // namespace sampan::state
