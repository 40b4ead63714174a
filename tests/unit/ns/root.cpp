#include "libns/root.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <random>

#include "arch/linux/calls.hpp"
#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/process.hpp"
#include "libns/id_maps.hpp"
#include "libns/procfs.hpp"
#include "tests/support/files.hpp"
#include "tests/support/test.hpp"

namespace sampan::test {
namespace {

ns::Root root_at(const std::string& path) {
    return ns::Root(Dir::current().open(path, O_PATH | O_DIRECTORY));
}

// The inode that `resolve` comes to, 0 for none, or minus the errno.
template <typename Resolve>
long long outcome_of(const Resolve& resolve) {
    try {
        const Fd file = resolve();
        return file ? static_cast<long long>(file.status().st_ino) : 0;
    } catch (const Error& error) {
        return -error.code();
    }
}

Fd walk(const ns::Root& root, const std::string& path) {
    std::optional<ns::Target> target = root.locate(path);
    return target ? std::move(target->file) : Fd();
}

TEST_CASE("links and dots are taken as if the root were /", "[root]") {
    const Scratch image;
    write_file(image.path("etc/passwd"), "");
    make_link(image.path("absolute"), "/etc");
    make_link(image.path("climbing"), "../../../../etc");
    make_link(image.path("etc/top"), "/");
    const ns::Root root = root_at(image.path());

    const std::string path =
        GENERATE("/etc/passwd", "etc//./passwd", "/../../etc/passwd", "/absolute/passwd",
                 "/climbing/passwd", "/etc/top/../absolute/../etc/passwd");
    CAPTURE(path);
    const std::optional<ns::Target> target = root.locate(path);
    REQUIRE(target);
    CHECK(target->path == "/etc/passwd");
    CHECK(ns::is_same_file(target->file.status(),
                           *Dir::current().try_stat(image.path("etc/passwd"))));
    CHECK(ns::is_same_file(root.find(path).status(), target->file.status()));
}

TEST_CASE("the walk agrees with the kernel's resolver on random trees", "[root]") {
    if (!kernel_has("openat2")) SKIP("this kernel has no openat2 to compare with");
    std::mt19937 random(20261225);
    const auto some_path = [&](unsigned most_names, unsigned choices) {
        constexpr std::array names{"a", "b", "c", "..", "missing"};
        std::string path = random() % 2 == 0 ? "/" : "";
        for (auto left = 1 + random() % most_names; left > 0; --left) {
            path += fmt::format("{}{}", names.at(random() % choices), left > 1 ? "/" : "");
        }
        return path;
    };
    unsigned found = 0;
    for (int tree = 0; tree < 20; ++tree) {
        const Scratch image;
        for (const std::string folder : {"", "a/", "a/a/"}) {
            make_folder(image.path(folder + "a"));
            for (const std::string name : {"b", "c"}) {
                if (random() % 4 == 0) {
                    write_file(image.path(folder + name), "");
                } else {
                    make_link(image.path(folder + name), some_path(3, 4));
                }
            }
        }
        const ns::Root root = root_at(image.path());
        for (int attempt = 0; attempt < 100; ++attempt) {
            const std::string path = some_path(5, 5);
            CAPTURE(tree, path);
            const long long expected = outcome_of([&] { return root.find(path); });
            CHECK(outcome_of([&] { return walk(root, path); }) == expected);
            found += expected > 0 ? 1 : 0;
        }
    }
    CHECK(found > 200);
}

TEST_CASE("what is made through a dangling link is made inside the root", "[root]") {
    const Scratch image;
    const Canary canary;
    make_link(image.path("out"), canary.path("new"));
    const ns::Target target = root_at(image.path()).make_file("/out/deeper/file");
    CHECK(target.is_new);
    CHECK(target.was_reached_by_link);
    CHECK(exists(image.path() + canary.path("new/deeper/file")));
    CHECK(canary.changes() == "");
}

TEST_CASE("a folder that is replaced by a link between two steps leads nowhere else", "[root]") {
    const Scratch image;
    const Canary canary;
    const ns::Target target = root_at(image.path()).make_parents("/data/leaf");
    Dir::current().rename(image.path("data"), image.path("moved"));
    make_link(image.path("data"), canary.path());

    CHECK(target.place().make_dir(0755));
    CHECK(exists(image.path("moved/leaf")));
    CHECK(canary.changes() == "");
}

TEST_CASE("a link at a name is neither followed nor written through", "[root]") {
    const Scratch image;
    const Canary canary;
    make_link(image.path("name"), canary.path("file"));
    const ns::Target target = root_at(image.path()).make_parents("/name");
    CHECK_FALSE(target.place().make_node(S_IFREG | 0644));
    CHECK_THROWS_AS(target.place().open(O_WRONLY | O_TRUNC), Error);
    CHECK_THROWS_AS(target.place().create(0644), Error);
    CHECK(canary.changes() == "");
}

TEST_CASE("the links of /proc to open files are refused by both resolvers", "[root]") {
    const ns::Root root = ns::Root::of_this_process();
    const std::string path =
        GENERATE("/proc/self/root/etc", "/proc/self/cwd", "/proc/self/exe", "/proc/self/ns/mnt");
    CAPTURE(path);
    CHECK(outcome_of([&] { return root.find(path); }) == -ELOOP);
    CHECK(outcome_of([&] { return walk(root, path); }) == -ELOOP);
}

TEST_CASE("only a plain file is read, and only up to the limit", "[root]") {
    const Scratch image;
    write_file(image.path("file"), "0123456789");
    Dir::current().make_fifo(image.path("fifo"), 0644);
    const ns::Root root = root_at(image.path());
    CHECK(root.read("/file", 4) == "0123");
    CHECK_FALSE(root.read("/fifo", 4));
    CHECK_FALSE(root.read("/", 4));
    CHECK_FALSE(root.read("/file/below", 4));
}

TEST_CASE("a write to /proc is refused where a file is mounted over its target", "[procfs]") {
    if (::geteuid() != 0) SKIP("mounting takes root");
    const Canary canary;
    const pid_t child = clone_process(CLONE_NEWNS | CLONE_NEWUTS).pid;
    if (child == 0) {
        const char* target = "/proc/sys/kernel/hostname";
        if (::mount(nullptr, "/", nullptr, MS_PRIVATE | MS_REC, nullptr) < 0 ||
            ::mount(canary.path("file").c_str(), target, nullptr, MS_BIND, nullptr) < 0) {
            ::_exit(255);
        }
        try {
            ns::Procfs::of_host().write("sys/kernel/hostname", "changed");
        } catch (const Error& error) {
            ::_exit(error.code());
        }
        ::_exit(0);
    }
    CHECK(wait_for_child(child).exit_code() == EXDEV);
    CHECK(canary.changes() == "");
}

TEST_CASE("an id map is read as the kernel pads it", "[procfs]") {
    const auto map =
        ns::parse_id_map("         0     100000      65536\n     70000          5 1\n");
    CHECK(ns::outside_id(map, 1000) == 101000U);
    CHECK(ns::outside_id(map, 70000) == 5U);
    CHECK_FALSE(ns::outside_id(map, 65536));
    CHECK_THROWS_AS(ns::parse_id_map("0 1\n"), Error);
}

}  // namespace
}  // namespace sampan::test
