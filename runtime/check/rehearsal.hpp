// The making of a container's root, gone through with nothing mounted or made.
#pragma once

#include "libns/mount_rules.hpp"
#include "runtime/spec/config.hpp"
#include "runtime/spec/image.hpp"

namespace sampan::checkup {

// Each step fails where that step of ns::Rootfs would, as far as the files can tell.
class Rehearsal {
public:
    explicit Rehearsal(const spec::Config& config)
        : config_(config), image_({config.filesystem.root}) {}

    void mount(const ns::Mount& mount);
    void make_device(const ns::Device& device);
    void make_default_devices() const;
    void open_terminal() const;
    void make_working_directory();
    void mask(const std::string& path);

    const spec::Image& image() const { return image_; }
    // Why the process may not execute the program at `path`, which is there.
    std::optional<std::string> obstacle_to_running(const std::string& path) const;

private:
    // Of the mount that holds the file: those of ns::restricting_flags that it will have.
    unsigned long flags_at(const spec::Image::File& file) const;
    bool is_closed_to_user(const spec::Image::File& file) const;
    spec::Image::File make_place(const std::string& path, mode_t type) const;
    void require_writable(const std::string& path) const;
    void require_permitted(const ns::Mount& mount) const;
    bool is_foreseeable(const std::string& path) const;

    const spec::Config& config_;
    spec::Image image_;
    ns::MountTable mounts_;
    std::map<const ns::Mount*, unsigned long> remounts_;
    std::map<std::string, const ns::Device*> devices_;  // by resolved path
};

}  // namespace sampan::checkup
