// Reading and writing JSON.
//
//     const json::Document document(text, "state.json");
//     const json::Value record = document.root();
//     const auto pid = record["pid"].as<pid_t>();              // required
//     const auto owner = record["owner"].or_else<std::string>("");
//     const auto timeout = record["hook"]["timeout"].maybe<int>();
//     for (const json::Value pair : record["annotations"].members()) use(pair.key(), pair);
//     const auto hooks = record["hooks"].map(read_hook);       // a vector, from an array
//
//     json::Data state = json::object({{"id", id}, {"pid", pid}, {"args", strings}});
//     state.add("annotations", json::object_of(pairs));
//     write_all(fd, state.indented(), "stdout");
//
// An error reads "state.json: hook.timeout: expected a number, got the string "5"".
#pragma once

#include <fmt/core.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::json {

inline constexpr std::size_t max_size = 16 << 20;
inline constexpr std::size_t max_values = 500'000;
inline constexpr std::size_t max_depth = 100;

class Document;
class Children;

// A place in a document, which may be empty. It lives no longer than the document.
class Value {
public:
    // False if the value is absent or null.
    explicit operator bool() const;

    // A field of an object, in any letter case. A field of an absent object is absent. The text of
    // `name` must last as long as the document.
    Value operator[](std::string_view name) const;
    // Those of an absent array or object are none.
    Children elements() const;
    Children members() const;
    std::string_view key() const;

    // T is bool, an integer type, std::string or std::string_view. Absence is an error.
    template <typename T>
    T as() const {
        if constexpr (std::same_as<T, bool>) {
            return boolean();
        } else if constexpr (std::integral<T>) {
            return in_range(std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
        } else {
            return T(text());
        }
    }
    template <std::integral T>
    T in_range(T least, T most) const {
        return static_cast<T>(
            integer(static_cast<std::int64_t>(least), static_cast<std::uint64_t>(most)));
    }
    template <typename T>
    std::optional<T> maybe() const {
        return *this ? std::optional<T>(as<T>()) : std::nullopt;
    }
    template <typename T>
    T or_else(T fallback) const {
        return *this ? as<T>() : fallback;
    }
    // `read` of each element of an array.
    template <typename Read>
    auto map(Read&& read) const;
    std::vector<std::string> strings() const;
    std::vector<std::pair<std::string, std::string>> string_pairs() const;

    // Throws an Error that names this field; but under an Audit it notes the fault and returns.
    template <typename... Args>
    void reject(fmt::format_string<Args...> format, Args&&... args) const {
        report(format, fmt::make_format_args(args...));
    }
    // A warning that names this field, which an Audit takes too.
    void caution(const std::string& message) const;
    // Such as "mounts[3].options".
    std::string path() const;

private:
    friend class Document;
    friend class Children;
    enum class Type : std::uint8_t {
        null,
        boolean,
        natural,
        negative,
        other_number,  // kept as text: it has a fraction or an exponent, or is too large
        string,
        array,
        object,
    };

    Value(const Document* document, std::uint32_t index, std::string_view missing = {})
        : document_(document), index_(index), missing_(missing) {}

    bool is(Type type, std::string_view expected) const;
    Children children(Type type, std::string_view expected) const;
    bool boolean() const;
    std::uint64_t integer(std::int64_t least, std::uint64_t most) const;
    std::string_view text() const;
    std::string describe() const;
    void report(fmt::string_view format, fmt::format_args args) const;

    const Document* document_;
    std::uint32_t index_;
    std::string_view missing_;  // if not empty, the value is this absent field of `index_`
};

// The values within an array or object: a range that is its own iterator.
class Children {
public:
    Children begin() const { return *this; }
    std::nullptr_t end() const { return nullptr; }
    std::size_t size() const { return left_; }
    bool empty() const { return left_ == 0; }

    bool operator==(std::nullptr_t) const { return empty(); }
    Value operator*() const { return next_; }
    void operator++();

private:
    friend class Value;
    Children(Value next, std::size_t left) : next_(next), left_(left) {}

