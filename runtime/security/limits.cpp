#include "runtime/security/limits.hpp"

#include <sys/resource.h>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"

namespace sampan::security {

void raise_hard_limits(std::span<const spec::Rlimit> limits) {
    for (const spec::Rlimit& limit : limits) {
        rlimit now{};
        check(::getrlimit(limit.resource, &now), "process.rlimits: read {}", limit.name);
        if (limit.hard <= now.rlim_max) continue;
        const rlimit raised{.rlim_cur = now.rlim_cur, .rlim_max = limit.hard};
        check(::setrlimit(limit.resource, &raised), "process.rlimits: raise {} from {} to {}",
              limit.name, now.rlim_max, limit.hard);
    }
}

void set_limit(const spec::Rlimit& limit) {
    const rlimit values{.rlim_cur = limit.soft, .rlim_max = limit.hard};
    check(::setrlimit(limit.resource, &values), "process.rlimits: set {}", limit.name);
}

std::optional<int> exchange_oom_score(std::optional<int> score, const ns::Procfs& proc) {
    if (!score) return std::nullopt;
    return in_context("process.oomScoreAdj", [&]() -> std::optional<int> {
        const std::string file = "self/oom_score_adj";
        const std::optional<int> before = parse_number<int>(trim(proc.read(file)));
        if (before == score) return std::nullopt;
        proc.write(file, std::to_string(*score));
        return before;
    });
}

}  // namespace sampan::security
