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
    {"cgroup-view", "^(flags|propagation|filesystem) /sys/fs/cgroup/unified$", "", "none"},
    {"cgroup-view", "^flags /sys/fs/cgroup$", "^ro,", "^rw,"},
    {"cgroup-view", "^propagation /sys/fs/cgroup", "^(shared )?$", "master|shared"},
    {"slave-mounts", "^propagation /(report)?$", "master $", "^(shared )?$"},
    {"slave-mounts", "^propagation ", "master $", "^(shared )?$", "readonlyPaths"},
    {"root-propagation", "^propagation /(data|srv|etc|tmp|home)", "shared", "", R"(Propagation":"r(slave|private).*"r?shared")"},
    {"idmap-locked", "^flags ", "idmapped", "idmapped", "userns="},
    {"root-propagation", "^(propagation |left (mounts|source))", "", "", R"(Propagation":"(slave|private|unbindable|shared))"},
    {"bind-defaults", "^refusal$", "none", "Data:defaults .*bind mounts cannot have"},
    {"tmpfs-recursive", "^(flags|create|open) ", "^ro,|EROFS", "", R"("tmpfs","options":[^}]*"rro")"},
    {"masked-sysctls", "^refusal$", "none", "cap_last_cap", R"(maskedPaths[^}]*"/proc/sys")"},
    {"mqueue-owner", "^file /dev/mqueue$", " 0:0 0", " 0:65534 "},
    {"tmpfs-owner", "^filesystem /sys/fs/cgroup$", "^tmpfs ", "uid=", "userns="},
    {"read-only-tmpfs", "^filesystem ", "^tmpfs / ro", "^tmpfs / rw"},
    {"mask-size", "^filesystem ", "^tmpfs / ro,size=", "^tmpfs / ro"},
    {"kept-flags", "^flags ", "nosymfollow", "^ro,", "readonlyPaths"},
    {"locked-flags", "^refusal$", "none", "cannot clear locked flags|flags=MS_[A-Z_|]*REMOUNT", "userns="},
    {"locked-flags", "^refusal$", "none", "to rootfs at [^ ]*: operation not permitted", R"(userns=.*"r(no|rel|strict)(dir)?atime")"},
    {"idle-limits", "^refusal$", "none", "could not join or create cgroup|/sys/fs/cgroup/.*: no such file"},
    {"all-devices", "^refusal$", "none", "cannot punch hole", R"("type":"a","access":"(r"|m"|rw"))"},
    {"umask", "^filesystem /(data|srv)", "mode=755", "mode=7[05]0", "umask="},
    {"device-binds", "^flags /dev/", "nosuid,noexec", "", "userns="},
    {"device-binds", "^flags ", "^rw,nosuid,noexec,relatime$", "^rw,relatime$", "userns=.*maskedPaths"},
    {"device-binds", "^refusal$", "none", "error creating device nodes", "userns="},
    {"default-devices", "^open /dev/zero$", "", "^EPERM EPERM$", R"("/dev/zero")"},
    {"all-devices", "^(open .*/u[0-2]|mknod)$", "", "", R"("type":"a","access":"(r"|m"|rw"))"},
    {"umask", "^(file|left|create|open|text) (/|rootfs/|source[0-9]+/)(data|srv|etc/new|new|sub|made)", "", "", "umask=0(77|27)"},
    {"umask", "^(status Umask|left .*made)$", "", "", "command=exec.*umask="},
    {"umask", "^hook [a-zA-Z]*Container setting$", "umask 0022", "", "umask="},
    {"home", "^env HOME$", "^HOME=/$", "^HOME=$"},
    {"mapped-pipes", "^(reopen|stream) [012]$", "", "", "command=create.*userns=mapped"},
    {"hook-status", "^hook (prestart|create[A-Za-z]*) status", "created", "creating"},
    {"hook-status", "^hook poststart status", "running", "created"},
    {"poststart-hook", "^(refusal|exit|stream|reopen|write)", "", "", R"("poststart","[^"]*","1")"},
    {"poststart-hook", "^hook order$", "startContainer poststart", "poststart startContainer"},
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
