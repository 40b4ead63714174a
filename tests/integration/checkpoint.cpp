// Checkpoint and restore: with the CRIU of a guest, and anywhere with scripts that stand in for a
// CRIU that is missing, old or crashing.
#include "tests/integration/checkpoint.hpp"

#include <sys/mount.h>
#include <sys/socket.h>

#include <csignal>

#include "tests/integration/cgroup_helpers.hpp"
#include "tests/support/terminal.hpp"

namespace sampan::test {
namespace {

// What engines give a container, and two volumes, of which one lies behind a link in the other.
void furnish(Shell& shell) {
    write_file(shell.path("volume/file"), "in the volume\n");
    write_file(shell.path("inner/file"), "in the inner volume\n");
    write_file(shell.path("hosts"), "a bound file\n");
    make_directory(shell.rootfs("/srv"));
    make_link(shell.rootfs("/link"), "/srv");
    shell.add_mount("bind", shell.path("volume"), "/link/data", {"rbind"});
    shell.add_mount("bind", shell.path("inner"), "/link/data/inner", {"rbind", "ro"});
    shell.add_mount("bind", "hosts", "/etc/hosts", {"bind"});
    shell.add_mount("mqueue", "mqueue", "/dev/mqueue");
    shell.add_mount("cgroup", "cgroup", "/sys/fs/cgroup", {"ro"});
    shell.patch(R"({"linux": {"maskedPaths": ["/proc/keys", "/proc/acpi", "/sys/firmware"],
                              "readonlyPaths": ["/proc/sys"]}})");
}

const std::string remember = "word=kept; echo in the tmpfs >/dev/shm/file; exec 5</srv/data/file";
const std::string recall =
    "echo $$ $word; cat /dev/shm/file - /srv/data/inner/file /etc/hosts /proc/keys <&5";
const std::string recalled =
    "1 kept\nin the tmpfs\nin the volume\nin the inner volume\na bound file\n";

TEST_CASE("memory, a tmpfs, volumes and the config's confinement survive", "[checkpoint]") {
    NEED_CRIU();
    Shell shell;
    furnish(shell);
    shell.add("/linux/devices", R"({"path": "/dev/kmsg", "type": "c", "major": 1, "minor": 11})");
    limit(shell, R"({"memory": {"limit": 268435456}, "pids": {"limit": 7}})");
    shell.patch(R"({"root": {"readonly": true},
        "process": {"ioPriority": {"class": "IOPRIO_CLASS_BE", "priority": 6}},
        "linux": {"sysctl": {"net.ipv4.ip_default_ttl": "77"},
                  "seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
                      {"names": ["getpgid"], "action": "SCMP_ACT_ERRNO"}]}}})");
    std::string cgroup = "/moved-" + shell.id;
    SECTION("with cgroupfs, on a shared mount") {
        shell.host_mount(nullptr, shell.path("volume"), "volume");
        check(::mount(nullptr, shell.path("volume").c_str(), nullptr, MS_SHARED, nullptr), "share");
    }
    SECTION("in user and cgroup namespaces") {
        shell.add_user_namespace();
        shell.set_namespace("cgroup");
        make_directory(shell.path("volume/inner"));
    }
    SECTION("under systemd") {
        if (!exists("/run/systemd/system")) SKIP("systemd is not running here");
        shell.global_flags = {"--systemd-cgroup"};
        shell.config["linux"]["cgroupsPath"] = ":test:" + shell.id;
        shell.set_namespace("cgroup");
        cgroup = ":moved:" + shell.id;
    }
    const std::string confinement = R"(probe open create /new /srv/data/inner/new /dev/kmsg
        probe syscall getpgid 0; probe io-priority; hostname; cat /proc/sys/net/ipv4/ip_default_ttl
        grep Cap /proc/self/status; cat /proc/self/uid_map
        ls /sys/fs/cgroup /sys/firmware | grep -v test  # the container's own cgroup moves
        ip link show lo | head -1; echo reopened >/dev/stdout)";
    shell.begin();
    shell.ask(remember);
    const std::string before = shell.ask(confinement);
    CHECK_THAT(before, StartsWith("EROFS\nEROFS\n") && Contains("EPERM\nclass 2 priority 6\n"));

    shell.checkpoint().ok();
    CHECK(shell.leftovers() == "");
    CHECK((Dir::current().try_stat(shell.images())->st_mode & S_IRWXO) == 0);
    shell.config["linux"]["cgroupsPath"] = cgroup;
    shell.restore({"--pid-file", shell.path("pid")}).ok();
    CHECK(shell.status() == "running");
    CHECK(read_file(shell.path("pid")) == std::to_string(shell.init()));
    CHECK(shell.ask(recall) == recalled);
    CHECK(shell.ask(confinement) == before);
    CHECK(shell.exec({"cat", "/dev/shm/file"}).ok() == "in the tmpfs\n");
    const std::string memory = cgroup_of(shell.init(), "memory");
    CHECK_THAT(memory, Contains("/moved-" + shell.id));
    CHECK(read_file(memory + (is_v2() ? "/memory.max" : "/memory.limit_in_bytes")) ==
          "268435456\n");
    CHECK(read_file(cgroup_of(shell.init(), "pids") + "/pids.max") == "7\n");
}

