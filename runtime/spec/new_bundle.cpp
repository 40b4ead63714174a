#include "runtime/spec/new_bundle.hpp"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "arch/linux/dir.hpp"
#include "arch/linux/environment.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "runtime/spec/parse.hpp"
#include "runtime/spec/upper_layer.hpp"
#include "runtime/spec/volumes.hpp"
#include "runtime/spec/whiteouts.hpp"

namespace sampan::spec {
namespace {

constexpr const char* config_name = "config.json";

void make_upper_layer(const Dir& bundle, const Recipe& recipe) {
    const ns::Overlay& overlay = *recipe.overlay;
    const UmaskGuard mask(0);
    bundle.make_dir(overlay.work, 0700);
    const std::string mark = join_path(overlay.work, mark_file);
    const std::string name = relative_to(bundle.path(), overlay.upper) + '\n';
    if (bundle.try_read(mark) != name) {
        const Fd file = bundle.open(mark, O_WRONLY | O_CREAT | O_NOFOLLOW, 0600);
        write_all(file.get(), name, mark);
        check(::ftruncate(file.get(), std::ssize(name)), "write {}", mark);
    }
    // Overlay shows the upper directory's owner and mode as those of "/".
    const struct stat top = bundle.open(overlay.layers.back(), O_PATH).status();
    if (bundle.make_dir(overlay.upper, 0700)) {
        const Fd upper = bundle.open(overlay.upper, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
        if (::geteuid() == 0) {
            check(::fchown(upper.get(), top.st_uid, top.st_gid), "chown {}", overlay.upper);
        }
        check(::fchmod(upper.get(), (top.st_mode & 07777) | S_IRWXU), "chmod {}", overlay.upper);
    }
    bundle.make_dir(recipe.root, 0755);
}

// Its name follows from what it hides, so a layer that a container may be using never changes.
void add_whiteout_layer(const Dir& bundle, ns::Overlay& overlay,
                        const std::set<std::string>& deleted) {
    std::string contents;
    for (const std::string& layer : overlay.layers) contents += layer + '\0';
    for (const std::string& path : deleted) contents += path + '\0';
    const std::string path =
        fmt::format("{}/%whiteouts-{:x}", volumes_name, std::hash<std::string>()(contents));
    make_whole(bundle, path,
               [&](const Fd& draft) { make_whiteouts(Image(overlay.layers), deleted, draft); });
    overlay.layers.push_back(bundle.path_of(path));
}

std::string config_for(const std::string& bundle, Recipe recipe) {
    for (Volume& volume : recipe.volumes) volume.source = relative_to(bundle, volume.source);
    if (recipe.overlay) {
        for (std::string& layer : recipe.overlay->layers) layer = relative_to(bundle, layer);
        recipe.overlay->upper = relative_to(bundle, recipe.overlay->upper);
        recipe.overlay->work = relative_to(bundle, recipe.overlay->work);
    }
    return write_config(recipe);
}

void refuse_unfit_volumes(const std::string& bundle, const Recipe& recipe, const Image& image) {
    for (const Volume& volume : recipe.volumes) {
        if (!volume.is_own) continue;
        if (volume.source.size() > NAME_MAX) fail("the name of {} is too long", volume.source);
        const Image::File original = image.find(volume.destination);
        if (original.obstacle == ENOTDIR || (original.top && !S_ISDIR(original.mode))) {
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

std::string relative_to(const std::string& bundle, const std::string& path) {
    const bool is_inside = path != bundle && path.starts_with('/') && is_at_or_below(path, bundle);
    return is_inside ? path.substr(path.find_first_not_of('/', bundle.size())) : path;
}

ns::Overlay overlay_for(const std::string& bundle, std::vector<std::string> layers) {
    if (layers.size() > ns::max_layers) fail("Linux allows at most {} layers", ns::max_layers);
    ns::Overlay overlay = choose_upper_layer(bundle);
    overlay.layers = std::move(layers);
    const std::string usual = join_path(bundle, "upper");
    if (overlay.upper != usual && !Dir::current().try_stat(overlay.upper)) {
        warn("sampan did not make {}, so the container's changes go to {}", usual, overlay.upper);
    }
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

Image image_for(const std::string& bundle, const Recipe& recipe) {
    std::vector<std::string> layers;
    std::string top = recipe.root.starts_with('/') ? recipe.root : join_path(bundle, recipe.root);
    if (recipe.overlay) {
        std::tie(layers, top) = std::tie(recipe.overlay->layers, recipe.overlay->upper);
    }
    if (Dir::current().open_or_errno(top, O_PATH | O_DIRECTORY)) layers.push_back(top);
    return Image(layers);
}

void make_bundle(const std::string& bundle, Recipe recipe, bool may_replace) {
    const std::string path = join_path(bundle, config_name);
    if (!may_replace && Dir::current().try_stat(path)) {
        fail("{} exists: remove it first, or give --force", path);
    }
    parse_config(config_for(bundle, recipe), config_name, bundle);
    refuse_unfit_volumes(bundle, recipe, image_for(bundle, recipe));
    std::set<std::string> deleted;
    if (recipe.overlay) deleted = find_deleted_files(Image(recipe.overlay->layers));
    if (!deleted.empty() && recipe.overlay->layers.size() == ns::max_layers) {
        fail("the layers' .wh. files need a layer more than the {} that Linux allows",
             ns::max_layers);
    }

    Dir::current().make_dirs(bundle, 0777);
    const Dir folder = Dir::current().open_dir(bundle);
    if (recipe.overlay) make_upper_layer(folder, recipe);
    if (!deleted.empty()) add_whiteout_layer(folder, *recipe.overlay, deleted);
    const Image image = image_for(bundle, recipe);
    order_volumes(recipe.volumes, bundle, image);
    seed_volumes(folder, recipe, image);
    const std::string config = config_for(bundle, recipe);
    if (may_replace) {
        folder.replace(config_name, config, 0666);
    } else {
        folder.create(config_name, config, 0666);
    }
}

}  // namespace sampan::spec
