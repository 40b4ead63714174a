#pragma once

namespace sampan {

// For a process that is about to wait: gives back its free heap, and unmaps the pages of its own
// code, which come back from the page cache as they are needed.
void shed_memory();

}  // namespace sampan