TEST_CASE("each of runc and sampan restores the other's images", "[checkpoint]") {
    NEED_CRIU();
    const char* named = std::getenv("SAMPAN_RUNC");
    const std::string runc = named != nullptr ? named : find_on_host("runc").value_or("");
    if (runc.empty()) SKIP("runc is not installed here");
    Bundle pod;
    pod.launch();
    Shell shell;
    furnish(shell);
    SECTION("of a container by itself") { shell.set_namespace("cgroup"); }
    SECTION("of a pod's member") { shell.set_namespace("network", pod.proc("ns/net")); }
    shell.begin();
    shell.ask(remember);
    for (const std::string& next : {runc, runtime_path()}) {
        shell.checkpoint().ok();
        shell.runtime = next;
        shell.restore().ok();
    }
    // What runc restored has the host's /dev/null for masks.
    shell.checkpoint({"--leave-running"}).ok();
    CHECK(shell.ask(recall) == recalled);
}

TEST_CASE("a restore joins the namespaces that the config names now", "[checkpoint]") {
    NEED_CRIU();
    Bundle old_pod, new_pod;
    Shell shell;
    const auto join_pod = [&](Bundle& pod) {
        pod.launch();
        shell.set_namespace("network", pod.proc("ns/net"));
        for (const std::string kind : {"ipc", "uts", "pid"}) {
            shell.set_namespace(kind, pod.proc("ns/" + kind));
        }
    };
    join_pod(old_pod);
    shell.begin();
    shell.ask("word=kept");
    shell.checkpoint().ok();
    join_pod(new_pod);
    shell.restore().ok();
    CHECK(shell.ask("echo $word") == "kept\n");
    for (const std::string kind : {"ns/net", "ns/ipc", "ns/uts", "ns/pid"}) {
        CHECK(read_link(formatted("/proc/{}/{}", shell.init(), kind)) ==
              read_link(new_pod.proc(kind)));
    }
}

TEST_CASE("a checkpoint builds on a pre-dump, and can leave the container be", "[checkpoint]") {
    NEED_CRIU();
    Shell shell;
    shell.begin();
    shell.ask("big=$(seq 200000); word=first");
    shell.checkpoint({"--pre-dump", "--image-path", shell.path("early")}).ok();
    CHECK(shell.ask("word=second; echo $word") == "second\n");
    CHECK_THAT(shell.checkpoint({"--parent-path", "early"}), Refuses("--parent-path"));
    CHECK_THAT(shell.checkpoint({"--parent-path", shell.path("early")}), Refuses("relative"));
    shell
        .checkpoint(
            {"--parent-path", "../early", "--leave-running", "--work-path", shell.path("w")})
        .ok();
    CHECK(exists(shell.path("w/dump.log")));
    CHECK(read_file(shell.path("images/pages-1.img")).size() <
          read_file(shell.path("early/pages-1.img")).size() / 2);
    CHECK(shell.ask("word=third; echo $word") == "third\n");
    discard(shell);

    // Under another id, on a fresh image that lacks its mount points, and in the foreground.
    Shell copy;
    copy.host_shell("rm -r rootfs/proc rootfs/sys rootfs/dev");
    copy.save();
    Command restore = copy.command({"restore", "--image-path", shell.images(), copy.id});
    restore.directory = copy.path();
    restore.input = "echo $word ${#big}; exit 9\n";
    const Result result = execute(restore);
    CHECK(result.err == "");
    CHECK(result.out == "second 1288894\n");
    CHECK(result.code == 9);
    CHECK(copy.leftovers() == "");
}

