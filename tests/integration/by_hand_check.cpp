// `sampan check`: what it passes runs, and what it faults does not.
#include <linux/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "arch/arch.hpp"
#include "tests/integration/by_hand.hpp"

namespace sampan::test {
namespace {

// One line for each finding: "severity subject: message (remedy)".
std::string findings_of(const Bundle& bundle, const std::string& directory) {
    const Result result = bundle.call({"check", "--format", "json", directory});
    const Json report = Json::parse(result.out);
    std::string lines;
    for (const Json& finding : report.at("findings")) {
        CHECK(finding.at("remedy") != "");
        if (finding.at("remedy") == "add /proc/sys") continue;  // the fixture leaves that writable
        lines += formatted("{} {}: {} ({})\n", finding.value("severity", ""),
                           finding.value("subject", ""), finding.value("message", ""),
                           finding.value("remedy", ""));
    }
    CHECK(report.at("ok") == !lines.starts_with("fault"));
    CHECK(result.code == (lines.starts_with("fault") ? 1 : 0));
    return lines;
}

std::string findings_of(Bundle& bundle) {
    bundle.save();
    return findings_of(bundle, bundle.path());
}

TEST_CASE("check describes the host as the tests find it, and changes nothing", "[check]") {
    ONLY_SAMPAN;
    const Bundle bundle;
    const Json host = Json::parse(bundle.call({"check", "--format", "json"}).ok()).at("host");
    CHECK(host["cpu"] == arch::name);
    CHECK(host["pageSize"] == ::getpagesize());
    CHECK(host["features"]["openat2"] == has_new_syscalls());
    CHECK(host["fallbacks"].contains("openat2") == !has_new_syscalls());
    CHECK(host["cgroupLayout"] == Args{"v1", "hybrid", "v2"}.at(std::size_t(cgroup_layout())));
    for (const char* name : {"memory", "pids", "cpuset"}) {
        CHECK((std::ranges::count(host["usableControllers"], name) == 1) == has_controller(name));
    }
    CHECK_THAT(bundle.call({"check"}).ok(), Contains("\npage size ") && EndsWith("no faults\n"));
    CHECK_FALSE(exists(bundle.state_root));

    const Result old =
        execute({.args = {beside_tests("old_kernel"), "ENOSYS", runtime_path(), "check"}});
    CHECK_THAT(old.ok(),
               Contains("no openat2 (Linux 5.6): paths are walked") && Contains("hint: "));
}

TEST_CASE("check finds nothing in a sound bundle, and changes nothing", "[check]") {
    ONLY_SAMPAN;
    NEED_OVERLAY();
    Desk desk;
    desk.spec({"--layer", "rootfs", "--volume", "/bin", "--seccomp", "--", "true"}).ok();
    const std::string list = "find . | sort | xargs stat -c '%n %a %s %Z'";
    const std::string before = desk.host_shell(list);
    CHECK(desk.call({"check", "box"}).ok() == "no faults\n");
    CHECK(desk.host_shell(list) == before);
    CHECK(findings_of(desk) == "");
}

TEST_CASE("check gives all of a config's faults at once, each once", "[check]") {
    ONLY_SAMPAN;
    Bundle bundle;
    bundle.patch(R"({"comment": "mine", "maskedPaths": ["/proc/kcore"],
        "process": {"user": {"uid": "7"}, "cwd": null, "cdw": "/", "args": ["absent"],
                    "noNewPrivileges": null, "noNewPriviliges": true},
        "hooks": {"poststop": [{"path": "/no/hook"}, {"path": ""}]}})");
    bundle.add_mount("bind", "/no/\x1b[2Jsource", "/a", {"bind"});
    bundle.add_mount("tmfps", "tmpfs", "/b");
    const std::string found = findings_of(bundle);
    const char* expected[] = {
        "fault maskedPaths: is unknown, and ignored (did you mean linux.maskedPaths?)",
        "fault process.cdw: is unknown, and ignored (did you mean process.cwd?)",
        "(did you mean process.noNewPrivileges?)",
        "fault process.user.uid: expected a number, got the string \"7\" (write a plain number",
        "warning hooks.poststop[0].path: the host has no program /no/hook",
        "fault hooks.poststop[1].path: is empty",
        "fault mounts[5].source: open /no/\x1b[2Jsource: no such file",
        "fault mounts[6].type: this kernel has no filesystem tmfps",
        "fault process.args[0]: absent: not found in the container's PATH, /bin",
        "warning comment: is unknown",
    };
    for (const char* line : expected) CHECK_THAT(found, Contains(line));
    CHECK(std::ranges::count(found, '\n') == std::ssize(expected));
    CHECK_THAT(bundle.call({"check", bundle.path()}).out,
               EndsWith("8 faults\n") && !Contains("\x1b"));

