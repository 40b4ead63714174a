// Callers, hosts and configs that are unusual, and that other runtimes serve.
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "arch/linux/dir.hpp"
#include "tests/support/checks.hpp"

namespace sampan::test {
namespace {

mode_t mode_of(const std::string& path) {
    return Dir::current().try_stat(path).value().st_mode & 07777;
}

TEST_CASE("what both peers run is run, with a warning for what is not applied", "[input]") {
    const auto [patch, warning] = GENERATE(table<std::string, std::string>({
        {R"({"ociVersion": "0.6.0-dev"})", ""},
        {R"({"ociVersion": "2.0.0"})", "ociVersion"},
        {R"({"process": {"consoleSize": {}}})", ""},
        {R"({"process": {"user": {"umask": 65554}}})", "umask"},
        {R"({"process": {"rlimits": [{"type": "RLIMIT_CORE"}]}})", "soft: is missing"},
        {R"({"annotations": {"": "a"}})", "annotations"},
        {R"({"linux": {"personality": {"domain": "LINUX", "flags": ["a"]}}})", "flags"},
        {R"({"linux": {"sysctl": {"kernel.msgmax": "4096", "kernel/msgmax": "4096"}}})", ""},
        {R"({"hooks": {"prestart": [{"path": "rootfs/bin/true"}]}})", "not absolute"},
        {R"({"hooks": {"poststop": [{"path": "/bin/true", "timeout": 0}]}})", "timeout"},
        {R"({"hooks": {"createRuntime": [{"path": "/bin/sh", "env": ["VERBOSE", "MODE=on"],
             "args": ["sh", "-c", "test $MODE = on"]}]}})",
         "env[0]"},
    }));
    CAPTURE(patch);
    Bundle bundle;
    bundle.patch(patch);
    const Result result = bundle.run({"echo", "ran"});
    CHECK(result.ok() == "ran\n");
    if (!runtime_is_sampan()) return;
    CHECK_THAT(result.err, Contains(warning));
    CHECK(result.err.empty() == warning.empty());
    CHECK(bundle.call({"check", bundle.path()}).code == 0);
}

TEST_CASE("check faults what run refuses of a process", "[check][beyond-runc]") {
    const auto [patch, field] = GENERATE(table<std::string, std::string>({
        {R"({"process": {"capabilities": {"effective": ["CAP_CHOWN"]}}})",
         "capabilities.effective"},
        {R"({"process": {"capabilities": {"inheritable": ["CAP_CHOWN"]}}})",
         "capabilities.inheritable"},
        {R"({"linux": {"namespaces": [{"type": "mount"}, {"type": "uts"},
             {"type": "ipc", "path": "/proc/self/ns/net"}]}})",
         "linux.namespaces[2].path"},
        {R"({"process": {"scheduler": {"policy": "SCHED_ISO"}}})", "process.scheduler"},
        {R"({"linux": {"memoryPolicy": {"mode": "MPOL_BIND", "nodes": "900"}}})",
         "linux.memoryPolicy"},
        {R"({"linux": {"sysctl": {"net.ipv4.no_such_knob": "1"}}})", "linux.sysctl"},
        {R"({"linux": {"sysctl": {"kernel.msgmax": "many"}}})", "linux.sysctl"},
    }));
    CAPTURE(patch);
    Bundle bundle;
    bundle.patch(patch);
    CHECK_THAT(bundle.run({"true"}), Refuses(field));
    const Result checked = bundle.call({"check", bundle.path()});
    CHECK(checked.code == 1);
    CHECK_THAT(checked.out, Contains(field));
}

TEST_CASE("a user namespace needs no root", "[namespaces][beyond-runc]") {
    Bundle bundle;
    bundle.add_user_namespace();
    const Json map = {{{"containerID", 1200}, {"hostID", mapped_root}, {"size", 1}}};
    bundle.config["linux"]["uidMappings"] = bundle.config["linux"]["gidMappings"] = map;
    bundle.set_user(1200, 1200);
    bundle.launch();
    CHECK(bundle.exec({"id", "-u"}).ok() == "1200\n");
}

TEST_CASE("the working directory may be closed to the root of a user namespace", "[namespaces]") {
    Bundle bundle;
    bundle.add_user_namespace();
    make_directory(bundle.rootfs("/home/work"));
    REQUIRE(::chown(bundle.rootfs("/home").c_str(), mapped_root + 1200, 0) == 0);
    REQUIRE(::chmod(bundle.rootfs("/home").c_str(), 0700) == 0);
    bundle.set_user(1200, 1200);
    bundle.config["process"]["cwd"] = "/home/work";
    CHECK(bundle.run({"pwd"}).ok() == "/home/work\n");
}

