// An ordinary user as the caller, and a runtime inside a container.
#include <sys/mount.h>

#include "tests/support/checks.hpp"

namespace sampan::test {
namespace {

// Gives the bundle a runtime and a bundle of its own, with `inner` as the config, at /inner.
Args nest(Bundle& outer, Bundle& inner, const Args& program) {
    inner.patch(R"({"linux": {"cgroupsPath": null, "resources": null}})");
    inner.save(program);
    outer.add_mount("bind", inner.path(), "/inner", {"rbind"});
    outer.add_mount("bind", outer.runtime, "/bin/runtime", {"bind", "ro"});
    // Only a dynamic build, which names its loader in its first page, gets the libraries.
    const bool is_dynamic = read_file(outer.runtime).find("/ld") < 4096;
    for (const char* path : {"/lib", "/lib64"}) {
        if (is_dynamic && exists(path)) outer.add_mount("bind", path, path, {"rbind"});
    }
    outer.add_mount("tmpfs", "tmpfs", "/run", {"mode=1777"});
    outer.add_mount("cgroup", "cgroup", "/sys/fs/cgroup", {"ro"});
    outer.add("/process/env", R"("XDG_RUNTIME_DIR=/run")");
    outer.grant({"CAP_SYS_ADMIN", "CAP_SYS_CHROOT", "CAP_SETUID", "CAP_SETGID", "CAP_SETPCAP",
                 "CAP_SETFCAP", "CAP_NET_ADMIN", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER",
                 "CAP_SYS_PTRACE"});
    return {"runtime", "run", "--bundle", "/inner", inner.id};
}

TEST_CASE("an ordinary user takes a container through its whole life", "[rootless]") {
    Bundle bundle;
    bundle.make_rootless();
    bundle.launch();
    CHECK_THAT(field(read_file(bundle.proc("status")), "Uid"), StartsWith("54321 "));
    CHECK(bundle.status() == "running");
    CHECK(bundle.exec({"sh", "-c", "id -u; hostname; cat /proc/self/setgroups; echo >/dev/null"})
              .ok() == "0\njunk\ndeny\n");
    CHECK(bundle.call({"list", "-q"}).ok() == bundle.id + "\n");
    bundle.call({"kill", bundle.id}).ok();
    CHECK(bundle.wait().code == 0);
    const Result deleted = bundle.call({"delete", bundle.id});
    CHECK(deleted.ok() + deleted.err == "");
    CHECK(bundle.leftovers() == "");
}

TEST_CASE("an ordinary user's state is under XDG_RUNTIME_DIR", "[rootless]") {
    Bundle bundle;
    bundle.make_rootless();
    bundle.save({"true"});
    Command command = bundle.caller;
    command.env = {"XDG_RUNTIME_DIR=" + bundle.path()};
    command.args = {bundle.runtime, "run", "--keep", "--bundle", bundle.path(), bundle.id};
    execute(command).ok();
    bundle.state_root = bundle.path(runtime_is_sampan() ? "sampan" : "runc");
    CHECK(bundle.status() == "stopped");
}

TEST_CASE("without root, the host's pid and network namespaces work by binds", "[rootless]") {
    Bundle bundle;
    bundle.make_rootless();
    bundle.remove_namespace("pid");
    bundle.remove_namespace("network");
    for (const char* path : {"/proc", "/sys"}) {
        bundle.remove_mount(path);
        bundle.add_mount("bind", path, path, {"rbind", "nosuid", "nodev", "noexec"});
    }
    CHECK(bundle.run({"readlink", "/proc/self/ns/net"}).ok() ==
          read_link("/proc/self/ns/net") + "\n");
}

TEST_CASE("without root, a read-only bind keeps the flags that are locked",
          "[rootless][beyond-runc]") {
    Bundle bundle;
    bundle.make_rootless();
    bundle.host_mount("tmpfs", "tmpfs", "volume", MS_NOSUID | MS_NODEV | MS_NOATIME);
    bundle.add_mount("bind", "volume", "/volume", {"bind", "ro"});
    CHECK_THAT(mount_flags(bundle, "/volume"), StartsWith("ro,nosuid,nodev,noatime "));
    bundle.mount_at("/volume")["options"].push_back("suid");
    CHECK_THAT(bundle.run({"true"}).err, Contains("keeps flags of its source"));
}

TEST_CASE("what an ordinary user cannot have is refused by name", "[rootless]") {
    Bundle bundle;
    bundle.make_rootless();
    SECTION("a limit, with no cgroup delegated") {
        bundle.patch(R"({"linux": {"resources": {"pids": {"limit": 10}}}})");
        check_refused(bundle, "cgroup");
    }
    SECTION("to go without a cgroup, under --rootless false") {
        bundle.global_flags = {"--rootless", "false"};
        check_refused(bundle, "cgroup");
    }
    SECTION("a container with no user namespace") {
        bundle.remove_namespace("user");
        bundle.patch(R"({"linux": {"uidMappings": null, "gidMappings": null}})");
        check_refused(bundle, "user namespace");
    }
    SECTION("a container with no namespace at all") {
        bundle.patch(R"({"hostname": null,
                         "linux": {"namespaces": [], "uidMappings": null, "gidMappings": null}})");
        check_refused(bundle, "root.path");
    }
    SECTION("ids that are not the user's") {
        bundle.add("/linux/uidMappings", R"({"containerID": 1, "hostID": 400000, "size": 10})");
        check_refused(bundle, "newuidmap");
    }
}

TEST_CASE("an ordinary user maps ranges of ids through newuidmap", "[rootless]") {
    if (!exists("/usr/bin/newuidmap") || !exists("/etc/subuid")) SKIP("needs the package uidmap");
    Bundle bundle;
    bundle.make_rootless();
    write_file(bundle.path("passwd"), "deckhand:x:54321:54321::/:/bin/sh\n");
    write_file(bundle.path("ranges"), "deckhand:400000:100\n");
    // The account exists in the caller's own mount namespace only.
    bundle.caller.prepare = [&] {
        leave_mount_namespace();
        for (const std::string name : {"passwd", "subuid", "subgid"}) {
            const std::string source = bundle.path(name == "passwd" ? name : "ranges");
            check(::mount(source.c_str(), ("/etc/" + name).c_str(), nullptr, MS_BIND, nullptr),
                  "bind {}", name);
        }
    };
    for (const char* map : {"/linux/uidMappings", "/linux/gidMappings"}) {
        bundle.add(map, R"({"containerID": 1, "hostID": 400000, "size": 100})");
    }
    bundle.set_user(5, 6);
    CHECK(bundle.shell("id -u; touch /tmp/made") == "5\n");
    CHECK(bundle.host_shell("stat -c %u:%g rootfs/tmp/made") == "400004:400005\n");
}

TEST_CASE("a runtime works inside a container that has no root on the host", "[rootless]") {
    ONLY_SAMPAN;
    Bundle inner;
    Bundle outer;
    inner.make_rootless();
    outer.make_rootless();
    inner.config["hostname"] = "inner";
    SECTION("as that namespace's root, the way rootless Podman calls it") {
        inner.remove_namespace("user");
        inner.patch(R"({"linux": {"uidMappings": null, "gidMappings": null}})");
    }
    SECTION("with a further user namespace") {
        inner.config["linux"]["uidMappings"][0]["hostID"] = 0;
        inner.config["linux"]["gidMappings"][0]["hostID"] = 0;
    }
    const Args program = nest(outer, inner, {"sh", "-c", "echo $$ $(hostname) >/dev/stdout"});
    CHECK(outer.run(program).ok() == "1 inner\n");
}

}  // namespace
}  // namespace sampan::test
