// Text to a Document. The only file that includes nlohmann-json, whose own tree is never built.
#define JSON_NO_IO
#include <algorithm>
#include <nlohmann/json.hpp>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "runtime/spec/json.hpp"

namespace sampan::json {
namespace {

constexpr std::string_view utf8_mark = "\xef\xbb\xbf";
constexpr auto npos = std::string_view::npos;

// Columns count characters, as editors do.
std::string line_and_column(std::string_view text, std::size_t offset) {
    const std::string_view before = text.substr(0, offset);
    const std::string_view line = before.substr(before.rfind('\n') + 1);
    const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
    return fmt::format("line {}, column {}", std::ranges::count(before, '\n') + 1,
                       std::ranges::count_if(line, starts_character) + 1);
}

// The library's message reads "[id] ... parsing object - CAUSE; last read: 'TEXT'; expected WHAT".
// TEXT is left out: it can be long, and hold any bytes.
std::string cause_in(std::string_view message) {
    const std::size_t start = message.find(" - ");
    if (start == npos) return "the number is too large";
    message.remove_prefix(start + 3);
    const std::string_view cause = message.substr(0, message.find("; last read"));
    if (cause.find("UTF-8") != npos) return "a string is not valid UTF-8";
    if (cause.find("U+000A") != npos) return "a string is not closed before the end of the line";
    if (cause != "invalid literal") return std::string(cause);
    return "expected a value or punctuation: strings and keys go in double quotes";
}

// Where a number such as 0644 starts, if its last digit is at `end`.
std::optional<std::size_t> leading_zero_before(std::string_view text, std::size_t end) {
    const std::size_t start = text.find_last_not_of("0123456789", end) + 1;
    if (start < end && text[start] == '0') return start;
    return std::nullopt;
}

void check_encoding(std::string_view text, std::string_view origin) {
    if (trim(text).empty()) fail("{}: is empty", origin);
    // The library would take a NUL for the end of the text.
    const std::size_t nul = text.find('\0');
    const bool has_wide_mark = text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
    if (has_wide_mark || (nul < 2 && trim(text).find_first_not_of('\0') != npos)) {
        fail("{}: is UTF-16 or UTF-32: save it as UTF-8", origin);
    }
    if (nul != npos) fail("{}: {}: a NUL byte", origin, line_and_column(text, nul));
}

}  // namespace

// Receives the library's SAX events.
class Document::Builder {
public:
    using Type = Value::Type;

    Builder(Document& document, std::string_view text) : document_(document), text_(text) {}

    bool null() { return add(Type::null); }
    bool boolean(bool value) { return add(Type::boolean, value ? 1 : 0); }
    bool number_unsigned(std::uint64_t value) { return add(Type::natural, value); }
    bool number_integer(std::int64_t value) {
        return add(value < 0 ? Type::negative : Type::natural, static_cast<std::uint64_t>(value));
    }
    bool number_float(double, const std::string& text) {
        add(Type::other_number);
        nodes().back().text = store(text);
        return true;
    }
    bool string(const std::string& text) {
        add(Type::string);
        nodes().back().text = store(text);
        if (text.find('\0') != npos) reject(last(), "the string holds a NUL");
        return true;
    }
    bool binary(const nlohmann::json::binary_t&) { return false; }
    bool key(const std::string& text) {
        key_ = store(text);
        if (text.find('\0') != npos) reject(open_, "the key " + excerpt(text) + " holds a NUL");
        return true;
    }
    bool start_array(std::size_t) { return enter(Type::array); }
    bool start_object(std::size_t) { return enter(Type::object); }
    bool end_array() { return leave(); }
    bool end_object() {
        check_keys();
        return leave();
    }

