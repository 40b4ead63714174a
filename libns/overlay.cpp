#include "libns/overlay.hpp"

#include <algorithm>

#include "arch/linux/text.hpp"

namespace sampan::ns {
namespace {

std::string escaped(std::string_view path) {
    std::string result;
    for (const char letter : path) {
        if (letter == ':' || letter == ',' || letter == '\\') result += '\\';
        result += letter;
    }
    return result;
}

std::string unescaped(std::string_view text) {
    std::string result;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text[at] == '\\' && at + 1 < text.size()) ++at;
        result += text[at];
    }
    return result;
}

// Splits at each separator that has no backslash before it. Empty pieces count.
std::vector<std::string_view> split_unescaped(std::string_view text, char separator) {
    std::vector<std::string_view> pieces;
    std::size_t start = 0;
    for (std::size_t at = 0; at <= text.size(); ++at) {
        if (at + 1 < text.size() && text[at] == '\\') {
            ++at;
        } else if (at == text.size() || text[at] == separator) {
            pieces.push_back(text.substr(start, at - start));
            start = at + 1;
        }
    }
    return pieces;
}

}  // namespace

std::vector<std::string> options_of(const Overlay& overlay) {
    std::vector<std::string> top_first;
    for (const std::string& layer : overlay.layers) top_first.push_back(escaped(layer));
    std::ranges::reverse(top_first);
    return {"lowerdir=" + join(top_first, ":"), "upperdir=" + escaped(overlay.upper),
            "workdir=" + escaped(overlay.work)};
}

std::optional<Overlay> overlay_in(const Mount& mount) {
    if (mount.type != "overlay" || mount.is_bind() || mount.is_remount()) return std::nullopt;
    Overlay overlay;
    change_overlay_paths(mount.data, [&](std::string_view key, const std::string& path) {
        if (key == "lowerdir") overlay.layers.push_back(path);
        if (key == "upperdir") overlay.upper = path;
        if (key == "workdir") overlay.work = path;
        return path;
    });
    std::ranges::reverse(overlay.layers);
    return overlay;
}

std::string change_overlay_paths(std::string_view options, const PathChange& change) {
    std::vector<std::string> changed;
    for (const std::string_view option : split_unescaped(options, ',')) {
        const std::string_view key = option.substr(0, option.find('='));
        if (key == option || (key != "lowerdir" && key != "upperdir" && key != "workdir")) {
            changed.emplace_back(option);
            continue;
        }
        const std::string_view value = option.substr(key.size() + 1);
        std::vector<std::string> paths;
        for (const auto path : split_unescaped(value, key == "lowerdir" ? ':' : '\0')) {
            // Two colons come before a layer that holds only data.
            paths.push_back(path.empty() ? "" : escaped(change(key, unescaped(path))));
        }
        changed.push_back(std::string(key) + '=' + join(paths, ":"));
    }
    return join(changed, ",");
}

}  // namespace sampan::ns