TEST_CASE("a process that is born into another container holds no directory of the host open",
          "[hardening][beyond-runc]") {
    Bundle first;
    first.launch();
    Bundle second;
    second.set_namespace("pid", first.proc("ns/pid"));
    add_hook(second, "createRuntime",
             "p=$(sed 's/.*\"pid\":\\([0-9]*\\).*/\\1/'); for f in /proc/$p/fd/* /proc/$p/cwd; do "
             "if test -d $f; then stat -Lc %d:%i $f; fi; done >held");
    second.create().ok();
    const auto identity = [](const std::string& path) {
        const struct stat status = Dir::current().try_stat(path).value();
        return formatted("{}:{}", status.st_dev, status.st_ino);
    };
    Args hosts{identity("/proc"), identity(second.state_root),
               identity(second.state_root + "/" + second.id), identity(".")};
    for (const std::string& point : cgroup_mount_points()) {
        if (exists(point + "/" + second.id)) hosts.push_back(identity(point + "/" + second.id));
    }
    const Args held = lines(read_file(second.rootfs("/tmp/held")));
    CHECK(std::ranges::count(held, identity(second.rootfs())) > 0);
    for (const std::string& directory : held) CHECK(std::ranges::count(hosts, directory) == 0);
}

TEST_CASE("an ordinary user gets into a created container, even where /proc hides processes",
          "[rootless]") {
    Bundle bundle;
    add_hook(bundle, "createRuntime",
             "readlink /proc/$(sed 's/.*\"pid\":\\([0-9]*\\).*/\\1/')/ns/net >net");
    bundle.make_rootless();
    const std::string options = GENERATE("hidepid=0", "hidepid=1", "hidepid=2");
    CAPTURE(options);
    // Before Linux 5.8 the option would change every mount of this pid namespace.
    if (options != "hidepid=0" && !exists("/proc/self/ns/time")) SKIP("needs Linux 5.8");
    bundle.caller.prepare = [&] {
        leave_mount_namespace();
        // Those kernels have one procfs for each, and will not put it on top of itself.
        if (options == "hidepid=0") return;
        check(::mount("proc", "/proc", "proc", 0, options.c_str()), "mount /proc");
    };
    bundle.create().ok();
    const std::string network = read_link(bundle.proc("ns/net")) + "\n";
    CHECK(read_file(bundle.rootfs("/tmp/net")) == network);
    CHECK(bundle.status() == "created");
    CHECK(bundle.exec({"readlink", "/proc/self/ns/net"}).ok() == network);
    bundle.start().ok();
    bundle.stdio().await_output("ready\n");
    CHECK(bundle.call({"delete", "--force", bundle.id}).code == 0);
    CHECK_FALSE(is_alive(bundle.pid()));
}

TEST_CASE("no mode depends on the caller's umask, which hooks still get", "[beyond-runc]") {
    Bundle bundle;
    add_hook(bundle, "createRuntime", "umask >umask");
    bundle.caller.prepare = [] { ::umask(0077); };
    bundle.create().ok();
    CHECK(mode_of(bundle.path("pid")) == 0644);
    CHECK(mode_of(bundle.state_root + "/" + bundle.id) == 0711);
    for (const std::string& point : cgroup_mount_points()) {
        if (exists(point + "/" + bundle.id)) CHECK(mode_of(point + "/" + bundle.id) == 0755);
    }
    CHECK(read_file(bundle.rootfs("/tmp/umask")) == "0077\n");
}

TEST_CASE("a pid file that is a device is not replaced", "[beyond-runc]") {
    Bundle bundle;
    bundle.host_shell("mknod null c 1 3");
    bundle.run({"true"}, {"--pid-file", bundle.path("null")}).ok();
    CHECK(S_ISCHR(Dir::current().try_stat(bundle.path("null")).value().st_mode));
}

TEST_CASE("--preserve-fds passes those that are open, and leaves the gaps empty",
          "[process][beyond-runc]") {
    Bundle bundle;
    bundle.caller.prepare = [] {
        for (int number = 3; number < 9; ++number) ::close(number);
        ::dup2(STDOUT_FILENO, 9);
    };
    const Args flags{"--preserve-fds", "7"};
    bundle.create({"probe", "wait"}, flags).ok();
    for (const std::string& number : names_in(bundle.proc("fd"))) {
        CHECK_FALSE(S_ISDIR(Dir::current().try_stat(bundle.proc("fd/" + number)).value().st_mode));
    }
    bundle.start().ok();
    bundle.stdio().await_output("ready\n");
    CHECK(names_in(bundle.proc("fd")) == Args{"0", "1", "2", "9"});
    CHECK(bundle.exec({"sh", "-c", "echo in >&9"}, flags).ok() == "in\n");
}