    write_file(bundle.path("config.json"), "{\n\"a\": 1,}");
    CHECK_THAT(findings_of(bundle, bundle.path()), Contains("line 2, column 7: JSON allows no"));
    CHECK_THAT(findings_of(bundle, bundle.rootfs()), Contains("write one with `sampan spec`"));
}

TEST_CASE("check says why a program cannot run, through layers and volumes", "[check]") {
    ONLY_SAMPAN;
    NEED_OVERLAY();
    Desk desk;
    std::string foreign = read_file(busybox_path()).substr(0, 4096);
    foreign.replace(18, 2, arch::elf.is_little_endian ? std::string{2, 0} : std::string{0, 2});
    write_file(desk.path("top/bin/sparc"), foreign, 0755);
    write_file(desk.path("top/bin/perl-script"), "#!/usr/bin/perl\n", 0755);
    write_file(desk.path("top/bin/windows"), "#!/bin/sh\r\n", 0755);
    write_file(desk.path("top/bin/plain"), "#!/bin/sh\n", 0644);
    write_file(desk.path("top/opt/hidden"), "#!/bin/sh\n", 0755);
    write_file(desk.path("tools/tool"), "#!/bin/sh\n", 0755);
    make_link(desk.path("top/bin/linked"), "/opt/tool");
    desk.host_shell("mknod top/bin/ls c 0 0");
    const std::pair<const char*, const char*> cases[] = {
        {"true", ""},
        {"linked", ""},
        {"opt/tool", ""},
        {"ls", "not found in the container's PATH"},
        {"/opt/hidden", "the container has no such file"},
        {"true -x", "as a separate word"},
        {"plain", "/bin/plain is not executable"},
        {"perl-script", "its interpreter \"/usr/bin/perl\" is missing"},
        {"windows", "CRLF"},
        {"sparc", "it is built for"},
    };
    for (const auto& [program, cause] : cases) {
        desk.spec({"--layer", "rootfs", "--layer", "top", "--volume", "tools:/opt", "--", program})
            .ok();
        const std::string found = findings_of(desk, "box");
        CHECK_THAT(found, Contains(cause));
        CHECK(found.empty() == (desk.call({"run", "--bundle", "box", desk.id}).code == 0));
    }
    remove_tree(desk.path("top"));
    CHECK_THAT(findings_of(desk, "box"), Matches("fault mounts.0..options: .*/top: no such.*\n"));
}

TEST_CASE("check faults a setting exactly when this host cannot honour it", "[check]") {
    ONLY_SAMPAN;
    const std::pair<const char*, const char*> cases[] = {
        {"process.selinuxLabel", R"({"process": {"selinuxLabel": "u:r:t:s0"}})"},
        {"process.rlimits[0].hard",
         R"({"process": {"rlimits": [{"type": "RLIMIT_NICE", "soft": 30, "hard": 30}]}})"},
        {"linux.resources.memory", R"({"linux": {"resources": {"memory": {"limit": 67108864}}}})"},
        {"linux.resources.cpu.cpus", R"({"linux": {"resources": {"cpu": {"cpus": "8000"}}}})"},
        {"linux.resources.hugepageLimits",
         R"({"linux": {"resources": {"hugepageLimits": [{"pageSize": "3MB", "limit": 0}]}}})"},
        {"linux.resources.hugepageLimits",
         R"({"linux": {"resources": {"hugepageLimits": [{"pageSize": "2MB", "limit": 0}]}}})"},
        {"linux.resources.hugepageLimits",
         R"({"linux": {"resources": {"hugepageLimits": [{"pageSize": "2048KB", "limit": 0}]}}})"},
        {"linux.resources.unified", R"({"linux": {"resources": {"unified": {"pids.max": "9"}}}})"},
        {"linux.resources.pids.limit", R"({"linux": {"resources": {"pids": {"limit": 1}}},
            "hooks": {"startContainer": [{"path": "/bin/true", "args": ["true"]}]}})"},
        {"linux.cgroupsPath", R"({"linux": {"cgroupsPath": "/a/../../b"}})"},
        {"linux.netDevices", R"({"linux": {"netDevices": {"absent0": {}}}})"},
        {"linux.namespaces[1].path", R"({"hostname": null, "linux": {"namespaces":
            [{"type": "mount"}, {"type": "network", "path": "/no/net"}]}})"},
        {"root.path", R"({"root": {"path": "absent"}})"},
    };
    for (const auto& [field, patch] : cases) {
        INFO(field);
        Bundle bundle;
        bundle.patch(patch);
        const std::string found = findings_of(bundle);
        if (bundle.run({"true"}).code == 0) {
            CHECK(found == "");
        } else {
            CHECK_THAT(found, Contains(std::string("fault ") + field));
        }
    }
}

