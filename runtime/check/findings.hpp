// What `sampan check` has found.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "arch/linux/error.hpp"

namespace sampan::checkup {

// A fault stops a container, or makes it other than was meant. A warning may. A hint is for speed.
enum class Severity { fault, warning, hint };
std::string_view name_of(Severity severity);

struct Finding {
    Severity severity;
    std::string subject;  // a field of the config, or a part of the host
    std::string message;
    std::string remedy;
};

class Findings {
public:
    // What is found at or within a field that the parser has refused is an echo, and is dropped.
    void add(Finding finding);
    void fault(std::string subject, std::string message, std::string remedy);
    void warn(std::string subject, std::string message, std::string remedy);
    void hint(std::string subject, std::string message, std::string remedy);
    void set_refused(std::string field) { refused_.push_back(std::move(field)); }

    // An error in one examination is a finding, and does not end the others.
    template <typename Examine>
    void attempt(const std::string& subject, const std::string& remedy, const Examine& examine) {
        try {
            examine();
        } catch (const Error& error) {
            fault(subject, error.what(), remedy);
        }
    }

    // The gravest first.
    std::vector<Finding> sorted() const;
    std::size_t count(Severity severity) const;

private:
    std::vector<Finding> all_;
    std::vector<std::string> refused_;
};

}  // namespace sampan::checkup