    // `position` is how many bytes had been read, the offending one too.
    bool parse_error(std::size_t position, const std::string&, const std::exception& error) {
        std::size_t offset = std::min(position - 1, text_.size());
        const char found = offset < text_.size() ? text_[offset] : '\0';
        const std::size_t previous = text_.substr(0, offset).find_last_not_of(" \t\r\n");
        std::string cause = cause_in(error.what());
        const bool is_in_string = cause.find("string:") != npos || cause.starts_with("a string");
        if (!is_in_string && (found == '/' || found == '#')) {
            cause = "JSON allows no comments";
        } else if (depth_ == 0 && !nodes().empty()) {
            cause = "text after the end of the JSON value";
        } else if (found == '\0') {
            cause = "the text ends too soon";
        } else if ((found == '}' || found == ']') && previous != npos && text_[previous] == ',') {
            cause = "JSON allows no trailing comma";
            offset = previous;
        } else if (const auto zero = leading_zero_before(text_, offset); zero && !is_in_string) {
            cause = "JSON allows no leading zero, and has no octal numbers";
            offset = *zero;
        }
        fail("{}: {}: {}", document_.origin_, line_and_column(text_, offset), cause);
    }

private:
    std::vector<Node>& nodes() { return document_.nodes_; }
    std::uint32_t last() { return static_cast<std::uint32_t>(nodes().size() - 1); }

    void reject(std::uint32_t index, const std::string& cause) {
        Value(&document_, index).reject("{}", cause);
    }

    Span store(const std::string& text) {
        const auto offset = static_cast<std::uint32_t>(document_.strings_.size());
        document_.strings_ += text;
        return {offset, static_cast<std::uint32_t>(text.size())};
    }

    bool add(Type type, std::uint64_t number = 0) {
        if (nodes().size() == document_.scale_ * max_values) {
            fail("{}: holds more than the limit of {} values", document_.origin_, max_values);
        }
        if (depth_ > 0) {
            Node& parent = nodes()[open_];
            if (parent.type == Type::array) key_ = {static_cast<std::uint32_t>(parent.number), 0};
            ++parent.number;
        }
        const auto next = static_cast<std::uint32_t>(nodes().size() + 1);
        nodes().push_back({type, false, false, open_, next, key_, {number}});
        return true;
    }

    bool enter(Type type) {
        if (depth_ == max_depth) {
            fail("{}: is nested deeper than the limit of {} levels", document_.origin_, max_depth);
        }
        add(type);
        open_ = last();
        ++depth_;
        return true;
    }

    bool leave() {
        nodes()[open_].next = last() + 1;
        open_ = nodes()[open_].parent;
        --depth_;
        return true;
    }

    // By sorting, since keys can be chosen to make a hash table slow.
    void check_keys() {
        keys_.clear();
        for (std::uint32_t index = open_ + 1; index <= last(); index = nodes()[index].next) {
            keys_.emplace_back(document_.view(nodes()[index].key), index);
        }
        std::ranges::sort(keys_);
        for (std::size_t at = 1; at < keys_.size(); ++at) {
            if (keys_[at].first == keys_[at - 1].first) reject(keys_[at].second, "duplicate key");
        }
    }

    Document& document_;
    std::string_view text_;
    std::uint32_t open_ = 0;  // the innermost array or object that has not ended
    std::size_t depth_ = 0;
    Span key_;
    std::vector<std::pair<std::string_view, std::uint32_t>> keys_;
};

Document::Document(std::string_view text, std::string_view origin, Audit* audit, std::size_t scale)
    : origin_(origin), audit_(audit), scale_(scale) {
    if (text.starts_with(utf8_mark)) text.remove_prefix(utf8_mark.size());
    if (text.size() > scale * max_size) {
        fail("{} is larger than the limit of {} bytes", origin, scale * max_size);
    }
    check_encoding(text, origin);
    // Reserved pages cost nothing until they are touched, while growing would copy.
    strings_.reserve(text.size());
    nodes_.reserve(std::min(text.size() / 8 + 1, max_values));
    Builder builder(*this, text);
    nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &builder);
}

}  // namespace sampan::json
