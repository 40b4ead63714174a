// Holds this CPU's tables against its kernel's headers. It has no code: a wrong number is a compile
// error. scripts/check-arch compiles it for every CPU.
#include <asm/signal.h>
#include <asm/unistd.h>
#include <linux/audit.h>
#include <linux/kdev_t.h>

#include <bit>

#include "arch/arch.hpp"

namespace sampan::arch {
namespace {

static_assert(calls.clone == __NR_clone);
static_assert(calls.setns == __NR_setns);
static_assert(calls.pivot_root == __NR_pivot_root);
static_assert(calls.seccomp == __NR_seccomp);
static_assert(calls.execveat == __NR_execveat);
static_assert(calls.bpf == __NR_bpf);
static_assert(calls.keyctl == __NR_keyctl);
static_assert(calls.sched_setattr == __NR_sched_setattr);
static_assert(calls.ioprio_set == __NR_ioprio_set);
static_assert(calls.set_mempolicy == __NR_set_mempolicy);

constexpr SeccompAbi native = seccomp_abis[0];
static_assert(native.base + native.last_old_call ==
              (__NR_rseq > __NR_io_pgetevents ? __NR_rseq : __NR_io_pgetevents));

// The headers of Linux 4.19 have none of the later calls, and those of Debian 12 end at 450.
#define CHECK_LATER(call) static_assert(native.base + later_call_number(#call) == __NR_##call)
#ifdef __NR_set_mempolicy_home_node
CHECK_LATER(pidfd_send_signal);
CHECK_LATER(io_uring_setup);
CHECK_LATER(io_uring_enter);
CHECK_LATER(io_uring_register);
CHECK_LATER(open_tree);
CHECK_LATER(move_mount);
CHECK_LATER(fsopen);
CHECK_LATER(fsconfig);
CHECK_LATER(fsmount);
CHECK_LATER(fspick);
CHECK_LATER(pidfd_open);
CHECK_LATER(clone3);
CHECK_LATER(close_range);
CHECK_LATER(openat2);
CHECK_LATER(pidfd_getfd);
CHECK_LATER(faccessat2);
CHECK_LATER(process_madvise);
CHECK_LATER(epoll_pwait2);
CHECK_LATER(mount_setattr);
CHECK_LATER(quotactl_fd);
CHECK_LATER(landlock_create_ruleset);
CHECK_LATER(landlock_add_rule);
CHECK_LATER(landlock_restrict_self);
CHECK_LATER(process_mrelease);
CHECK_LATER(futex_waitv);
CHECK_LATER(set_mempolicy_home_node);
#endif
#ifdef __NR_memfd_secret
CHECK_LATER(memfd_secret);
#endif

constexpr bool later_calls_are_consecutive() {
    std::uint32_t expected = later_calls[0].number;
    for (const LaterCall& call : later_calls) {
        if (call.number != expected++) return false;
    }
    return true;
}
static_assert(later_calls_are_consecutive());

constexpr int signal_number(std::string_view wanted) {
    for (const Signal& signal : signals) {
        if (signal.name == wanted) return signal.number;
    }
    return 0;
}

#define CHECK_SIGNAL(name) static_assert(signal_number(#name) == SIG##name)
CHECK_SIGNAL(HUP);
CHECK_SIGNAL(INT);
CHECK_SIGNAL(QUIT);
CHECK_SIGNAL(ILL);
CHECK_SIGNAL(TRAP);
CHECK_SIGNAL(ABRT);
CHECK_SIGNAL(IOT);
CHECK_SIGNAL(BUS);
CHECK_SIGNAL(FPE);
CHECK_SIGNAL(KILL);
CHECK_SIGNAL(USR1);
CHECK_SIGNAL(SEGV);
CHECK_SIGNAL(USR2);
CHECK_SIGNAL(PIPE);
CHECK_SIGNAL(ALRM);
CHECK_SIGNAL(TERM);
CHECK_SIGNAL(CHLD);
CHECK_SIGNAL(CONT);
CHECK_SIGNAL(STOP);
CHECK_SIGNAL(TSTP);
CHECK_SIGNAL(TTIN);
CHECK_SIGNAL(TTOU);
CHECK_SIGNAL(URG);
CHECK_SIGNAL(XCPU);
CHECK_SIGNAL(XFSZ);
CHECK_SIGNAL(VTALRM);
CHECK_SIGNAL(PROF);
CHECK_SIGNAL(WINCH);
CHECK_SIGNAL(IO);
CHECK_SIGNAL(POLL);
CHECK_SIGNAL(PWR);
CHECK_SIGNAL(SYS);
#ifdef SIGEMT
CHECK_SIGNAL(EMT);
#else
static_assert(signal_number("EMT") == 0);
#endif
#ifdef SIGSTKFLT
CHECK_SIGNAL(STKFLT);
#else
static_assert(signal_number("STKFLT") == 0);
#endif
#ifdef SIGUNUSED
CHECK_SIGNAL(UNUSED);
#else
static_assert(signal_number("UNUSED") == 0);
#endif
static_assert(signal_number("CLD") == SIGCHLD);
static_assert(signal_rtmin == SIGRTMIN + 2);
// Not every CPU's kernel headers give the number of signals; where they do, it may be one more
// than a wait status can hold.
#ifdef _NSIG
static_assert(signal_max == (_NSIG < 127 ? _NSIG : 127));
#else
static_assert(signal_max == 64);
#endif

constexpr std::uint32_t audit_arch_named(std::string_view abi) {
    if (abi == "SCMP_ARCH_X86_64" || abi == "SCMP_ARCH_X32") return AUDIT_ARCH_X86_64;
    if (abi == "SCMP_ARCH_X86") return AUDIT_ARCH_I386;
    if (abi == "SCMP_ARCH_AARCH64") return AUDIT_ARCH_AARCH64;
    if (abi == "SCMP_ARCH_ARM") return AUDIT_ARCH_ARM;
    if (abi == "SCMP_ARCH_MIPS") return AUDIT_ARCH_MIPS;
    if (abi == "SCMP_ARCH_MIPSEL") return AUDIT_ARCH_MIPSEL;
    if (abi == "SCMP_ARCH_MIPS64") return AUDIT_ARCH_MIPS64;
    if (abi == "SCMP_ARCH_MIPSEL64") return AUDIT_ARCH_MIPSEL64;
    if (abi == "SCMP_ARCH_MIPS64N32") return AUDIT_ARCH_MIPS64N32;
    if (abi == "SCMP_ARCH_MIPSEL64N32") return AUDIT_ARCH_MIPSEL64N32;
    if (abi == "SCMP_ARCH_PPC64LE") return AUDIT_ARCH_PPC64LE;
    if (abi == "SCMP_ARCH_S390X") return AUDIT_ARCH_S390X;
    if (abi == "SCMP_ARCH_S390") return AUDIT_ARCH_S390;
#ifdef AUDIT_ARCH_RISCV64
    if (abi == "SCMP_ARCH_RISCV64") return AUDIT_ARCH_RISCV64;
#endif
#ifdef AUDIT_ARCH_LOONGARCH64
    if (abi == "SCMP_ARCH_LOONGARCH64") return AUDIT_ARCH_LOONGARCH64;
#endif
    return 0;
}

constexpr bool abis_have_the_kernels_numbers() {
    bool agree = true;
    for (const SeccompAbi& abi : seccomp_abis) {
        agree &= abi.audit_arch == audit_arch_named(abi.name);
    }
    return agree;
}
static_assert(abis_have_the_kernels_numbers());
#ifdef __x86_64__
static_assert(seccomp_abis[1].base == __X32_SYSCALL_BIT);
#endif

// An audit number is the ELF machine and two flags.
static_assert(native.audit_arch == (elf.machine | (elf.is_64_bit ? __AUDIT_ARCH_64BIT : 0U) |
                                    (elf.is_little_endian ? __AUDIT_ARCH_LE : 0U)));
static_assert(elf.is_64_bit == (sizeof(void*) == 8));
static_assert(elf.is_little_endian == (std::endian::native == std::endian::little));

// The kernel exports only its old 16-bit form, of which the 32-bit one is an extension.
static_assert(encode_device({.major = 0xab, .minor = 0xcd}) == MKDEV(0xab, 0xcd));
static_assert(encode_device({.major = 0xabc, .minor = 0x12345}) == 0x123abc45);
static_assert(decode_device(encode_device(max_device)) == max_device);
static_assert(decode_device(UINT64_MAX) == max_device, "a sign-extended st_rdev");

}  // namespace
}  // namespace sampan::arch