TEST_CASE("a detached restore passes the container's readiness on", "[checkpoint][beyond-runc]") {
    NEED_CRIU();
    Shell shell;
    const Fd manager = bind_unix(shell.path("notify"), SOCK_DGRAM);
    shell.caller.env = {"NOTIFY_SOCKET=" + shell.path("notify")};
    const auto hear_ready = [&](const Args& args) {
        Process runtime(shell.command(args + Args{"--detach", "-b", shell.path(), shell.id}));
        CHECK(await_packet(manager).bytes == "READY=1\n");
        CHECK(eventually([&] {
            ::recv(manager.get(), nullptr, 0, MSG_DONTWAIT);
            return !is_alive(runtime.pid());
        }));
        runtime.wait().ok();
    };
    shell.save(
        {"sh", "-c", "exec >/dev/null 2>&1; while :; do probe notify READY=1; sleep 1; done"});
    hear_ready({"run"});
    shell.checkpoint().ok();
    hear_ready({"restore", "--image-path", shell.images()});
    CHECK(shell.status() == "running");
}

TEST_CASE("a paused container can be saved, in any cgroup mode", "[checkpoint]") {
    NEED_CRIU();
    Shell shell;
    shell.set_namespace("cgroup");
    shell.begin();
    const std::string cgroups = shell.ask("cat /proc/self/cgroup");
    shell.call({"pause", shell.id}).ok();
    const std::string mode = GENERATE("ignore", "full");
    shell.checkpoint({"--leave-running", "--manage-cgroups-mode", mode}).ok();
    CHECK(shell.status() == "paused");
    discard(shell);
    shell.restore({"--manage-cgroups-mode", mode}).ok();
    // On v1 the freezer's state is among the settings that "full" brings back.
    if (shell.status() == "paused") shell.call({"resume", shell.id}).ok();
    CHECK_THAT(cgroup_of(shell.init(), "pids"), EndsWith(shell.id));
    CHECK(shell.ask("cat /proc/self/cgroup") == cgroups);
}

TEST_CASE("a process that a signal has stopped is saved as it is", "[checkpoint][beyond-runc]") {
    NEED_CRIU();
    Shell shell;
    shell.begin();
    shell.ask("sleep 999 & kill -STOP $!; until grep -q '^State:.T' /proc/$!/status; do :; done");
    shell.call({"pause", shell.id}).ok();
    const Result paused = shell.checkpoint({"--leave-running"});
    if (cgroup_layout() == CgroupLayout::v2) {
        paused.ok();
    } else {
        CHECK_THAT(paused, Refuses("resume it"));
    }
    shell.call({"resume", shell.id}).ok();
    shell.round_trip();
    CHECK(shell.ask("grep -c '^State:.T' /proc/$!/status") == "1\n");
}

TEST_CASE("a restored terminal goes to the new console socket", "[checkpoint]") {
    NEED_CRIU();
    Shell shell;
    shell.patch(R"({"process": {"terminal": true}})");
    const Listener listener(shell.path("socket"));
    const Args console{"--console-socket", listener.path()};
    shell.begin(console);
    Terminal first(listener.receive_fd());
    first.type("word=kept; echo $word-1\n");
    first.await_output("kept-1");
    shell.checkpoint().ok();
    CHECK_THAT(shell.restore(), Fails("console socket"));
    shell.restore(console).ok();
    Terminal second(listener.receive_fd());
    second.type("echo $word-2 $(tty) >/dev/console\n");
    CHECK_THAT(second.await_output("pts/0"), Contains("kept-2 /dev/pts/0"));
}