    Value next_;
    std::size_t left_;
};

template <typename Read>
auto Value::map(Read&& read) const {
    const Children all = elements();
    std::vector<decltype(read(*this))> results;
    results.reserve(all.size());
    for (const Value element : all) results.push_back(read(element));
    return results;
}

// Whether one field is, or is inside, another. Both are as Value::path gives them.
bool is_within(std::string_view path, std::string_view outer);

// For finding all of a document's faults in one reading.
struct Audit {
    struct Fault {
        std::string path;
        std::string message;
    };
    std::vector<Fault> faults;
    std::vector<Fault> cautions;
};

class Document {
public:
    // Fails on bad syntax, a duplicate key, a NUL, or more than the limits above.
    // `scale` widens those of size and values, for a text that holds a whole other document.
    Document(std::string_view text, std::string_view origin, Audit* audit = nullptr,
             std::size_t scale = 1);
    Document(const Document&) = delete;
    Document& operator=(const Document&) = delete;

    Value root() const { return {this, 0}; }

    // The first few fields that no one asked for, in objects whose other fields were asked for.
    struct Stray {
        Value field;
        std::optional<Value> meant;  // an absent field: spelt alike, or one level up or down
    };
    std::vector<Stray> stray_fields() const;

private:
    friend class Value;
    friend class Children;
    class Builder;

    struct Span {
        std::uint32_t offset = 0;
        std::uint32_t size = 0;
    };
    // In the order of the text, so that a value's children follow it.
    struct Node {
        Value::Type type;
        mutable bool was_searched;  // for a field, by name
        mutable bool was_found;
        std::uint32_t parent;
        std::uint32_t next;  // the first node that is not within this one
        Span key;            // in an array, `offset` is the position
        union {
            std::uint64_t number;  // or how many children
            Span text;
        };
    };
    std::optional<Value> meant_by(Value stray) const;
    std::string_view view(Span span) const { return {strings_.data() + span.offset, span.size}; }

    std::string origin_;
    Audit* audit_;
    std::size_t scale_;
    std::vector<Node> nodes_;
    std::string strings_;
    mutable std::vector<Value> absent_fields_;
};

// A value to be written. Objects keep the order in which members were added.
class Data {
public:
    Data() = default;  // null
    template <std::integral Number>
    Data(Number number) : text_(fmt::format("{}", number)) {}  // bool too
    Data(std::string_view text);
    Data(const std::string& text) : Data(std::string_view(text)) {}
    Data(const char* text) : Data(std::string_view(text)) {}
    // An empty one is left out of the object or array that it is added to.
    template <typename T>
    Data(const std::optional<T>& value) : Data(value ? Data(*value) : Data(Kind::omitted)) {}
    template <typename T>
    Data(const std::vector<T>& values) : kind_(Kind::array) {
        for (const T& value : values) push(value);
    }
    // Text that is JSON already, such as a number with a fraction.
    static Data verbatim(std::string text);

    // Each makes a null into an object or an array. `add` does not look for an earlier member.
    Data& add(std::string_view key, Data value);
    Data& push(Data value);
    // The member of that name, which is added as null if there is none.
    Data& operator[](std::string_view key);
    bool empty() const { return children_.empty(); }

    // Neither ends with a newline.
    std::string compact() const;
    std::string indented(std::string_view indent = "  ") const;

private:
    enum class Kind : std::uint8_t { scalar, array, object, omitted };
    friend Data object(std::initializer_list<std::pair<std::string_view, Data>> members);
    friend Data array(std::initializer_list<Data> elements);

    explicit Data(Kind kind) : kind_(kind) {}
    void write(std::string& out, std::string_view indent, unsigned depth) const;

    Kind kind_ = Kind::scalar;
    std::string text_ = "null";
    std::vector<std::string> keys_;
    std::vector<Data> children_;
};

Data object(std::initializer_list<std::pair<std::string_view, Data>> members = {});
Data array(std::initializer_list<Data> elements = {});

template <typename Pairs>
Data object_of(const Pairs& pairs) {
    Data result = object();
    for (const auto& [key, value] : pairs) result.add(key, value);
    return result;
}

// As a JSON string: control characters are escaped, and bytes that are not UTF-8 become U+FFFD.
std::string quote(std::string_view text);
// The same for an error message, where a long text is cut short.
std::string excerpt(std::string_view text);
bool is_utf8(std::string_view text);

}  // namespace sampan::json
