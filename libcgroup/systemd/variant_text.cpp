// parse_variant_text of message.hpp.
#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/systemd/message.hpp"

namespace sampan::cgroup::systemd {
namespace {

constexpr int max_depth = 8;

constexpr std::array<std::pair<std::string_view, std::string_view>, 10> keywords{{{"boolean", "b"},
                                                                                  {"byte", "y"},
                                                                                  {"int16", "n"},
                                                                                  {"uint16", "q"},
                                                                                  {"int32", "i"},
                                                                                  {"uint32", "u"},
                                                                                  {"int64", "x"},
                                                                                  {"uint64", "t"},
                                                                                  {"double", "d"},
                                                                                  {"string", "s"}}};

// By hand, since the library's parser of fractions would add 100 kB to the binary.
std::optional<std::uint64_t> parse_fraction(std::string_view word) {
    std::string digits(word);
    double divisor = 1;
    if (const std::size_t point = word.find('.'); point != std::string_view::npos) {
        digits.erase(point, 1);
        for (std::size_t place = point; place < digits.size(); ++place) divisor *= 10;
    }
    const auto whole = parse_number<std::int64_t>(digits);
    if (!whole) return std::nullopt;
    return std::bit_cast<std::uint64_t>(static_cast<double>(*whole) / divisor);
}

std::optional<std::uint64_t> parse_integer(std::string_view word, char type) {
    const bool is_signed = type == 'n' || type == 'i' || type == 'x';
    const bool is_negative = is_signed && word.starts_with('-');
    if (is_negative) word.remove_prefix(1);
    const auto size = word.starts_with("0x") ? parse_number<std::uint64_t>(word.substr(2), 16)
                                             : parse_number<std::uint64_t>(word);
    const std::uint64_t largest =
        UINT64_MAX >> (64 - 8 * size_of_number(type) + (is_signed ? 1 : 0));
    if (!size || *size > largest + (is_negative ? 1 : 0)) return std::nullopt;
    return is_negative ? -*size : *size;
}

// An empty array has no item to vouch for its type: a plain one, or arrays or one tuple of those.
bool is_item_type(std::string_view type) {
    for (int depth = 0; depth < max_depth && type.starts_with('a'); ++depth) type.remove_prefix(1);
    const bool is_tuple = type.size() > 2 && type.starts_with('(') && type.ends_with(')');
    if (is_tuple) type = type.substr(1, type.size() - 2);
    return (is_tuple || type.size() == 1) &&
           type.find_first_not_of("bynqiuxtds") == std::string_view::npos;
}

class Parser {
public:
    explicit Parser(std::string_view text) : rest_(text) {}

    // `type` is what an annotation or an earlier item calls for, or empty.
    Value value(std::string_view type, int depth) {
        if (++depth > max_depth) fail("it is nested too deeply");
        Value result = any_value(type, depth);
        if (!type.empty() && result.type != type) fail("expected a value of type {}", type);
        return result;
    }

    bool is_at_end() const { return trim(rest_).empty(); }

private:
    Value any_value(std::string_view type, int depth) {
        if (accept('@')) return value(word(" "), depth);
        if (accept('[')) return array(type.starts_with('a') ? type.substr(1) : "", depth);
        if (accept('(')) return tuple(depth);
        if (accept('\'')) return string('\'');
        if (accept('"')) return string('"');
        const std::string_view text = word(" ,])");
        for (const auto& [keyword, named_type] : keywords) {
            if (text == keyword) return value(named_type, depth);
        }
        if (text == "true" || text == "false") return Value::boolean(text == "true");
        if (type.empty()) type = text.find('.') == std::string_view::npos ? "i" : "d";
        const bool is_number =
            type.size() == 1 && size_of_number(type[0]) != 0 && type != "b" && type != "h";
        const auto number = !is_number    ? std::nullopt
                            : type == "d" ? parse_fraction(text)
                                          : parse_integer(text, type[0]);
        if (!number) fail("\"{}\" is not a value of type {}; a string needs quotes", text, type);
        return {.type = std::string(type), .number = *number};
    }

    Value array(std::string_view given_type, int depth) {
        std::string type(given_type);
        std::vector<Value> items;
        while (!accept(']')) {
            if (!items.empty() && !accept(',')) fail("expected \",\" or \"]\"");
            type = items.emplace_back(value(type, depth)).type;
        }
        if (items.empty() && !is_item_type(type)) {
            fail("an empty array needs its type, as in @as []");
        }
        return Value::array(type, std::move(items));
    }

    Value tuple(int depth) {
        std::vector<Value> items;
        do {
            items.push_back(value("", depth));
        } while (accept(',') && !trim(rest_).starts_with(')'));
        if (!accept(')')) fail("expected \",\" or \")\"");
        return Value::tuple(std::move(items));
    }

    Value string(char quote) {
        std::string text;
        for (char letter = next(); letter != quote; letter = next()) {
            if (letter == '\\') {
                constexpr std::string_view names = "nt\\'\"", meanings = "\n\t\\'\"";
                const std::size_t index = names.find(next());
                if (index == std::string_view::npos) fail("a string has an unknown escape");
                letter = meanings[index];
            }
            text += letter;
        }
        return Value::string(text);
    }

    char next() {
        if (rest_.empty() || rest_[0] == '\0') fail("a string has no end");
        return std::exchange(rest_, rest_.substr(1))[0];
    }

    bool accept(char wanted) {
        rest_ = trim(rest_);
        if (!rest_.starts_with(wanted)) return false;
        rest_.remove_prefix(1);
        return true;
    }

    std::string_view word(std::string_view enders) {
        const std::size_t size = std::min(rest_.find_first_of(enders), rest_.size());
        return std::exchange(rest_, rest_.substr(size)).substr(0, size);
    }

    std::string_view rest_;
};

}  // namespace

Value parse_variant_text(std::string_view text) {
    Parser parser(text);
    Value value = parser.value("", 0);
    if (!parser.is_at_end()) fail("there is text after the value");
    if (value.type.size() > 255) fail("its type is longer than D-Bus allows");
    return value;
}

}  // namespace sampan::cgroup::systemd