TEST_CASE("check and run agree on files and mounts", "[check]") {
    ONLY_SAMPAN;
    // The field at fault, or "" if it runs; and what is done to the bundle.
    using Change = void (*)(Bundle&);
    const std::pair<const char*, Change> cases[] = {
        {"mounts[5]", [](Bundle& b) { b.add_mount("tmpfs", "tmpfs", "/proc/sys"); }},
        {"mounts[5]", [](Bundle& b) { b.add_mount("tmpfs", "tmpfs", "/detour"); }},
        {"mounts[5]", [](Bundle& b) { b.add_mount("tmpfs", "tmpfs", "/sys/absent"); }},
        {"mounts[5]", [](Bundle& b) { b.add_mount("tmpfs", "tmpfs", "/bin/probe/below"); }},
        {"mounts[5]", [](Bundle& b) { b.add_mount("bind", "volume/file", "/etc", {"bind"}); }},
        {"mounts[5]", [](Bundle& b) { b.add_mount("bind", "volume", "/bin/probe", {"bind"}); }},
        {"mounts[5]", [](Bundle& b) { b.add_mount("tmpfs", "tmpfs", "/absent", {"remount"}); }},
        {"mounts[5]", [](Bundle& b) { b.add_mount("tmpfs", "tmpfs", "/etc", {"remount"}); }},
        {"", [](Bundle& b) { b.add_mount("tmpfs", "tmpfs", "/dev/shm", {"remount"}); }},
        {"mounts[6]",
         [](Bundle& b) {
             b.add_mount("bind", "volume", "/a", {"bind", "ro"});
             b.add_mount("tmpfs", "tmpfs", "/a/new");
         }},
        {"mounts[5]",
         [](Bundle& b) {
             b.add_user_namespace();
             b.add_mount("tmpfs", "tmpfs", "/a", {"uid=70000"});
         }},
        {"mounts[4]",
         [](Bundle& b) {
             b.add_user_namespace();
             b.remove_namespace("network");
         }},
        {"mounts[6]",
         [](Bundle& b) {
             b.add_user_namespace();
             b.add_mount("bind", "volume", "/a", {"bind"});
             b.add_mount("tmpfs", "tmpfs", "/a/new");
         }},
        {"mounts[",
         [](Bundle& b) {
             b.add_mount("bind", "volume", "/a", {"bind", "idmap=uids=0-7-1;gids=0-7-1"});
             b.add_mount("tmpfs", "tmpfs", "/a/new");
         }},
        {"linux.devices[0]",
         [](Bundle& b) { b.add("/linux/devices", R"({"path": "/bin/probe", "type": "p"})"); }},
        {"linux.devices[0]",
         [](Bundle& b) {
             b.add_user_namespace();
             b.add("/linux/devices", R"({"path": "/dev/a", "type": "c", "major": 60, "minor": 0})");
         }},
        {"linux.devices[0]",
         [](Bundle& b) {
             write_file(b.rootfs("/a"), "", 0);
             b.add("/linux/devices", R"({"path": "/a", "type": "c", "major": 60, "minor": 0})");
         }},
        {"mounts[6]",
         [](Bundle& b) {
             b.add_mount("bind", "volume/file", "/new/file", {"bind"});
             b.add_mount("tmpfs", "tmpfs", "/new/file/below");
         }},
        {"linux.maskedPaths[0]",
         [](Bundle& b) { b.patch(R"({"linux": {"maskedPaths": ["/etc/.."]}})"); }},
        {"mounts[5]", [](Bundle& b) { b.add_mount("ext4", "/dev/absent", "/a"); }},
        {"", [](Bundle& b) { b.add_mount("tmpfs", "/dev/absent", "/a"); }},
        {"linux.namespaces",
         [](Bundle& b) {
             b.add_user_namespace();
             b.remove_namespace("mount");
         }},
        {"linux.readonlyPaths[0]",
         [](Bundle& b) {
             make_link(b.rootfs("/loop"), "loop");
             b.patch(R"({"linux": {"readonlyPaths": ["/loop"]}})");
         }},
        {"linux.maskedPaths[0]",
         [](Bundle& b) {
             b.patch(R"({"linux": {"maskedPaths": ["/bin/probe"], "devices":
                 [{"path": "/dev/null", "type": "c", "major": 1, "minor": 5}]}})");
         }},
        {"",
         [](Bundle& b) {
             b.patch(R"({"linux": {"maskedPaths": ["/bin/probe"], "devices":
                 [{"path": "/dev/null", "type": "c", "major": 1, "minor": 3}]}})");
         }},
        {"process.args[1]",
         [](Bundle& b) {
             b.config["process"]["args"][1] = std::string(32 * std::size_t(::getpagesize()), 'x');
         }},
        {"process.cwd", [](Bundle& b) { b.config["process"]["cwd"] = "/bin/probe"; }},
        {"process.args[0]",
         [](Bundle& b) { b.config["process"]["args"][0] = "/missing/../bin/true"; }},
        {"process.args[0]",
         [](Bundle& b) {
             b.add_mount("bind", "rootfs/bin", "/bin", {"bind", "noexec"});
         }},
        {"process.args[0]",
         [](Bundle& b) {
             b.set_user(5, 5);
             b.host_shell("chmod 750 rootfs/bin");
         }},
        {"process.args[0]", [](Bundle& b) { b.patch(R"({"linux": {"maskedPaths": ["/bin"]}})"); }},
        {"",
         [](Bundle& b) {
             b.set_user(5, 0);
             b.host_shell("chmod 750 rootfs/bin");
         }},
        {"", [](Bundle& b) { b.add_mount("bind", "volume/file", "/proc/meminfo", {"bind"}); }},
        {"",
         [](Bundle& b) {
             b.patch(R"({"process": {"cwd": "/new/dir", "args": ["../../bin/true"]}})");
         }},
        {"",
         [](Bundle& b) {
             b.add_mount("tmpfs", "tmpfs", "/new/dir");
             b.config["process"]["args"][0] = "/new/../bin/true";
         }},
    };
    for (const auto& [field, change] : cases) {
        Bundle bundle;
        bundle.config["process"]["args"] = Args{"true"};
        write_file(bundle.path("volume/file"), "");
        make_link(bundle.rootfs("/detour"), "proc/sys");
        change(bundle);
        const std::string found = findings_of(bundle);
        CAPTURE(field, found);
        CHECK((bundle.run({}).code == 0) == (*field == '\0'));
        CHECK((*field == '\0' ? found.empty() : found.starts_with(std::string("fault ") + field)));
    }
}

