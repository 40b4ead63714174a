#include "runtime/container/scheduling.hpp"

#include <sched.h>
#include <sys/personality.h>

#include <climits>

#include "arch/arch.hpp"
#include "arch/linux/error.hpp"

namespace sampan::container {
namespace {

using Mask = std::vector<unsigned long>;
constexpr unsigned word_bits = sizeof(unsigned long) * CHAR_BIT;
constexpr unsigned most_cpus = 8192;

Mask mask_of(std::span<const unsigned> indexes) {
    Mask mask;
    for (const unsigned index : indexes) {
        if (mask.size() <= index / word_bits) mask.resize(index / word_bits + 1);
        mask[index / word_bits] |= 1UL << (index % word_bits);
    }
    return mask;
}

void set_scheduler(const spec::Scheduler& wanted) {
    const struct {
        std::uint32_t size, policy;
        std::uint64_t flags;
        std::int32_t nice;
        std::uint32_t priority;
        std::uint64_t runtime, deadline, period;
        std::uint32_t least_utilisation, most_utilisation;
    } attributes{sizeof attributes, wanted.policy,   wanted.flags,  wanted.nice, wanted.priority,
                 wanted.runtime,    wanted.deadline, wanted.period, 0,           0};
    check(::syscall(arch::calls.sched_setattr, 0, &attributes, 0), "process.scheduler");
}

void set_io_priority(const spec::IoPriority& wanted) {
    constexpr int one_process = 1, class_shift = 13;
    check(::syscall(arch::calls.ioprio_set, one_process, 0,
                    wanted.io_class << class_shift | wanted.level),
          "process.ioPriority");
}

void set_memory_policy(const spec::MemoryPolicy& wanted) {
    const Mask nodes = mask_of(wanted.nodes);
    // The kernel reads one bit fewer than it is told.
    const std::size_t bits = nodes.empty() ? 0 : nodes.size() * word_bits + 1;
    if (::syscall(arch::calls.set_mempolicy, wanted.mode, nodes.data(), bits) == 0) return;
    if (errno == ENOSYS) fail("linux.memoryPolicy: this kernel was built without CONFIG_NUMA");
    fail_with(errno, "linux.memoryPolicy");
}

}  // namespace

void set_affinity(std::span<const unsigned> cpus) {
    const Mask mask = cpus.empty() ? Mask(most_cpus / word_bits, ~0UL) : mask_of(cpus);
    check(::sched_setaffinity(0, mask.size() * sizeof(unsigned long),
                              reinterpret_cast<const cpu_set_t*>(mask.data())),
          "{}", cpus.empty() ? "reset the CPU affinity" : "process.execCPUAffinity");
}

void set_scheduling(const spec::Config& config) {
    if (config.process.scheduler) set_scheduler(*config.process.scheduler);
    if (config.process.io_priority) set_io_priority(*config.process.io_priority);
    if (config.personality) check(::personality(*config.personality), "linux.personality");
    if (config.memory_policy) set_memory_policy(*config.memory_policy);
}

}  // namespace sampan::container
