#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "runtime/spec/json.hpp"
#include "runtime/spec/spelling.hpp"

namespace sampan::json {
namespace {

// Bounds on what is reported, which keep the cost of a document linear.
constexpr std::size_t most_faults = 200;
constexpr std::size_t most_strays = 50;

// `.name` for a key that could be a field's name, else `["na.me"]`.
std::string path_step(std::string_view key) {
    const auto is_plain = [](char letter) {
        return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
               (letter >= '0' && letter <= '9') || letter == '_';
    };
    if (!key.empty() && key.size() <= 64 && std::ranges::all_of(key, is_plain)) {
        return fmt::format(".{}", key);
    }
    return fmt::format("[{}]", excerpt(key));
}

}  // namespace

bool is_within(std::string_view path, std::string_view outer) {
    return path.starts_with(outer) && (outer.empty() || path.size() == outer.size() ||
                                       path[outer.size()] == '.' || path[outer.size()] == '[');
}

Value::operator bool() const {
    return missing_.empty() && document_->nodes_[index_].type != Type::null;
}

Value Value::operator[](std::string_view name) const {
    if (!missing_.empty()) return *this;
    document_->nodes_[index_].was_searched = true;
    Value found(document_, index_, name);
    for (const Value member : members()) {
        const std::string_view key = member.key();
        if (key.size() != name.size() || !equal_ignoring_case(key, name)) continue;
        if (found.missing_.empty()) member.reject("duplicate of the key {}", quote(found.key()));
        found = member;
        document_->nodes_[member.index_].was_found = true;
    }
    if (!found.missing_.empty()) document_->absent_fields_.push_back(found);
    return found;
}

Children Value::elements() const { return children(Type::array, "an array"); }

Children Value::members() const { return children(Type::object, "an object"); }

Children Value::children(Type type, std::string_view expected) const {
    const Document::Node& node = document_->nodes_[index_];
    // Null stands for an absent field, but neither for an array's element nor for the whole.
    const bool is_field = index_ != 0 && document_->nodes_[node.parent].type == Type::object;
    const bool is_absent = !missing_.empty() || (is_field && node.type == Type::null);
    if (is_absent || !is(type, expected)) return {*this, 0};
    return {{document_, index_ + 1}, static_cast<std::size_t>(node.number)};
}

void Children::operator++() {
    next_.index_ = next_.document_->nodes_[next_.index_].next;
    --left_;
}

std::string_view Value::key() const { return document_->view(document_->nodes_[index_].key); }

bool Value::is(Type type, std::string_view expected) const {
    if (missing_.empty() && document_->nodes_[index_].type == type) return true;
    if (missing_.empty()) {
        reject("expected {}, got {}", expected, describe());
    } else {
        reject("is required");
    }
    return false;
}

bool Value::boolean() const {
    return is(Type::boolean, "true or false") && document_->nodes_[index_].number != 0;
}

std::string_view Value::text() const {
    return is(Type::string, "a string") ? document_->view(document_->nodes_[index_].text) : "";
}

std::uint64_t Value::integer(std::int64_t least, std::uint64_t most) const {
    const Document::Node& node = document_->nodes_[index_];
    const auto floor = static_cast<std::uint64_t>(least);
    if (node.type == Type::negative) {
        if (least <= static_cast<std::int64_t>(node.number)) return node.number;
    } else if (node.type != Type::other_number) {
        if (!is(Type::natural, "a number")) return floor;
        if (node.number <= most && (least < 0 || node.number >= floor)) return node.number;
    }
    reject("expected a whole number from {} to {}, got {}", least, most, describe());
    return floor;
}

std::vector<std::string> Value::strings() const {
    return map([](Value element) { return element.as<std::string>(); });
}

std::vector<std::pair<std::string, std::string>> Value::string_pairs() const {
    std::vector<std::pair<std::string, std::string>> pairs;
    for (const Value member : members()) pairs.emplace_back(member.key(), member.text());
    return pairs;
}

std::string Value::describe() const {
    const Document::Node& node = document_->nodes_[index_];
    switch (node.type) {
        case Type::null: return "null";
        case Type::boolean: return node.number != 0 ? "true" : "false";
        case Type::natural: return fmt::format("{}", node.number);
        case Type::negative: return fmt::format("{}", static_cast<std::int64_t>(node.number));
        case Type::other_number: return std::string(document_->view(node.text).substr(0, 40));
        case Type::string: return "the string " + excerpt(document_->view(node.text));
        case Type::array: return "an array";
        case Type::object: break;
    }
    return "an object";
}

std::string Value::path() const {
    std::string path = missing_.empty() ? "" : path_step(missing_);
    for (std::uint32_t index = index_; index != 0; index = document_->nodes_[index].parent) {
        const Document::Node& node = document_->nodes_[index];
        const bool is_element = document_->nodes_[node.parent].type == Type::array;
        path.insert(0, is_element ? fmt::format("[{}]", node.key.offset)
                                  : path_step(document_->view(node.key)));
    }
    return path.starts_with('.') ? path.substr(1) : path;
}

void Value::report(fmt::string_view format, fmt::format_args args) const {
    const std::string where = path();
    const std::string message = fmt::vformat(format, args);
    Audit* audit = document_->audit_;
    if (audit == nullptr) {
        fail("{}: {}{}{}", document_->origin_, where, where.empty() ? "" : ": ", message);
    }
    // What is found in a value that is wrong already is only an echo.
    const auto explains = [&](const Audit::Fault& fault) { return is_within(where, fault.path); };
    if (audit->faults.size() < most_faults && std::ranges::none_of(audit->faults, explains)) {
        audit->faults.push_back({where, message});
    }
}

void Value::caution(const std::string& message) const {
    Audit* audit = document_->audit_;
    if (audit == nullptr) {
        warn("{}: {}: {}", document_->origin_, path(), message);
    } else if (audit->cautions.size() < most_faults) {
        audit->cautions.push_back({path(), message});
    }
}

std::vector<Document::Stray> Document::stray_fields() const {
    std::vector<Stray> strays;
    for (std::uint32_t index = 1; index < nodes_.size() && strays.size() < most_strays; ++index) {
        const Node& parent = nodes_[nodes_[index].parent];
        if (nodes_[index].was_found || !parent.was_searched) continue;
        const Value field(this, index);
        if (parent.type == Value::Type::object) strays.push_back({field, meant_by(field)});
    }
    return strays;
}

std::optional<Value> Document::meant_by(Value stray) const {
    const std::uint32_t object = nodes_[stray.index_].parent;
    std::vector<std::string_view> names;
    std::optional<Value> misplaced;
    for (const Value absent : absent_fields_) {
        if (absent.index_ == object) {
            names.push_back(absent.missing_);
        } else if (absent.index_ == nodes_[object].parent ||
                   nodes_[absent.index_].parent == object) {
            if (equal_ignoring_case(absent.missing_, stray.key())) misplaced = absent;
        }
    }
    const auto name = spec::likely_meant(stray.key(), names);
    return name && !misplaced ? Value(this, object, *name) : misplaced;
}

}  // namespace sampan::json
