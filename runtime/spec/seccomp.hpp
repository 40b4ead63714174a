// linux.seccomp, checked for form. What the kernel and libseccomp can do is the compiler's to say.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sampan::spec {

struct Seccomp {
    struct Action {
        enum class Kind { kill_thread, kill_process, trap, error, trace, allow, log, notify };

        Kind kind = Kind::allow;
        std::uint16_t data = 0;  // errnoRet, EPERM if absent; 0 unless `error` or `trace`

        bool operator==(const Action&) const = default;
    };

    struct Condition {
        enum class Operator { ne, lt, le, eq, ge, gt, masked_eq };

        unsigned index = 0;  // 0 to 5
        Operator op = Operator::eq;
        std::uint64_t value = 0;
        std::uint64_t value_two = 0;
    };

    struct Rule {
        std::vector<std::string> names;
        Action action;
        std::vector<Condition> conditions;
    };

    struct Flags {
        bool are_given = false;  // an empty list differs from none
        bool thread_sync = false;
        bool log = false;
        bool spec_allow = false;
        bool wait_killable_receive = false;
    };

    Action default_action;
    std::vector<std::string> architectures;  // "SCMP_ARCH_..."
    Flags flags;
    std::string listener_path;
    std::string listener_metadata;
    std::vector<Rule> rules;
};

}  // namespace sampan::spec
