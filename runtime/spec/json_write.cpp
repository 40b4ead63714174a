#include <algorithm>

#include "runtime/spec/json.hpp"

namespace sampan::json {
namespace {

struct Character {
    char32_t code;
    std::size_t size;
};

// The first character of `text`. Nothing if its bytes are not UTF-8.
std::optional<Character> decode(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80) return Character{lead, 1};
    const std::size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || text.size() < size) return std::nullopt;
    char32_t code = lead & (0x7fU >> size);
    for (const char byte : text.substr(1, size - 1)) {
        if ((byte & 0xc0) != 0x80) return std::nullopt;
        code = code << 6 | (static_cast<unsigned char>(byte) & 0x3fU);
    }
    const bool is_overlong = (size == 3 && code < 0x800) || (size == 4 && code < 0x10000);
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    if (is_overlong || is_surrogate || code > 0x10ffff) return std::nullopt;
    return Character{code, size};
}

// Beyond what JSON demands: all that a terminal obeys, or that some readers take for a line's end.
bool is_control(char32_t code) {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x2028 || code == 0x2029;
}

void append_quoted(std::string& out, std::string_view text) {
    constexpr std::string_view special = "\"\\\n\r\t";
    constexpr std::string_view letters = "\"\\nrt";
    out += '"';
    while (!text.empty()) {
        const auto character = decode(text);
        if (!character) {
            out += "\\ufffd";
        } else if (const std::size_t at = special.find(text[0]); at != std::string_view::npos) {
            out += {'\\', letters[at]};
        } else if (is_control(character->code)) {
            out += fmt::format("\\u{:04x}", static_cast<unsigned>(character->code));
        } else {
            out += text.substr(0, character->size);
        }
        text.remove_prefix(character ? character->size : 1);
    }
    out += '"';
}

}  // namespace

std::string quote(std::string_view text) {
    std::string out;
    append_quoted(out, text);
    return out;
}

std::string excerpt(std::string_view text) {
    std::size_t size = 100;
    if (text.size() <= size) return quote(text);
    while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
    return quote(text.substr(0, size)) + "...";
}

bool is_utf8(std::string_view text) {
    while (!text.empty()) {
        const auto character = decode(text);
        if (!character) return false;
        text.remove_prefix(character->size);
    }
    return true;
}

Data::Data(std::string_view text) : text_(quote(text)) {}

Data Data::verbatim(std::string text) {
    Data data;
    data.text_ = std::move(text);
    return data;
}

Data& Data::add(std::string_view key, Data value) {
    kind_ = Kind::object;
    if (value.kind_ == Kind::omitted) return *this;
    keys_.emplace_back(key);
    children_.push_back(std::move(value));
    return *this;
}

Data& Data::push(Data value) {
    kind_ = Kind::array;
    if (value.kind_ != Kind::omitted) children_.push_back(std::move(value));
    return *this;
}

Data& Data::operator[](std::string_view key) {
    const auto position = static_cast<std::size_t>(std::ranges::find(keys_, key) - keys_.begin());
    if (position == keys_.size()) add(key, Data());
    return children_[position];
}

std::string Data::compact() const { return indented(""); }

std::string Data::indented(std::string_view indent) const {
    std::string out;
    write(out, indent, 0);
    return out;
}

void Data::write(std::string& out, std::string_view indent, unsigned depth) const {
    const bool is_object = kind_ == Kind::object;
    if (!is_object && kind_ != Kind::array) {
        out += text_;
        return;
    }
    const auto start_line = [&](unsigned level) {
        if (indent.empty() || children_.empty()) return;
        out += '\n';
        while (level-- > 0) out += indent;
    };
    out += is_object ? '{' : '[';
    for (std::size_t position = 0; position < children_.size(); ++position) {
        if (position > 0) out += ',';
        start_line(depth + 1);
        if (is_object) {
            append_quoted(out, keys_[position]);
            out += indent.empty() ? ":" : ": ";
        }
        children_[position].write(out, indent, depth + 1);
    }
    start_line(depth);
    out += is_object ? '}' : ']';
}

Data object(std::initializer_list<std::pair<std::string_view, Data>> members) {
    Data result(Data::Kind::object);
    for (const auto& [key, value] : members) result.add(key, value);
    return result;
}

Data array(std::initializer_list<Data> elements) {
    Data result(Data::Kind::array);
    for (const Data& element : elements) result.push(element);
    return result;
}

}  // namespace sampan::json