TEST_CASE("streams that were the host's terminal or files are replaced too", "[checkpoint]") {
    NEED_CRIU();
    Shell shell;
    const Fd log = Dir::current().open(shell.path("log"), O_WRONLY | O_CREAT | O_APPEND, 0600);
    const auto run_on = [&](const Terminal& terminal, Command command) {
        const Fd peer = terminal.open_peer();
        command.prepare = [&] { ::dup2(peer.get(), 0), ::dup2(log.get(), 1); };
        execute(command).ok();
    };
    const Terminal first, second;
    run_on(first, shell.run_command({"probe", "wait"}, {"--detach"}));
    REQUIRE(eventually([&] { return read_file(shell.path("log")) == "ready\n"; }));
    shell.checkpoint().ok();
    run_on(second, shell.command({"restore", "-d", "-b", shell.path(), "--image-path",
                                  shell.images(), shell.id}));
    second.resize(31, 97);
    shell.call({"kill", shell.id, "WINCH"}).ok();
    CHECK(eventually([&] { return read_file(shell.path("log")) == "ready\nsize 31x97\n"; }));
}

TEST_CASE("what CRIU refuses is quoted, and the container goes on", "[checkpoint]") {
    NEED_CRIU();
    Shell shell;
    shell.begin();
    shell.ask("exec 5>/tmp/lock; probe syscall flock 5 2");
    CHECK_THAT(shell.checkpoint(), Refuses("file locks") && Refuses("images/dump.log"));
    CHECK(shell.status() == "running");
    CHECK(shell.ask("echo alive") == "alive\n");
    CHECK_FALSE(exists(shell.path("images/descriptors.json")));

    write_file(shell.path("criu.conf"), "log-file other.log\n");
    shell.patch(R"({"annotations": {"org.criu.config": "criu.conf"}})");
    shell.round_trip({"--file-locks"});
    CHECK(exists(shell.path("images/other.log")));
    CHECK(shell.exec({"sh", "-c", "probe syscall flock 5 6 5>/tmp/lock"}).ok() == "EAGAIN\n");
}

// Leaves descriptors 5 and 6 of the shell connected to an echo server, or to one that is stopped.
std::string connect_to_echo(bool accepts) {
    // A SIGCHLD that came later would interrupt the shell as it opens a pipe.
    const char* stop = "kill -STOP $!; until grep -q '^State:.T' /proc/$!/status; do :; done";
    return formatted(R"(mkfifo /dev/shm/in /dev/shm/out; nc -l -p 7000 -e cat &
        until grep -qs ':1B58 .* 0A ' /proc/net/tcp*; do sleep 0.1; done; {}
        nc 127.0.0.1 7000 </dev/shm/in >/dev/shm/out & exec 5>/dev/shm/in 6</dev/shm/out
        until grep -qs ':1B58 01 ' /proc/net/tcp*; do sleep 0.1; done)",
                     accepts ? "" : stop);
}

TEST_CASE("a TCP connection is refused, kept or closed, as the flags say", "[checkpoint]") {
    NEED_CRIU();
    Bundle pod;
    pod.launch();
    Shell shell;
    if (GENERATE(false, true)) shell.set_namespace("network", pod.proc("ns/net"));
    shell.begin();
    shell.ask(connect_to_echo(true));
    const std::string echo = "echo ping >&5; head -n 1 <&6";
    CHECK(shell.ask(echo) == "ping\n");
    CHECK_THAT(shell.checkpoint(), Refuses("tcp-established"));
    CHECK(shell.ask(echo) == "ping\n");
    shell.round_trip({"--tcp-established"});
    CHECK(shell.ask(echo) == "ping\n");

    shell.checkpoint({"--tcp-established"}).ok();
    CHECK_THAT(shell.restore(), Refuses("tcp-established"));
    shell.restore({"--tcp-established", "--tcp-close"}).ok();
    CHECK(shell.ask("grep -s ':1B58 01 ' /proc/net/tcp*") == "");
}

