#include "libcgroup/systemd/message.hpp"

#include <array>
#include <utility>

#include "arch/linux/error.hpp"

namespace sampan::cgroup::systemd {
namespace {

constexpr std::size_t max_message_size = 1 << 20;
constexpr int max_depth = 32;
constexpr std::uint8_t reply_serial_field = 5, signature_field = 8;

struct TextField {
    std::uint8_t code;
    const char* type;
    std::string Message::*text;
};
constexpr std::array<TextField, 6> text_fields{{{1, "o", &Message::path},
                                                {2, "s", &Message::interface},
                                                {3, "s", &Message::member},
                                                {4, "s", &Message::error_name},
                                                {6, "s", &Message::destination},
                                                {7, "s", &Message::sender}}};

[[noreturn]] void malformed() { fail("a malformed D-Bus message"); }

std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

std::size_t alignment_of(char type) {
    if (type == '(' || type == '{') return 8;
    if (type == 'g' || type == 'v') return 1;
    return size_of_number(type) != 0 ? size_of_number(type) : 4;
}

// Takes one complete type from the front of a signature.
std::string_view take_type(std::string_view& signature) {
    int open = 0;
    for (std::size_t index = 0; index < signature.size(); ++index) {
        const char letter = signature[index];
        if (letter == '(' || letter == '{') ++open;
        if (letter == ')' || letter == '}') --open;
        if (open < 0) break;
        if (open > 0 || letter == 'a') continue;
        const std::string_view type = signature.substr(0, index + 1);
        signature.remove_prefix(type.size());
        return type;
    }
    malformed();
}

std::string signature_of(const std::vector<Value>& values) {
    std::string signature;
    for (const Value& value : values) signature += value.type;
    return signature;
}

// Writes little-endian on any CPU: the receiver converts.
class Writer {
public:
    void align(std::size_t unit) { bytes.resize(round_up(bytes.size(), unit)); }

    void number(std::uint64_t value, std::size_t size) {
        align(size);
        bytes.resize(bytes.size() + size);
        patch(bytes.size() - size, value, size);
    }

    void patch(std::size_t offset, std::uint64_t value, std::size_t size) {
        for (std::size_t index = 0; index < size; ++index) {
            bytes[offset + index] = static_cast<char>(value >> (8 * index));
        }
    }

    void text(std::string_view value, std::size_t size_of_length) {
        if (value.size() >> (8 * size_of_length) != 0) fail("a value is too long for D-Bus");
        number(value.size(), size_of_length);
        bytes.append(value).push_back('\0');
    }

    void write(const Value& value) {
        const char type = value.type.at(0);
        if (size_of_number(type) != 0) return number(value.number, size_of_number(type));
        if (type == 's' || type == 'o' || type == 'g') return text(value.text, alignment_of(type));
        if (type == 'v') text(value.items.at(0).type, 1);
        if (type == 'a') number(0, 4);
        const std::size_t after_length = bytes.size();
        align(alignment_of(value.type[type == 'a' ? 1 : 0]));
        const std::size_t start = bytes.size();
        for (const Value& item : value.items) write(item);
        if (type == 'a') patch(after_length - 4, bytes.size() - start, 4);
    }

    std::string bytes;
};

class Reader {
public:
    Reader(std::string_view bytes, std::size_t offset) : bytes_(bytes), offset_(offset) {}

    void align(std::size_t unit) { take(round_up(offset_, unit) - offset_); }

    std::uint64_t number(std::size_t size) {
        align(size);
        const std::string_view digits = take(size);
        std::uint64_t value = 0;
        for (std::size_t index = 0; index < size; ++index) {
            const char digit = digits[bytes_[0] == 'B' ? index : size - 1 - index];
            value = value << 8 | static_cast<unsigned char>(digit);
        }
        return value;
    }

    std::vector<Value> read_all(std::string_view signature, int depth) {
        std::vector<Value> values;
        while (!signature.empty()) values.push_back(read(take_type(signature), depth));
        return values;
    }

