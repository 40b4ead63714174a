// usage: kernel_share ROOT [HIERARCHY MOUNT_POINT]...
//
// The least that running /bin/true with `runc spec`'s config can cost: the cgroups, namespaces,
// mounts and device nodes, made by the fewest calls and with no care for a hostile image. It reads
// no config, keeps no state and sets no device rules or capabilities. HIERARCHY is "v2", or the
// controllers of a v1 one. Only the C library is used, so that the program starts at once.
#include <err.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <span>
#include <utility>

namespace {

constexpr unsigned long safe = MS_NOSUID | MS_NODEV | MS_NOEXEC;
constexpr unsigned long read_only = MS_REMOUNT | MS_BIND | MS_RDONLY;

struct Hierarchy {
    const char* controllers;
    const char* mount_point;

    bool is_v2() const { return std::strcmp(controllers, "v2") == 0; }
};

int check(long result, const char* what) {
    if (result < 0) ::err(1, "%s", what);
    return static_cast<int>(result);
}

struct Path {
    Path(const char* first, const char* second, const char* third = "") {
        check(std::snprintf(text, sizeof text, "%s%s%s", first, second, third), first);
    }
    operator const char*() const { return text; }

    char text[PATH_MAX];
};

Path in_cgroup(const Hierarchy& hierarchy, const char* file = "") {
    return {hierarchy.mount_point, "/kernel-share/", file};
}

void write_to(const char* path, const char* bytes, std::size_t size) {
    const int file = check(::open(path, O_WRONLY), path);
    check(::write(file, bytes, size), path);
    ::close(file);
}

void enter_v1(const Hierarchy& hierarchy) {
    for (const char* name : {"cpuset.cpus", "cpuset.mems"}) {
        if (std::strstr(hierarchy.controllers, "cpuset") == nullptr) break;
        char list[256];
        const int file = check(::open(Path(hierarchy.mount_point, "/", name), O_RDONLY), name);
        const int size = check(::read(file, list, sizeof list), name);
        ::close(file);
        write_to(in_cgroup(hierarchy, name), list, static_cast<std::size_t>(size));
    }
    write_to(in_cgroup(hierarchy, "tasks"), "0", 1);
}

void attach(const char* source, const char* target, unsigned long flags, const char* data = "") {
    check(::mount(source, target, source, flags, data), target);
}

void attach_new(const char* source, const char* target, unsigned long flags,
                const char* data = "") {
    check(::mkdir(target, 0755), target);
    attach(source, target, flags, data);
}

void make_dev() {
    attach("tmpfs", "dev", MS_NOSUID, "mode=755,size=65536k");
    attach_new("devpts", "dev/pts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,gid=5");
    attach_new("tmpfs", "dev/shm", safe, "mode=1777,size=65536k");
    attach_new("mqueue", "dev/mqueue", safe);
    for (const auto& [name, minor] : {std::pair{"dev/null", 3U},
                                      {"dev/zero", 5U},
                                      {"dev/full", 7U},
                                      {"dev/random", 8U},
                                      {"dev/urandom", 9U}}) {
        check(::mknod(name, S_IFCHR | 0666, makedev(1, minor)), name);
    }
    check(::mknod("dev/tty", S_IFCHR | 0666, makedev(5, 0)), "dev/tty");
}

void show_cgroups(std::span<const Hierarchy> hierarchies) {
    if (hierarchies.size() == 1 && hierarchies[0].is_v2()) {
        attach("cgroup2", "sys/fs/cgroup", safe | MS_RDONLY);
        return;
    }
    attach("tmpfs", "sys/fs/cgroup", safe, "mode=755");
    for (const Hierarchy& hierarchy : hierarchies) {
        const Path target(".", hierarchy.mount_point);
        attach_new(in_cgroup(hierarchy), target, MS_BIND);
        attach("none", target, read_only | safe);
    }
}

void seal() {
    for (const char* path :
         {"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}) {
        if (::mount(path, path, nullptr, MS_BIND, nullptr) == 0) {
            attach("none", path, read_only | safe);
        }
    }
    for (const char* path : {"/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys",
                             "/proc/latency_stats", "/proc/timer_list", "/proc/timer_stats",
                             "/proc/sched_debug", "/proc/scsi", "/sys/firmware"}) {
        if (::mount("/dev/null", path, nullptr, MS_BIND, nullptr) < 0 && errno == ENOTDIR) {
            attach("tmpfs", path, MS_RDONLY);
        }
    }
    attach("none", "/", read_only);
}

[[noreturn]] void contain(const char* root, std::span<const Hierarchy> hierarchies) {
    attach("none", "/", MS_REC | MS_SLAVE);
    attach(root, root, MS_BIND);
    check(::chdir(root), root);
    attach("proc", "proc", safe);
    make_dev();
    attach("sysfs", "sys", safe | MS_RDONLY);
    show_cgroups(hierarchies);
    check(::syscall(SYS_pivot_root, ".", "."), "pivot_root");
    check(::umount2(".", MNT_DETACH), "unmount the old root");
    seal();
    ::execl("/bin/true", "true", nullptr);
    ::err(1, "/bin/true");
}

// Born in the v2 cgroup where the kernel can do that.
pid_t clone_child(const Hierarchy* v2) {
    constexpr std::uint64_t namespaces =
        CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
    if (v2 != nullptr) {
        clone_args arguments{.flags = namespaces | CLONE_INTO_CGROUP, .exit_signal = SIGCHLD};
        arguments.cgroup = static_cast<unsigned>(check(::open(in_cgroup(*v2), O_PATH), "cgroup"));
        const long pid = ::syscall(SYS_clone3, &arguments, sizeof arguments);
        if (pid >= 0 || errno != ENOSYS) return check(pid, "clone3");
    }
    const pid_t pid = check(::syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0), "clone");
    if (pid == 0 && v2 != nullptr) write_to(in_cgroup(*v2, "cgroup.procs"), "0", 1);
    return pid;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc < 2 || argc % 2 != 0) ::errx(2, "usage: kernel_share ROOT [HIERARCHY MOUNT_POINT]...");
    Hierarchy storage[32];
    std::size_t count = 0;
    const Hierarchy* v2 = nullptr;
    for (int index = 2; index < argc && count < std::size(storage); index += 2) {
        const Hierarchy& hierarchy = storage[count++] = {argv[index], argv[index + 1]};
        check(::mkdir(in_cgroup(hierarchy), 0755), hierarchy.mount_point);
        if (hierarchy.is_v2()) v2 = &hierarchy;
    }
    const std::span<const Hierarchy> hierarchies(storage, count);

    const pid_t pid = clone_child(v2);
    if (pid == 0) {
        for (const Hierarchy& hierarchy : hierarchies) {
            if (!hierarchy.is_v2()) enter_v1(hierarchy);
        }
        contain(argv[1], hierarchies);
    }
    int status = 0;
    check(::waitpid(pid, &status, 0), "wait");
    for (const Hierarchy& hierarchy : hierarchies) {
        check(::rmdir(in_cgroup(hierarchy)), hierarchy.mount_point);
    }
    return status == 0 ? 0 : 1;
}