TEST_CASE("a connection that was not yet accepted can be left out", "[checkpoint]") {
    NEED_CRIU();
    Shell shell;
    shell.begin();
    shell.ask(connect_to_echo(false));
    CHECK_THAT(shell.checkpoint({"--tcp-established"}), Refuses("--tcp-skip-in-flight"));
    shell.checkpoint({"--tcp-established", "--tcp-skip-in-flight"}).ok();
    shell.restore({"--tcp-established"}).ok();
    CHECK(shell.ask("cat /proc/net/tcp* | grep -c ':1B58 .* 0A '") == "1\n");
}

TEST_CASE("volumes that have swapped places are not saved", "[checkpoint][beyond-runc]") {
    NEED_CRIU();
    Shell shell;
    for (const std::string name : {"ro", "rw"}) {
        make_directory(shell.path(name));
        shell.add_mount("bind", shell.path(name), "/" + name + "/volume", {"bind", name});
    }
    shell.begin();
    CHECK(shell.ask("mv /ro /was; mv /rw /ro; mv /was /rw") == "");
    CHECK_THAT(shell.checkpoint(), Refuses("on /ro/volume: what is there now lacks"));
    CHECK(shell.ask("echo alive") == "alive\n");
}

TEST_CASE("a failed restore leaves nothing, and the images still serve", "[checkpoint]") {
    NEED_CRIU();
    Shell shell;
    furnish(shell);
    shell.begin();
    shell.ask(remember);
    shell.checkpoint().ok();
    const Json sound = shell.config;
    const auto check_fails = [&](const std::string& text, const Args& flags = {}) {
        CHECK_THAT(shell.restore(flags), Refuses(text));
        CHECK(shell.leftovers() == "");
        shell.config = sound;
    };
    shell.remove_mount("/etc/hosts");
    check_fails("CRIU failed: mnt: No mapping for");
    add_hook(shell, "createRuntime", "echo not today; exit 1");
    check_fails("hooks.createRuntime[0]");
    check_fails("--pid-file", {"--pid-file", shell.path("missing/pid")});

    for (const std::string kind : {"prestart", "createRuntime", "poststart", "poststop"}) {
        add_hook(shell, kind, formatted("cat >{}", shell.path(kind)));
    }
    shell.restore().ok();
    CHECK(shell.ask(recall) == recalled);
    for (const char* kind : {"prestart", "createRuntime"}) {
        CHECK(Json::parse(read_file(shell.path(kind))).at("pid") == shell.init());
    }
    discard(shell);
    CHECK_FALSE(exists(shell.path("poststart")));
    CHECK(exists(shell.path("poststop")));
}

TEST_CASE("lazy pages come from the checkpoint as they are needed", "[checkpoint]") {
    NEED_CRIU();
    Shell shell, copy;
    shell.begin();
    shell.ask("big=$(seq 200000)");
    Pipe status = make_pipe();
    Command command =
        shell.command({"checkpoint", "--image-path", shell.images(), "--lazy-pages",
                       "--page-server", "127.0.0.1:27027", "--status-fd", "3", shell.id});
    command.extra_fds = {status.writer.get()};
    Process server(command);
    status.writer.close();
    REQUIRE(read_all(status.reader.get(), "the status") == std::string(1, '\0'));

    Process fetcher({.args = {"criu", "lazy-pages", "--page-server", "--address", "127.0.0.1",
                              "--port", "27027", "-D", shell.images(), "--status-fd", "1"}});
    fetcher.await_output(std::string(1, '\0'));
    copy.restore({"--lazy-pages", "--image-path", shell.images()}).ok();
    CHECK(copy.ask("echo ${#big}") == "1288894\n");
    CHECK(server.wait().code == 0);
    CHECK(shell.leftovers() == "");
}

// Has the runtime find this script as "criu". `answer BYTES` reads one request and replies.
void stand_in_for_criu(Bundle& bundle, const std::string& script) {
    write_file(bundle.path("bin/criu"),
               formatted("#!{0}/sh\nPATH={0} socket=$2\nanswer() {{ dd bs=64k count=1 <&$socket "
                         ">/dev/null 2>&1; printf $1 >&$socket; }}\n{1}\n",
                         bundle.rootfs("/bin"), script),
               0755);
    bundle.caller.env = {"PATH=" + bundle.path("bin")};
}

