#include "runtime/container/bundle.hpp"

#include "arch/linux/text.hpp"
#include "arch/linux/timings.hpp"
#include "runtime/container/vet.hpp"
#include "runtime/spec/parse.hpp"

namespace sampan::container {

Bundle Bundle::load(const std::string& path) {
    Bundle bundle{.path = in_context("bundle", [&] { return Dir::current().real_path(path); })};
    bundle.text =
        Dir::current().read(join_path(bundle.path, "config.json"), spec::max_document_size);
    bundle.config = spec::parse_config(bundle.text, "config.json", bundle.path);
    if (const auto objections = objections_to(bundle.config); !objections.empty()) {
        fail("config.json: {}", objections.front().line());
    }
    timings::step_done("read the config");
    return bundle;
}

}  // namespace sampan::container
