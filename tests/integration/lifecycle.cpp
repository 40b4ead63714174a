// create, start, run, state, kill and delete, as the spec and the engines want them.
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/bundle.hpp"

namespace sampan::test {
namespace {

TEST_CASE("run passes on stdin, stdout, stderr and the exit code, and leaves nothing") {
    Bundle bundle;
    bundle.caller.input = "from the caller\n";
    const Result result = bundle.run({"sh", "-c", "cat; echo trouble >&2; exit 42"});
    CHECK(result.code == 42);
    CHECK(result.out == "from the caller\n");
    CHECK(result.err == "trouble\n");
    CHECK(bundle.leftovers() == "");
}

TEST_CASE("a container goes from created to running to stopped, under one pid") {
    Bundle bundle;
    const Result created = bundle.create({"sh", "-c", "touch /started; exec probe wait"});
    REQUIRE(created.code == 0);
    CHECK(created.out + created.err == "");
    CHECK(bundle.status() == "created");
    CHECK(bundle.state()["pid"] == bundle.pid());
    CHECK_FALSE(exists(bundle.rootfs("/started")));

    const Result started = bundle.start();
    CHECK(started.ok() + started.err == "");
    bundle.stdio().await_output("ready\n");
    CHECK(bundle.status() == "running");
    CHECK(field(read_file(bundle.proc("status")), "Name") == "probe");

    CHECK(bundle.call({"kill", bundle.id}).ok() == "");
    CHECK(bundle.wait().ok() == fmt::format("ready\nsignal {}\n", SIGTERM));
    CHECK(bundle.status() == "stopped");
    CHECK(bundle.state()["pid"] == 0);
    CHECK(bundle.call({"delete", bundle.id}).ok() == "");
    CHECK(bundle.leftovers() == "");
}

}  // namespace
}  // namespace sampan::test