const std::string is_3_15 = R"(answer '\10\12\20\1\122\4\10\3\20\17';)";
const std::string is_3_17 = R"(answer '\10\12\20\1\122\4\10\3\20\21';)";

TEST_CASE("without CRIU the commands say so, and Podman's probe fails",
          "[checkpoint][beyond-runc]") {
    Shell shell;
    shell.begin();
    shell.caller.env = {"PATH=" + shell.path("bin")};
    CHECK_THAT(shell.checkpoint(), Fails("need CRIU"));
    CHECK_THAT(shell.call({"restore", "other"}), Fails("need CRIU"));
    CHECK_THAT(shell.call({"checkpoint", "--help"}), Fails("need CRIU"));
    CHECK_THAT(shell.call({"help", "checkpoint"}).ok(), Contains("--leave-running"));
    stand_in_for_criu(shell, "");
    CHECK_THAT(shell.call({"checkpoint", "--help"}).ok(), Contains("--leave-running"));
    CHECK_THAT(shell.call({"restore", "--lsm-mount-context"}), Fails("flag needs an argument"));
}

TEST_CASE("a CRIU that is broken, old or crashes does no harm", "[checkpoint][beyond-runc]") {
    Shell shell;
    shell.begin();
    stand_in_for_criu(shell, "echo no such library >&2; exit 127");
    CHECK_THAT(shell.checkpoint(), Fails("did not start: exit status 127: no such library"));
    stand_in_for_criu(shell, is_3_15);
    CHECK_THAT(shell.checkpoint(), Fails("CRIU 3.15 is too old"));
    stand_in_for_criu(shell, is_3_17 + R"(answer '\377')");
    CHECK_THAT(shell.checkpoint(), Fails("malformed"));

    const std::string freezer = cgroup_of(shell.init(), "freezer");
    const std::string freeze = is_v2() ? "echo 1 >" + freezer + "/cgroup.freeze"
                                       : "echo FROZEN >" + freezer + "/freezer.state";
    stand_in_for_criu(shell, is_3_17 + "answer ''; " + freeze + "; kill -9 $$");
    CHECK_THAT(shell.checkpoint(), Fails("CRIU failed: killed by signal 9"));
    CHECK(shell.ask("echo alive") == "alive\n");

    discard(shell);
    write_file(shell.path("images/descriptors.json"), R"(["/dev/null", "pipe:[1]", "pipe:[2]"])");
    stand_in_for_criu(shell, is_3_17 + "answer ''; sleep 600 & kill -9 $$");
    CHECK_THAT(shell.restore(), Fails("CRIU failed: killed by signal 9"));
    CHECK(shell.leftovers() == "");
}

TEST_CASE("what cannot be saved or restored is refused by name", "[checkpoint][beyond-runc]") {
    Shell shell;
    stand_in_for_criu(shell, "exit 1");
    CHECK_THAT(shell.checkpoint(), Fails("does not exist"));
    shell.create().ok();
    CHECK_THAT(shell.checkpoint(), Fails("in the created state"));
    for (const Args& flags : std::vector<Args>{{"--empty-ns", "ipc"},
                                               {"--manage-cgroups-mode", "hard"},
                                               {"--page-server", "7"},
                                               {"--page-server", "host:70000"},
                                               {"--lazy-pages"},
                                               {"--status-fd", "77", "--lazy-pages"}}) {
        CHECK_THAT(shell.checkpoint(flags), Fails(flags.front()));
    }
    discard(shell);

    CHECK_THAT(shell.restore(), Fails("--image-path"));
    make_directory(shell.images());
    CHECK_THAT(shell.restore(), Fails("holds no checkpoint"));
    write_file(shell.path("images/descriptors.json"), "[]");
    CHECK_THAT(shell.restore(), Fails("descriptors.json: expected three names"));
    shell.patch(R"({"annotations": {"org.criu.config": "/missing.conf"}})");
    CHECK_THAT(shell.restore(), Fails("org.criu.config"));
    shell.set_namespace("cgroup", "/proc/self/ns/cgroup");
    CHECK_THAT(shell.restore(), Fails("existing cgroup namespace"));
    CHECK(shell.leftovers() == "");
}

}  // namespace
}  // namespace sampan::test
