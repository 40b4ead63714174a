// D-Bus values and messages, and their form on the wire.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::cgroup::systemd {

struct Value {
    std::string type;  // one complete D-Bus signature: "t", "as", "(sv)"
    std::uint64_t number = 0;
    std::string text;
    std::vector<Value> items;  // of an array or a struct, or the one inside a variant

    static Value boolean(bool truth) { return {.type = "b", .number = truth ? 1U : 0U}; }
    static Value uint64(std::uint64_t number) { return {.type = "t", .number = number}; }
    static Value string(std::string_view text) { return {.type = "s", .text = std::string(text)}; }
    static Value variant(Value inner);
    static Value array(std::string_view item_type, std::vector<Value> items);
    static Value tuple(std::vector<Value> items);

    bool operator==(const Value&) const = default;
};

// The size in bytes of a number's type, or 0 for any other type.
std::size_t size_of_number(char type);

struct Message {
    enum class Kind : std::uint8_t { call = 1, reply = 2, error = 3, signal = 4 };

    Kind kind = Kind::call;
    std::uint32_t serial = 0;
    std::uint32_t reply_serial = 0;
    std::string path, interface, member, error_name, destination, sender;
    std::vector<Value> body;

    // Empty if the body has no such string.
    std::string_view text(std::size_t index) const;
};

std::string encode(const Message& message);

// Takes the first message out of `bytes`. Nothing if it has not all arrived.
std::optional<Message> take_message(std::string& bytes);

// GVariant's text form, as far as unit properties need it: true, 5, uint64 5, 1.5, 'text',
// ['a', 'b'], ('a', 1) and @as [].
Value parse_variant_text(std::string_view text);

}  // namespace sampan::cgroup::systemd
