// The differences from runc that are meant. Each key has a row, with the reason, in
// docs/runc-differences.md.
#include <regex.h>

#include <algorithm>

#include "arch/linux/error.hpp"
#include "tests/differential/case.hpp"

namespace sampan::differential {
namespace {

// All four are regular expressions, and all must match. An empty one matches anything.
struct Excuse {
    std::string_view key;
    const char* fact = "";
    const char* sampan = "";
    const char* runc = "";
    const char* traits = "";
};

// clang-format off
const Excuse excuses[] = {
    {"slave-mounts", "^propagation /(report)?$", "master $", "^(shared )?$"},
    {"slave-mounts", "^propagation ", "master $", "^(shared )?$", R"(readonlyPaths|"source":"plain)"},
    {"root-propagation", "^(propagation |left (mounts|source))", "", "", R"(Propagation":"(slave|private|unbindable|shared))"},
    {"root-propagation", "^propagation /(data|srv|etc|tmp|home)", "shared", "", R"(Propagation":"r(slave|private).*"r?shared")"},
    {"root-propagation", "^left mounts$", "", "", R"(Propagation":"r?shared)"},
    {"root-propagation", "^refusal$", "none", "MS_BIND.*invalid argument", R"(Propagation":"unbindable)"},
    {"bind-defaults", "^refusal$", "none", "Data:defaults .*bind mounts cannot have"},
    {"locked-flags", "^refusal$", "none", "cannot (clear|change) locked", "userns="},
    {"locked-flags", "^refusal$", "none", "to rootfs at [^ ]*: operation not permitted", R"(userns=.*"r(rw|suid|exec|[a-z]*atime)[",])"},
    {"atime-modes", "^refusal$", "none", "to rootfs at [^ ]*: invalid argument", R"("r(no|rel|strict)atime"[^]]*"r(no|rel|strict)atime")"},
    {"tmpfs-recursive", "^(flags|create|open) ", "^ro|EROFS", "", R"("tmpfs","options":[^}]*"rro")"},
    {"kept-flags", "^flags ", "nosymfollow", "^ro", "readonlyPaths"},
    {"tmpfs-recursive", "^refusal$", "read-only file system", "none", R"("tmpfs","options":[^}]*"rro")"},
    {"tmpfs-remount", "^filesystem ", "^tmpfs / ro", "^tmpfs / rw", R"("remount")"},
    {"mask-size", "^filesystem ", "^tmpfs / ro,size=", "^tmpfs / ro"},
    {"masked-sysctls", "^refusal$", "none", "cap_last_cap", R"(maskedPaths[^}]*"/proc/sys")"},
    {"mqueue-owner", "^file /dev/mqueue$", " 0:0 0", " 0:65534 "},
    {"umask", "^(file|left|create|open|text) (/|rootfs/|source[0-9]+/)(data|srv|etc/new|new|sub|rel|made)", "", "", "umask=0(77|27)"},
    {"umask", "^filesystem /(data|srv)", "mode=755", "mode=7[05]0", "umask="},
    {"umask", "^cgroup ", "", "^EACCES$", "umask=0(77|27)"},
    {"umask", "^left pid$", "^100644 ", "", "umask="},
    {"umask", "^(status Umask|left .*made)$", "", "", "command=exec.*umask="},

    {"device-binds", "^flags /dev/", "nosuid,noexec", "", "userns="},
    {"device-binds", "^flags ", "^rw,nosuid,noexec,relatime$", "^rw,relatime$", "userns=.*maskedPaths"},
    {"device-binds", "^refusal$", "none", "error creating device nodes", "userns="},
    {"default-devices", "^open /dev/zero$", "", "EPERM", R"("/dev/zero")"},
    {"all-devices", "^(open .*/u[0-2]|mknod)$", "", "", R"("type":"a","access":"(r"|m"|rw"))"},
    {"device-order", "^refusal$", "cannot deny .* after allowing", "none"},
    {"device-order", "^open .*/u[0-2]$", "EPERM", "ENXIO", R"("allow":true.*"allow":false,"type")"},
    {"all-devices", "^(refusal|check)$", "ptmx: operation not permitted", "", R"("allow":true,"type":"a".*"allow":false,"type")"},
    {"all-devices", "^open /dev/", "EPERM", "", R"("allow":true,"type":"a".*"allow":false,"type")"},
    {"all-devices", "^refusal$", "none", "cannot punch hole", R"("type":"a","access":"(r"|m"|rw"))"},

    {"cgroup-view", "^(flags|propagation|filesystem) /sys/fs/cgroup/unified$", "", "none"},
    {"cgroup-view", "^flags /sys/fs/cgroup$", "^ro,", "^rw,"},
    {"cgroup-view", "^propagation /sys/fs/cgroup", "^(shared )?$", "master|shared"},
    {"cgroup-view", "^filesystem /sys/fs/cgroup$", "^tmpfs ", "uid=", "userns="},
    {"v1-settings", "^refusal$", "cgroup v2 has no such setting", "none"},
    {"idle-limits", "^refusal$", "none", "could not join or create cgroup|/sys/fs/cgroup/.*: no such file", R"(reservation|swappiness|burst|resources[^}]*:(-1|0|""|\{)[,}])"},

    {"signals", "^status Sig", "^0+$"},
    {"home", "^env HOME$", "^HOME=/$", "^HOME=$"},
    {"mapped-pipes", "^(reopen|stream) [012]$", "^ok$|left with mode 10600", "", "command=create.*userns=mapped"},
    {"detached-files", "^reopen [012]$", "EACCES", "ok", "command=create.*std[a-z]*=(file|append|terminal)"},
    {"detached-files", "^stream [012]$", "", "left with mode (100|20|140)", "command=create"},
    {"hook-status", "^hook (prestart|create[A-Za-z]*) status", "created", "creating"},
    {"hook-status", "^hook poststart status", "running", "created"},
    {"poststart-hook", "^(refusal|exit|stream|reopen|write)", "", "", R"("poststart","[^"]*","1")"},
    {"poststart-hook", "^hook order$", "startContainer poststart", "poststart startContainer"},
    {"poststop-hook", "^delete$", "^0$", "^1$", R"("poststop","[^"]*","1")"},
    {"hook-exit", "^exit$", "^1$", "^255$", R"("startContainer","[^"]*","1")"},
};
// clang-format on

}  // namespace

bool matches(const std::string& text, const char* pattern) {
    regex_t compiled;
    if (::regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0) {
        fail("bad pattern {}", pattern);
    }
    const bool found = ::regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
    ::regfree(&compiled);
    return found;
}

std::string_view excuse_for(const Difference& difference, const Case& subject) {
    for (const auto& [key, fact, sampan, runc, traits] : excuses) {
        if (matches(difference.fact, fact) && matches(difference.sampan, sampan) &&
            matches(difference.runc, runc) && matches(subject.text(), traits)) {
            return key;
        }
    }
    return "";
}

std::vector<std::string_view> excuse_keys() {
    std::vector<std::string_view> keys;
    for (const Excuse& excuse : excuses) {
        if (std::ranges::count(keys, excuse.key) == 0) keys.push_back(excuse.key);
    }
    return keys;
}

}  // namespace sampan::differential