TEST_CASE("check asks the kernel about a filesystem's own options", "[check]") {
    ONLY_SAMPAN;
    if (!has_new_syscalls()) SKIP("needs fsopen");
    Bundle bundle;
    bundle.add_mount("tmpfs", "tmpfs", "/a", {"size=1m", "colour=red"});
    CHECK_THAT(findings_of(bundle), Matches("fault mounts.5.: .*colour=red.*\n"));
}

TEST_CASE("check warns of a capability that sampan itself lacks", "[check]") {
    ONLY_SAMPAN;
    Bundle bundle;
    bundle.caller.prepare = [] { ::prctl(PR_CAPBSET_DROP, CAP_KILL, 0, 0, 0); };
    CHECK_THAT(findings_of(bundle), Matches("warning process.capabilities: .* CAP_KILL .*\n"));
}

TEST_CASE("check warns of device rules that deny /dev/null", "[check]") {
    ONLY_SAMPAN;
    Bundle bundle;
    bundle.patch(R"({"linux": {"resources": {"devices": [{"allow": true, "access": "rwm"},
        {"allow": false, "type": "c", "major": 1, "access": "rw"}]}}})");
    CHECK_THAT(findings_of(bundle), Contains("warning linux.resources.devices: they deny"));
}

TEST_CASE("check faults a read-only path in an unbindable mount, as run does", "[check]") {
    ONLY_SAMPAN;
    Bundle bundle;
    bundle.add_mount("tmpfs", "tmpfs", "/data", {"unbindable"});
    bundle.config["linux"]["readonlyPaths"] = Args{"/data"};
    CHECK_THAT(findings_of(bundle), Contains("fault linux.readonlyPaths[0]: it takes a bind"));
    CHECK_THAT(bundle.run({"true"}), Refuses("linux.readonlyPaths: /data"));
}

