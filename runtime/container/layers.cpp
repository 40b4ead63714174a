#include "runtime/container/layers.hpp"

#include <unistd.h>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/mount_calls.hpp"
#include "runtime/spec/upper_layer.hpp"

namespace sampan::container {
namespace {

// The first line of the user's file has these fields, in this order.
struct User {
    std::string upper;  // the directory's device and inode, so that a copy of the bundle is free
    // With no pid namespace if the container's processes may outlast its first.
    Viewpoint viewpoint;
    ProcessId process;
    std::string id;
};

std::string identity_of(const std::string& path) {
    const struct stat status = Dir::current().open(path, O_PATH).status();
    return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

std::optional<User> read_user(const Fd& file) {
    const std::string text = read_part(file, spec::user_file, 4096, 0);
    const auto words = split(std::string_view(text).substr(0, text.find('\n')), ' ');
    if (words.size() != 7 || !words[1].starts_with("boot=")) return std::nullopt;
    return User{std::string(words[0]),
                {std::string(words[1].substr(5)), parse_number<std::uint64_t>(words[2]).value_or(0),
                 parse_number<std::int64_t>(words[3]).value_or(0)},
                {parse_number<pid_t>(words[4]).value_or(0),
                 parse_number<std::uint64_t>(words[5]).value_or(0)},
                std::string(words[6])};
}

void write_user(const Fd& file, const User& user) {
    const auto& [boot, pid_namespace, clock_offset] = user.viewpoint;
    write_all(file.get(),
              fmt::format("{} boot={} {} {} {} {} {}\n", user.upper, boot, pid_namespace,
                          clock_offset, user.process.pid, user.process.start_time, user.id),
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
    const bool pid_tells = user->viewpoint.pid_namespace != 0 && !user->viewpoint.has_other_pids();
    if (!ProcessHandle::find(user->process, user->viewpoint) &&
        (pid_tells || !ns::is_upper_in_use(overlay))) {
        return;
    }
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
    write_user(file, {identity_of(overlay->upper), Viewpoint::of_this_process(),
                      ProcessHandle::of_child(::getpid()).id(), id});
}

void pass_layers_to(const spec::Config& config, const std::string& id, ProcessId init) {
    const std::optional<ns::Overlay> overlay = spec::writable_root(config.filesystem);
    if (!overlay) return;
    User user{identity_of(overlay->upper), Viewpoint::of_this_process(), init, id};
    if (!config.namespaces.makes(ns::Kind::pid)) user.viewpoint.pid_namespace = 0;
    write_user(open_user_file(*overlay), user);
}

void require_usable_layers(const ns::Filesystem& plan) {
    const std::optional<ns::Overlay> overlay = spec::writable_root(plan);
    if (!overlay) return;
    require_nothing_to_lose(*overlay);
    require_free(*overlay, Dir::current().try_open(join_path(overlay->work, spec::user_file),
                                                   O_RDONLY | O_NOFOLLOW));
}

}  // namespace sampan::container
