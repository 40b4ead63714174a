// Wrong configs. Each is the fixture's config with one change, and the start of what sampan says.
#pragma once

#include <string_view>

namespace sampan::test {

struct WrongValue {
    std::string_view pointer;  // where `value` goes
    std::string_view value;    // JSON; empty to remove the field
    std::string_view message;
};

// clang-format off
inline constexpr WrongValue wrong_values[] = {
    // Another type
    {"/ociVersion", "1", "ociVersion: expected a string, got 1"},
    {"/hostname", "7", "hostname: expected a string"},
    {"/root", R"("rootfs")", "root: expected an object"},
    {"/root/readonly", R"("true")", "root.readonly: expected true or false"},
    {"/root/readonly", "1", "root.readonly: expected true or false"},
    {"/mounts", "{}", "mounts: expected an array"},
    {"/mounts/1/options", R"("nosuid,ro")", "mounts[1].options: expected an array"},
    {"/mounts/-", "null", "mounts[5]: expected an object, got null"},
    {"/annotations", R"({"replicas": 3})", "annotations.replicas: expected a string"},
    {"/process/args", R"("true")", "process.args: expected an array"},
    {"/process/args", R"(["true", 5])", "process.args[1]: expected a string"},
    {"/process/env", R"({"PATH": "/bin"})", "process.env: expected an array"},
    {"/process/terminal", R"("false")", "process.terminal: expected true or false"},
    {"/process/noNewPrivileges", R"("yes")", "process.noNewPrivileges: expected true or false"},
    {"/process/user", R"("nobody")", "process.user: expected an object"},
    {"/process/user/uid", R"("1000")", R"(process.user.uid: expected a number, got the string "1000")"},
    {"/process/user/umask", R"("0077")", "process.user.umask: expected a number"},
    {"/process/user/additionalGids", "5", "process.user.additionalGids: expected an array"},
    {"/process/capabilities", R"(["CAP_KILL"])", "process.capabilities: expected an object"},
    {"/linux/namespaces", R"(["pid", "mount"])", "linux.namespaces[0]: expected an object"},
    {"/linux/maskedPaths", R"("/proc/kcore")", "linux.maskedPaths: expected an array"},
    {"/linux/sysctl", R"({"net.ipv4.ip_forward": 1})", R"(linux.sysctl["net.ipv4.ip_forward"]: expected a string)"},
    {"/linux/resources/memory/limit", R"("64M")", "linux.resources.memory.limit: expected a number"},
    {"/linux/resources/pids", "10", "linux.resources.pids: expected an object"},
    {"/linux/resources/cpu/cpus", "0", "linux.resources.cpu.cpus: expected a string"},
    {"/linux/seccomp", R"("default")", "linux.seccomp: expected an object"},
    {"/hooks/prestart", R"({"path": "/bin/true"})", "hooks.prestart: expected an array"},
    // Out of range
    {"/process/user/uid", "-1", "process.user.uid: expected a whole number from 0 to 4294967294"},
    {"/process/user/uid", "4294967295", "process.user.uid: expected a whole number"},
    {"/process/user/uid", "4294967296", "process.user.uid: expected a whole number"},
    {"/process/user/gid", "1.5", "process.user.gid: expected a whole number"},
    {"/process/oomScoreAdj", "1001", "process.oomScoreAdj: expected a whole number from -1000 to 1000"},
    {"/process/rlimits", R"([{"type": "RLIMIT_CORE", "soft": 2, "hard": 1}])", "process.rlimits[0].soft: 2 is above"},
    {"/process/rlimits", R"([{"type": "RLIMIT_CORE", "soft": -2, "hard": -2}])", "process.rlimits[0].hard: expected"},
    {"/process/scheduler", R"({"policy": "SCHED_OTHER", "nice": 20})", "process.scheduler.nice: expected"},
    {"/process/ioPriority", R"({"class": "IOPRIO_CLASS_BE", "priority": 8})", "process.ioPriority.priority: expected"},
    {"/linux/resources/memory/limit", "1e30", "linux.resources.memory.limit: expected"},
    {"/linux/resources/memory/swappiness", "101", "linux.resources.memory.swappiness: expected"},
    {"/linux/resources/memory", R"({"limit": 67108864, "swap": 33554432})", "linux.resources.memory.swap: counts"},
    {"/linux/resources/blockIO/weight", "70000", "linux.resources.blockIO.weight: expected"},
    {"/linux/devices", R"([{"path": "/dev/a", "type": "c", "major": 4097, "minor": 3}])", "linux.devices[0].major: expected"},
    {"/hostname", R"("a-name-of-sixty-five-bytes-which-is-one-more-than-linux-can-store")", "hostname: is longer than 64"},
    // Missing or empty
    {"/ociVersion", "", "ociVersion: is required"},
    {"/root", "", "root: is required"},
    {"/root/path", R"("")", "root.path: is empty"},
    {"/process", "", "process: is required"},
    {"/process/args", "[]", "process.args: must name a program"},
    {"/process/args", R"([""])", "process.args[0]: must name a program"},
    {"/process/cwd", "", "process.cwd: is required"},
    {"/mounts/-", R"({"type": "tmpfs", "source": "tmpfs"})", "mounts[5].destination: is required"},
    {"/mounts/-", R"({"destination": "/a", "options": ["bind"]})", "mounts[5].source: is required"},
    {"/mounts/-", R"({"destination": "/a", "source": "rootfs"})", "mounts[5].type: must name a filesystem"},
    {"/linux/devices", R"([{"path": "/dev/a", "type": "c"}])", "linux.devices[0].major: is required"},
    {"/linux/namespaces/-", R"({"type": "user"})", "linux.uidMappings: is required"},
    // A word that means nothing
    {"/process/cwd", R"("tmp")", "process.cwd: expected an absolute path"},
    {"/process/rlimits", R"([{"type": "NOFILE", "soft": 9, "hard": 9}])", R"(process.rlimits[0].type: "NOFILE" is not one of)"},
    {"/process/execCPUAffinity/final", R"("3-1")", "process.execCPUAffinity.final: expected a list"},
    {"/mounts/-", R"({"destination": "/a", "source": "rootfs", "options": ["bind", "readonly"]})", "mounts[5].options: a bind mount has no such option"},
    {"/linux/namespaces/1/type", R"("net")", R"(linux.namespaces[1].type: "net" is not one of)"},
    {"/linux/rootfsPropagation", R"("sharred")", "linux.rootfsPropagation: "},
    {"/linux/devices", R"([{"path": "/dev/a", "type": "x", "major": 1, "minor": 3}])", "linux.devices[0].type: "},
    {"/linux/resources/devices/0/access", R"("rwx")", "linux.resources.devices[0].access: expected"},
    {"/linux/resources/hugepageLimits", R"([{"pageSize": "2M", "limit": 0}])", "linux.resources.hugepageLimits[0].pageSize: expected"},
    {"/linux/resources/unified", R"({"../memory.max": "1"})", R"(linux.resources.unified["../memory.max"]: expected)"},
    {"/linux/personality/domain", R"("LINUX64")", "linux.personality.domain: "},
    {"/linux/seccomp/defaultAction", R"("ALLOW")", "linux.seccomp.defaultAction: "},
    {"/linux/seccomp", R"({"defaultAction": "SCMP_ACT_ALLOW", "architectures": ["x86"]})", "linux.seccomp.architectures[0]: "},
    {"/linux/seccomp", R"({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"name": "kill", "action": "SCMP_ACT_ERRNO"}]})", "linux.seccomp.syscalls[0].names: must name"},
    {"/linux/seccomp", R"({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["kill"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 6, "value": 0, "op": "SCMP_CMP_EQ"}]}]})", "linux.seccomp.syscalls[0].args[0].index: expected"},
    // At odds with the rest
    {"/linux/namespaces/-", R"({"type": "pid"})", "linux.namespaces[5].type: pid is listed twice"},
    {"/linux/namespaces/3/type", R"("cgroup")", "hostname: needs the uts namespace"},
    {"/linux/uidMappings", R"([{"containerID": 0, "hostID": 1000, "size": 1}])", "linux.gidMappings: is required"},
    {"/linux/timeOffsets/boottime/secs", "5", "linux.timeOffsets: needs a new time namespace"},
    {"/linux/sysctl", R"({"vm.no_such_knob": "1"})", R"(linux.sysctl["vm.no_such_knob"]: belongs to no namespace)"},
    {"/linux/seccomp", R"({"defaultAction": "SCMP_ACT_ALLOW", "defaultErrnoRet": 1})", "linux.seccomp.defaultErrnoRet: applies only"},
    {"/process/rlimits", R"([{"type": "RLIMIT_CORE", "soft": 0, "hard": 0}, {"type": "RLIMIT_CORE", "soft": 0, "hard": 0}])", "process.rlimits[1].type: RLIMIT_CORE is listed twice"},
    // NUL
    {"/process/args", R"(["true\u0000x"])", "process.args[0]: the string holds a NUL"},
    {"/process/env/-", R"("A=b\u0000c")", "process.env[1]: the string holds a NUL"},
    {"/hostname", R"("a\u0000b")", "hostname: the string holds a NUL"},
    {"/root/path", R"("rootfs\u0000/x")", "root.path: the string holds a NUL"},
};

// The first `old_text` in the config's compact form becomes `new_text`.
struct WrongText {
    std::string_view old_text;
    std::string_view new_text;
    std::string_view message;
};

inline constexpr WrongText wrong_texts[] = {
    {R"("uid":0)", R"("uid":1000,"uid":0)", "process.user.uid: duplicate key"},
    {R"("uid":0)", R"("uid":1000,"UID":0)", R"(process.user.UID: duplicate of the key "uid")"},
    {R"("uid":0)", "\n\"uid\":0,", "line 2, column 8: JSON allows no trailing comma"},
    {R"("uid":0)", "\n\"uid\":0 // root\n", "line 2, column 9: JSON allows no comments"},
    {R"("uid":0)", "\n/* root */\"uid\":0", "line 2, column 1: JSON allows no comments"},
    {R"("uid":0)", "\n\"uid\":0,\"umask\":022", "line 2, column 17: JSON allows no leading zero"},
    {R"("uid":0)", "\nuid:0", "line 2, column 1: expected a value or punctuation"},
    {R"("junk")", "\n'junk'", "line 2, column 1: expected a value or punctuation"},
    {R"("junk")", "\n“junk”", "line 2, column 1: expected a value or punctuation"},
    {R"("junk")", "\n\"caf\xe9\"", "line 2, column 6: a string is not valid UTF-8"},
    {R"("rootfs"}})", "\"rootfs\"}}\n}", "line 2, column 1: text after the end"},
    {R"("rootfs"}})", "\"rootfs\"}}\n{}", "line 2, column 1: text after the end"},
    {R"("rootfs"}})", "\"rootfs\"}\n", "line 2, column 1: the text ends too soon"},
};
// clang-format on

}  // namespace sampan::test
