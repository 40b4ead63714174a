// Chooses the header of the CPU that is being built for.
#pragma once

#if defined(__x86_64__) && !defined(__ILP32__)
#include "arch/x86_64.hpp"
#elif defined(__mips__) && _MIPS_SIM == _ABI64
#include "arch/mips64.hpp"
#elif defined(__mips__) && _MIPS_SIM == _ABIO32
#include "arch/mips32.hpp"
#elif defined(__i386__)
#include "arch/i386.hpp"
#elif defined(__AARCH64EL__) && defined(__LP64__)
#include "arch/arm64.hpp"
#elif defined(__ARMEL__) && defined(__ARM_EABI__)
#include "arch/arm.hpp"
#elif defined(__riscv) && defined(__LP64__)
#include "arch/riscv64.hpp"
#elif defined(__powerpc64__) && defined(__LITTLE_ENDIAN__)
#include "arch/ppc64le.hpp"
#elif defined(__s390x__)
#include "arch/s390x.hpp"
#elif defined(__loongarch__) && defined(__LP64__)
#include "arch/loongarch64.hpp"
#else
#error "sampan has no header in arch/ for this CPU: see docs/porting.md"
#endif

#include "arch/later_calls.hpp"

namespace sampan::arch {

// The largest numbers that the kernel's 32-bit dev_t can hold.
inline constexpr DeviceNumber max_device{.major = 4095, .minor = 1048575};

}  // namespace sampan::arch
