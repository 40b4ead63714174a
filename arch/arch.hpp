// Chooses the header of the CPU that is being built for.
#pragma once

#if defined(__x86_64__) && !defined(__ILP32__)
#include "arch/x86_64.hpp"
#else
#error "sampan has no header in arch/ for this CPU: see docs/porting.md"
#endif

#include "arch/later_calls.hpp"

namespace sampan::arch {

// The largest numbers that the kernel's 32-bit dev_t can hold.
inline constexpr DeviceNumber max_device{.major = 4095, .minor = 1048575};

}  // namespace sampan::arch
