#include "runtime/check/findings.hpp"

#include <algorithm>

#include "runtime/spec/json.hpp"

namespace sampan::checkup {

std::string_view name_of(Severity severity) {
    return severity == Severity::fault ? "fault" : severity == Severity::hint ? "hint" : "warning";
}

void Findings::add(Finding finding) {
    const auto explains = [&](const std::string& field) {
        return json::is_within(finding.subject, field);
    };
    if (std::ranges::none_of(refused_, explains)) all_.push_back(std::move(finding));
}

void Findings::fault(std::string subject, std::string message, std::string remedy) {
    add({Severity::fault, std::move(subject), std::move(message), std::move(remedy)});
}

void Findings::warn(std::string subject, std::string message, std::string remedy) {
    add({Severity::warning, std::move(subject), std::move(message), std::move(remedy)});
}

void Findings::hint(std::string subject, std::string message, std::string remedy) {
    add({Severity::hint, std::move(subject), std::move(message), std::move(remedy)});
}

std::vector<Finding> Findings::sorted() const {
    std::vector<Finding> result;
    for (const Severity severity : {Severity::fault, Severity::warning, Severity::hint}) {
        for (const Finding& finding : all_) {
            if (finding.severity == severity) result.push_back(finding);
        }
    }
    return result;
}

std::size_t Findings::count(Severity severity) const {
    return static_cast<std::size_t>(std::ranges::count(all_, severity, &Finding::severity));
}

}  // namespace sampan::checkup