TEST_CASE("check knows that only runbindable reaches the mounts below a volume", "[check]") {
    ONLY_SAMPAN;
    Bundle bundle;
    bundle.add_mount("bind", "/dev", "/data", {"rbind", "unbindable"});
    bundle.config["linux"]["readonlyPaths"] = Args{"/data/pts"};
    CHECK_THAT(findings_of(bundle), !Contains("fault"));
    bundle.run({"true"}).ok();

    bundle.remove_mount("/data");
    bundle.add_mount("bind", "/dev", "/data", {"rbind", "runbindable", "private"});
    CHECK_THAT(findings_of(bundle), Contains("fault linux.readonlyPaths[0]: it takes a bind"));
    CHECK_THAT(bundle.run({"true"}), Refuses("linux.readonlyPaths: /data/pts"));
}

TEST_CASE("check tells a user without root what a bundle lacks", "[check]") {
    ONLY_SAMPAN;
    Bundle bundle;
    bundle.make_rootless();
    CHECK(findings_of(bundle) == "");
    CHECK_THAT(bundle.call({"check"}).ok(), Contains("warning: subordinate ids: you have none"));
    bundle.config["linux"]["uidMappings"][0]["size"] = 2;
    bundle.config["linux"]["resources"]["pids"]["limit"] = 9;
    CHECK_THAT(findings_of(bundle), Contains("fault linux.uidMappings: the host's id") &&
                                        Contains("fault linux.resources.pids.limit: "));
    bundle.remove_namespace("user");
    bundle.patch(R"({"linux": {"uidMappings": null, "gidMappings": null}})");
    CHECK_THAT(findings_of(bundle), Contains("`sampan spec --rootless`"));
}

TEST_CASE("check finds x86's errno numbers in a profile where they mean something else",
          "[check]") {
    ONLY_SAMPAN;
    Bundle bundle;
    bundle.patch(R"({"linux": {"seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "syscalls":
        [{"names": ["clone3", "cacheflush"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38}]}}})");
    if (ENOSYS == 38) {
        CHECK(findings_of(bundle) == "");
    } else {
        CHECK_THAT(findings_of(bundle), Contains("errnoRet: 38 is ENOSYS on x86") &&
                                            EndsWith(formatted("(write {})\n", ENOSYS)));
    }
    bundle.add("/linux/seccomp/syscalls/0/names", R"("ptarce")");
    CHECK_THAT(findings_of(bundle), Contains("no CPU has the call ptarce"));
}

}  // namespace
}  // namespace sampan::test
