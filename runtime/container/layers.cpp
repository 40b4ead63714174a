#include "runtime/container/layers.hpp"

#include <unistd.h>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/mount_calls.hpp"
#include "runtime/spec/upper_layer.hpp"

namespace sampan::container {
namespace {

// The first line of the user's file: "UPPER VIEW PID START-TIME ID". UPPER is the directory's
// device and inode, so that a copy of a running bundle is free.
struct User {
    std::string upper;
    std::string view;
    ProcessId process;
    std::string id;
};

// Stands for the view of a container whose processes may outlast its first.
constexpr const char* no_view = "-";

std::string identity_of(const std::string& path) {
    const std::optional<struct stat> status = Dir::current().try_stat(path);
    return status ? fmt::format("{}:{}", status->st_dev, status->st_ino) : "none";
}

// A pid and a start time mean something only to those who share all of this.
std::string own_view() {
    const auto boot = Dir::current().try_read("/proc/sys/kernel/random/boot_id");
    return fmt::format("{}/{}/{}", trim(boot.value_or("")), identity_of("/proc/self/ns/pid"),
                       identity_of("/proc/self/ns/time"));
}

std::optional<User> read_user(const Fd& file) {
    const std::string text = read_part(file, spec::user_file, 4096, 0);
    const auto words = split(std::string_view(text).substr(0, text.find('\n')), ' ');
    if (words.size() != 5) return std::nullopt;
    return User{std::string(words[0]),
                std::string(words[1]),
                {parse_number<pid_t>(words[2]).value_or(0),
                 parse_number<std::uint64_t>(words[3]).value_or(0)},
                std::string(words[4])};
}

void write_user(const Fd& file, const ns::Overlay& overlay, const std::string& view,
                ProcessId process, const std::string& id) {
    write_all(file.get(),
              fmt::format("{} {} {} {} {}\n", identity_of(overlay.upper), view, process.pid,
                          process.start_time, id),
              spec::user_file);
}

// `file` is empty if no container has claimed the layer. Where a pid cannot tell, the kernel is
// asked: it knows of every mount, but only root may ask, and the question leaves a line in its log.
void require_free(const ns::Overlay& overlay, const Fd& file) {
    const std::optional<User> user = file ? read_user(file) : std::nullopt;
    if (!user) {
        if (spec::is_marked(overlay) || !ns::is_upper_in_use(overlay)) return;
        fail("{} is in use by another container: stop that one first", overlay.upper);
    }
    if (user->upper != identity_of(overlay.upper)) return;
    const bool has_process = ProcessHandle::find(user->process).has_value();
    if (!has_process && (user->view == own_view() || !ns::is_upper_in_use(overlay))) return;
    fail("{} is in use by container {}: stop that one first, or run a copy of the bundle",
         overlay.upper, user->id);
}

void require_nothing_to_lose(const ns::Overlay& overlay) {
    if (spec::holds_only_scratch(overlay.work)) return;
    fail(
        "mounting the layers would delete the files in {}/work: move them, or run `sampan spec "
        "--force` again",
        overlay.work);
}

// It is locked only for as long as it takes to read and write it.
Fd open_user_file(const ns::Overlay& overlay) {
    Fd file = Dir::current().open(join_path(overlay.work, spec::user_file),
                                  O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
    spec::lock(file, Deadline::in_seconds(10), overlay.work);
    return file;
}

}  // namespace

void claim_layers(spec::Config& config, const std::string& bundle, const std::string& id) {
    spec::follow_bundle(config.filesystem, bundle);
    const std::optional<ns::Overlay> overlay = spec::writable_root(config.filesystem);
    if (!overlay) return;
    require_nothing_to_lose(*overlay);
    const Fd file = open_user_file(*overlay);
    require_free(*overlay, file);
    write_user(file, *overlay, own_view(), ProcessHandle::of_child(::getpid()).id(), id);
}

void pass_layers_to(const spec::Config& config, const std::string& id, ProcessId init) {
    const std::optional<ns::Overlay> overlay = spec::writable_root(config.filesystem);
    if (!overlay) return;
    write_user(open_user_file(*overlay), *overlay,
               config.namespaces.makes(ns::Kind::pid) ? own_view() : no_view, init, id);
}

void require_usable_layers(const ns::Filesystem& plan) {
    const std::optional<ns::Overlay> overlay = spec::writable_root(plan);
    if (!overlay) return;
    require_nothing_to_lose(*overlay);
    require_free(*overlay, Dir::current().try_open(join_path(overlay->work, spec::user_file),
                                                   O_RDONLY | O_NOFOLLOW));
}

}  // namespace sampan::container