    Value read(std::string_view type, int depth) {
        if (++depth > max_depth) malformed();
        Value value{.type = std::string(type)};
        const char letter = type[0];
        if (size_of_number(letter) != 0) {
            value.number = number(size_of_number(letter));
            // A negative number has all 64 bits, as when it is parsed from text.
            if (letter == 'n') value.number = std::uint64_t(std::int16_t(value.number));
            if (letter == 'i') value.number = std::uint64_t(std::int32_t(value.number));
        } else if (letter == 's' || letter == 'o' || letter == 'g') {
            value.text = text(alignment_of(letter));
        } else if (letter == 'v') {
            value.items = read_all(text(1), depth);
            if (value.items.size() != 1) malformed();
        } else if (letter == 'a') {
            const std::size_t size = number(4);
            align(alignment_of(type[1]));
            const std::size_t end = offset_ + size;
            while (offset_ < end) value.items.push_back(read(type.substr(1), depth));
        } else if (type.size() > 2) {
            align(8);
            value.items = read_all(type.substr(1, type.size() - 2), depth);
        } else {
            malformed();
        }
        return value;
    }

private:
    std::string_view take(std::size_t size) {
        if (size > bytes_.size() - offset_) malformed();
        return bytes_.substr(std::exchange(offset_, offset_ + size), size);
    }

    std::string_view text(std::size_t size_of_length) {
        const std::size_t size = number(size_of_length);
        return take(size + 1).substr(0, size);
    }

    std::string_view bytes_;
    std::size_t offset_;
};

}  // namespace

Value Value::variant(Value inner) { return {.type = "v", .items = {std::move(inner)}}; }

Value Value::array(std::string_view item_type, std::vector<Value> items) {
    return {.type = fmt::format("a{}", item_type), .items = std::move(items)};
}

Value Value::tuple(std::vector<Value> items) {
    std::string type = fmt::format("({})", signature_of(items));
    return {.type = std::move(type), .items = std::move(items)};
}

std::size_t size_of_number(char type) {
    switch (type) {
        case 'y': return 1;
        case 'n':
        case 'q': return 2;
        case 'b':
        case 'i':
        case 'u':
        case 'h': return 4;
        case 'x':
        case 't':
        case 'd': return 8;
        default: return 0;
    }
}

std::string_view Message::text(std::size_t index) const {
    return index < body.size() ? body[index].text : std::string_view();
}

std::string encode(const Message& message) {
    std::vector<Value> fields;
    const auto add = [&](std::uint8_t code, Value value) {
        fields.push_back(
            Value::tuple({{.type = "y", .number = code}, Value::variant(std::move(value))}));
    };
    for (const auto& [code, type, text] : text_fields) {
        if (!(message.*text).empty()) add(code, {.type = type, .text = message.*text});
    }
    if (message.reply_serial != 0) {
        add(reply_serial_field, {.type = "u", .number = message.reply_serial});
    }
    if (!message.body.empty()) {
        add(signature_field, {.type = "g", .text = signature_of(message.body)});
    }

    // The byte order, the kind, no flags and the protocol's version; then the body's size.
    Writer writer{{'l', static_cast<char>(message.kind), 0, 1}};
    writer.number(0, 4);
    writer.number(message.serial, 4);
    writer.write(Value::array("(yv)", std::move(fields)));
    writer.align(8);
    const std::size_t header_size = writer.bytes.size();
    for (const Value& value : message.body) writer.write(value);
    writer.patch(4, writer.bytes.size() - header_size, 4);
    return std::move(writer.bytes);
}

std::optional<Message> take_message(std::string& bytes) {
    constexpr std::size_t fixed_size = 16;
    if (bytes.size() < fixed_size) return std::nullopt;
    if ((bytes[0] != 'l' && bytes[0] != 'B') || bytes[3] != 1) malformed();
    Reader fixed(bytes, 4);
    const std::size_t body_size = fixed.number(4);
    Message message{.kind = static_cast<Message::Kind>(bytes[1]),
                    .serial = static_cast<std::uint32_t>(fixed.number(4))};
    const std::size_t size = fixed_size + round_up(fixed.number(4), 8) + body_size;
    if (size > max_message_size) malformed();
    if (bytes.size() < size) return std::nullopt;

    Reader reader(std::string_view(bytes).substr(0, size), fixed_size - 4);
    std::string signature;
    for (const Value& field : reader.read("a(yv)", 0).items) {
        const std::uint64_t code = field.items[0].number;
        const Value& value = field.items[1].items[0];
        for (const TextField& known : text_fields) {
            if (code == known.code) message.*known.text = value.text;
        }
        if (code == reply_serial_field) {
            message.reply_serial = static_cast<std::uint32_t>(value.number);
        }
        if (code == signature_field) signature = value.text;
    }
    reader.align(8);
    message.body = reader.read_all(signature, 0);
    bytes.erase(0, size);
    return message;
}

}  // namespace sampan::cgroup::systemd
