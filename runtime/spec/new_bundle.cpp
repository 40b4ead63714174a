#include "runtime/spec/new_bundle.hpp"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "runtime/spec/parse.hpp"

namespace sampan::spec {
namespace {

constexpr const char* config_name = "config.json";
constexpr const char* volumes_name = "volumes";

bool is_own(const Volume& volume) { return !volume.source.starts_with('/'); }

// Only for what this file has made, and no container has seen.
void remove_tree(const Dir& parent, const std::string& name) {
    const auto directory = parent.try_open_dir(name);
    if (!directory) return;
    ::fchmod(directory->open(".", O_RDONLY).get(), 0700);
    for (const Dir::Entry& entry : directory->list()) {
        if (entry.is_dir) {
            remove_tree(*directory, entry.name);
        } else {
            directory->try_remove(entry.name);
        }
    }
    parent.try_remove_dir(name);
}

void make_folder(const Dir& parent, const std::string& name, mode_t mode, uid_t uid, gid_t gid) {
    if (!parent.make_dir(name, 0700)) return;
    if (::geteuid() == 0) parent.try_change_owner(name, uid, gid);
    check(::fchmod(parent.open(name, O_RDONLY).get(), mode), "chmod {}", parent.path_of(name));
}

// A volume gets its name only once it is whole.
void seed(const Dir& bundle, const Volume& volume, const Recipe& recipe, const Image& image) {
    if (bundle.try_stat(volume.source)) return;
    // A container can leave a setuid program here, which no other user of the host may reach.
    bundle.make_dir(volumes_name, 0700);
    const Dir volumes = bundle.open_dir(volumes_name);
    const std::string draft = "%new";
    remove_tree(volumes, draft);
    try {
        if (const Image::File original = image.find(volume.destination); original.exists()) {
            image.copy(original, volumes.open(".", O_PATH), draft);
        } else if (recipe.is_rootless()) {
            make_folder(volumes, draft, 0755, ::geteuid(), ::getegid());
        } else {
            make_folder(volumes, draft, 0755, recipe.uid, recipe.gid);
        }
        bundle.rename(join_path(volumes_name, draft), volume.source);
    } catch (const Error&) {
        remove_tree(volumes, draft);
        throw;
    }
}

void make_upper_layer(const Dir& bundle, const Recipe& recipe, const Image& image) {
    // Overlay shows the upper folder's owner and mode as those of "/".
    const struct stat top = image.find("/").parts.front().status();
    make_folder(bundle, recipe.overlay->upper, (top.st_mode & 07777) | S_IRWXU, top.st_uid,
                top.st_gid);
    bundle.make_dir(recipe.overlay->work, 0700);
    bundle.make_dir(recipe.root, 0755);
}

void refuse_unfit_volumes(const std::string& bundle, const Recipe& recipe, const Image& image) {
    for (const Volume& volume : recipe.volumes) {
        if (!is_own(volume)) continue;
        if (volume.source.size() > NAME_MAX) fail("the name of {} is too long", volume.source);
        const Image::File original = image.find(volume.destination);
        if (original.exists() && !S_ISDIR(original.mode())) {
            fail("{} is a file in the image, and a new volume can only be a folder", original.path);
        }
        if (!recipe.overlay && recipe.root.starts_with('/') &&
            is_at_or_below(bundle, join_path(recipe.root, original.path))) {
            fail("the volume for {} would be copied into itself", volume.destination);
        }
    }
}

}  // namespace

std::string future_path(const std::string& folder) {
    const Dir& here = Dir::current();
    std::string path = here.real_path(folder.starts_with('/') ? "/" : ".");
    for (const std::string_view name : split(folder, '/')) {
        if (name == "..") path.resize(std::max<std::size_t>(path.rfind('/'), 1));
        if (name == "." || name == "..") continue;
        path = join_path(path, name);
        if (here.try_stat(path)) path = here.real_path(path);
    }
    return path;
}

ns::Overlay overlay_for(const std::string& bundle, std::vector<std::string> layers) {
    if (layers.size() > ns::max_layers) fail("Linux allows at most {} layers", ns::max_layers);
    ns::Overlay overlay{std::move(layers), join_path(bundle, "upper"), join_path(bundle, "work")};
    std::vector<std::string> earlier{overlay.upper, overlay.work};
    for (const std::string& layer : overlay.layers) {
        if (is_at_or_below(bundle, layer)) fail("the bundle may not be inside the layer {}", layer);
        for (const std::string& other : earlier) {
            if (other == layer) fail("{} is used twice", layer);
            if (is_at_or_below(layer, other) || is_at_or_below(other, layer)) {
                fail("of {} and {}, one is inside the other", other, layer);
            }
        }
        earlier.push_back(layer);
    }
    return overlay;
}

// One name for each, so that no container can redirect one volume from within another.
std::string own_volume_path(std::string_view destination) {
    std::string name;
    for (const char letter : destination.substr(1)) {
        if (letter == '+' || letter == '%') {
            name += fmt::format("%{:02x}", static_cast<int>(letter));
        } else {
            name += letter == '/' ? '+' : letter;
        }
    }
    return join_path(volumes_name, name);
}

void make_bundle(const std::string& bundle, const Recipe& recipe, const Image& image,
                 bool may_replace) {
    const std::string path = join_path(bundle, config_name);
    if (!may_replace && Dir::current().try_stat(path)) {
        fail("{} exists: remove it first, or give --force", path);
    }
    const std::string config = write_config(recipe);
    parse_config(config, config_name, bundle);
    refuse_unfit_volumes(bundle, recipe, image);

    Dir::current().make_dirs(bundle, 0777);
    const Dir folder = Dir::current().open_dir(bundle);
    if (recipe.overlay) make_upper_layer(folder, recipe, image);
    for (const Volume& volume : recipe.volumes) {
        if (!is_own(volume)) continue;
        in_context("the volume for " + volume.destination,
                   [&] { seed(folder, volume, recipe, image); });
    }
    if (may_replace) {
        folder.replace(config_name, config, 0666);
    } else {
        folder.create(config_name, config, 0666);
    }
}

}  // namespace sampan::spec