TEST_CASE("exec's switches can be turned off, and an unknown capability is a warning", "[exec]") {
    Bundle bundle;
    bundle.launch();
    const Args status{"cat", "/proc/self/status"};
    CHECK(field(bundle.exec(status, {"--no-new-privs=false"}).ok(), "NoNewPrivs") == "0");
    const Result unknown = bundle.exec({"true"}, {"--cap", "CAP_FROM_A_LATER_KERNEL"});
    CHECK(unknown.code == 0);
    CHECK_THAT(unknown.err, Contains("CAP_FROM_A_LATER_KERNEL"));
    ONLY_SAMPAN;
    write_file(bundle.path("process"), R"({"args": ["/bin/tty"], "cwd": "/", "terminal": true})");
    CHECK(bundle.exec({}, {"-p", bundle.path("process"), "--tty=false"}).out == "not a tty\n");
}

TEST_CASE("no value of a variable is logged", "[exec][beyond-runc]") {
    Bundle bundle;
    bundle.launch();
    bundle.global_flags = {"--debug", "--log", bundle.path("log")};
    bundle.exec({"env", "OTHER=secret", "true"}, {"-e", "TOKEN=secret", "--env=MORE=secret"}).ok();
    CHECK(bundle.exec({"true"}, {"-e", "=secret"}).code == 255);
    CHECK_THAT(read_file(bundle.path("log")), Contains("TOKEN") && !Contains("secret"));
}

TEST_CASE("exec needs room for one process, and no more", "[exec][beyond-runc]") {
    if (!has_controller("pids")) SKIP("the pids controller is not on offer");
    Bundle bundle;
    bundle.patch(R"({"linux": {"resources": {"pids": {"limit": 2}}}})");
    bundle.launch();
    CHECK(bundle.exec({"cat", "/proc/self/cgroup"}).ok() == read_file(bundle.proc("cgroup")));
    bundle.call({"update", "--pids-limit", "1", bundle.id}).ok();
    CHECK_THAT(bundle.exec({"true"}), Refuses("limit", 255));
    // Without clone3, the process is moved into a v2 cgroup, and the kernel lets it in.
    Command moved = bundle.command({"exec", bundle.id, "true"});
    moved.args.insert(moved.args.begin(), {beside_tests("old_kernel"), "ENOSYS"});
    CHECK_THAT(execute(moved), Refuses("limit", 255));
}

TEST_CASE("an exec that is killed for memory names the limit and the use", "[exec][beyond-runc]") {
    if (!has_controller("memory")) SKIP("the memory controller is not on offer");
    Bundle bundle;
    bundle.patch(R"({"linux": {"resources": {"memory": {"limit": 4194304, "swap": 4194304}}}})");
    // The process is killed as it reads this, and is by then the largest.
    bundle.config["process"]["env"] = Args{"PATH=/bin", "HOME=/"};
    bundle.launch();
    write_file(bundle.rootfs("/etc/passwd"), std::string(8 << 20, '#'));
    write_file(bundle.path("process"),
               R"({"args": ["/bin/true"], "cwd": "/", "oomScoreAdj": 1000})");
    CHECK_THAT(bundle.exec({}, {"-p", bundle.path("process")}),
               Refuses("the memory limit is 4194304 bytes", 255));
}

TEST_CASE("a caller whose cgroup was once killed can start containers", "[cgroup]") {
    if (cgroup_layout() == CgroupLayout::v1) SKIP("needs cgroup v2");
    Bundle bundle;
    const std::string top =
        cgroup_layout() == CgroupLayout::v2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/unified";
    const std::string home = formatted("{}/caller{}", top, ::getpid());
    make_directory(home);
    const bool has_kill = Dir::current().try_write(home + "/cgroup.kill", "1");
    bundle.caller.prepare = [&] { Dir::current().write(home + "/cgroup.procs", "0"); };
    const Result created = bundle.create();
    const Result entered = bundle.exec({"true"});
    bundle.call({"delete", "--force", bundle.id});
    CHECK(eventually([&] { return ::rmdir(home.c_str()) == 0; }));
    if (!has_kill) SKIP("needs cgroup.kill");
    CHECK(created.code == 0);
    CHECK(entered.code == 0);
}

}  // namespace
}  // namespace sampan::test
