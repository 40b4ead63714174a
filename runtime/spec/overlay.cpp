#include "runtime/spec/overlay.hpp"

#include <algorithm>

#include "arch/linux/text.hpp"

namespace sampan::spec {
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

// Splits at each separator that has no backslash before it.
std::vector<std::string_view> split_unescaped(std::string_view text, char separator) {
    std::vector<std::string_view> pieces;
    std::size_t start = 0;
    for (std::size_t at = 0; at <= text.size(); ++at) {
        if (at + 1 < text.size() && text[at] == '\\') {
            ++at;
        } else if (at == text.size() || text[at] == separator) {
            if (at > start) pieces.push_back(text.substr(start, at - start));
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

std::optional<Overlay> overlay_in(const ns::Mount& mount) {
    if (mount.type != "overlay" || mount.is_bind()) return std::nullopt;
    Overlay overlay;
    for (const std::string_view option : split_unescaped(mount.data, ',')) {
        const std::string_view value = option.substr(option.find('=') + 1);
        if (option.starts_with("upperdir=")) overlay.upper = unescaped(value);
        if (option.starts_with("workdir=")) overlay.work = unescaped(value);
        if (!option.starts_with("lowerdir=")) continue;
        for (const std::string_view layer : split_unescaped(value, ':')) {
            overlay.layers.push_back(unescaped(layer));
        }
    }
    std::ranges::reverse(overlay.layers);
    return overlay;
}

}  // namespace sampan::spec
