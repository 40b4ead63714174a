#include "runtime/spec/volumes.hpp"

#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

#include "arch/linux/environment.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/mount_rules.hpp"
#include "runtime/spec/upper_layer.hpp"

namespace sampan::spec {
namespace {

std::string source_of(const Volume& volume, const std::string& bundle) {
    return volume.source.starts_with('/') ? volume.source : join_path(bundle, volume.source);
}

// Mounts the volumes on the image in thought, and tells of each whether a later one hides it.
std::vector<bool> find_hidden(const std::vector<Volume>& volumes, const std::string& bundle,
                              Image image) {
    std::vector<std::string> places;
    std::map<std::string, std::size_t> in_sight;
    for (const Volume& volume : volumes) {
        const std::string& place = places.emplace_back(image.find(volume.destination).path);
        // One that is yet to be made will be a copy of what is there.
        const std::string source = source_of(volume, bundle);
        if (Dir::current().open_or_errno(source, O_PATH)) image.cover(place, {source});
        ns::erase_below(in_sight, place);
        in_sight[place] = places.size() - 1;
    }
    std::vector<bool> hidden;
    for (std::size_t index = 0; index < volumes.size(); ++index) {
        const auto seen = in_sight.find(image.find(volumes[index].destination).path);
        hidden.push_back(seen == in_sight.end() || seen->second != index);
    }
    return hidden;
}

// A draft has its own inode number in its name, which proves that it is one.
std::string draft_name(const struct stat& status) { return fmt::format("%new-{}", status.st_ino); }

// Only for a draft, which no container has seen. No link is followed.
void remove_tree(const Dir& parent, const std::string& name) {
    const Fd found = parent.open(name, O_PATH | O_NOFOLLOW);
    if (!S_ISDIR(found.status().st_mode)) return void(parent.try_remove(name));
    const Dir directory = parent.open_dir(name);
    ::fchmod(directory.fd(), 0700);
    for (const Dir::Entry& entry : directory.list()) remove_tree(directory, entry.name);
    parent.try_remove_dir(name);
}

// With the lock held, any draft is that of a process that was killed.
void remove_drafts(const Dir& volumes) {
    for (const Dir::Entry& entry : volumes.list()) {
        if (!entry.name.starts_with('%')) continue;
        if (entry.name == draft_name(volumes.open(entry.name, O_PATH | O_NOFOLLOW).status())) {
            remove_tree(volumes, entry.name);
        }
    }
}

std::string make_draft(const Dir& volumes) {
    std::string first = fmt::format("%new.{}", ::getpid());
    while (!volumes.make_dir(first, 0700)) first += '+';
    const Fd draft = volumes.open(first, O_RDONLY | O_DIRECTORY);
    // What the bundle's directories pass on is no part of the image.
    for (const char* acl : {"system.posix_acl_default", "system.posix_acl_access"}) {
        ::fremovexattr(draft.get(), acl);
    }
    std::string name = draft_name(draft.status());
    volumes.rename(first, name);
    return name;
}

}  // namespace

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

void order_volumes(std::vector<Volume>& volumes, const std::string& bundle, const Image& image) {
    std::ranges::stable_sort(volumes, {}, &Volume::destination);
    // Each round mends one level of nesting. Two volumes in one place can never be mended.
    constexpr unsigned most_rounds = 16;
    for (unsigned round = 0;; ++round) {
        const std::vector<bool> hidden = find_hidden(volumes, bundle, image);
        std::vector<Volume> seen, late;
        for (std::size_t index = 0; index < volumes.size(); ++index) {
            (hidden[index] ? late : seen).push_back(volumes[index]);
        }
        if (late.empty()) return;
        if (round == most_rounds) {
            return warn("the volume for {} is hidden: the image's links lead another to its place",
                        late.front().destination);
        }
        volumes = std::move(seen);
        volumes.insert(volumes.end(), late.begin(), late.end());
    }
}

void make_whole(const Dir& bundle, const std::string& path,
                const std::function<void(const Fd&)>& fill) {
    if (bundle.try_stat(path)) return;
    const UmaskGuard mask(0);
    // A container can leave a setuid program here, which no other user of the host may reach.
    bundle.make_dir(volumes_name, 0700);
    const Fd held = bundle.open(volumes_name, O_RDONLY | O_DIRECTORY);
    lock(held, Deadline::never(), bundle.path_of(volumes_name));
    if (bundle.try_stat(path)) return;

    const Dir volumes = bundle.open_dir(volumes_name);
    remove_drafts(volumes);
    const std::string draft = make_draft(volumes);
    try {
        fill(volumes.open(draft, O_RDONLY | O_DIRECTORY));
        bundle.rename(join_path(volumes_name, draft), path);
    } catch (const Error&) {
        remove_tree(volumes, draft);
        throw;
    }
}

void seed_volumes(const Dir& bundle, const Recipe& recipe, Image image) {
    for (const Volume& volume : recipe.volumes) {
        if (!volume.is_own) continue;
        in_context("the volume for " + volume.destination, [&] {
            const Image::File original = image.find(volume.destination);
            make_whole(bundle, volume.source, [&](const Fd& draft) {
                if (original.top) return image.copy_tree(original, draft);
                if (!recipe.is_rootless() && ::geteuid() == 0) {
                    check(::fchown(draft.get(), recipe.uid, recipe.gid), "chown it");
                }
                check(::fchmod(draft.get(), 0755), "chmod it");
            });
            image.cover(original.path, {bundle.path_of(volume.source)});
        });
    }
}

}  // namespace sampan::spec
