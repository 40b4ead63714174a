#include "libcgroup/pool/pool.hpp"

#include <array>

#include "runtime/cli/globals.hpp"

namespace sampan::cli {
namespace {

namespace pool = cgroup::pool;

constexpr auto flags = std::to_array<Flag>({
    {"size", "N", "fill: how many cgroups are to be free"},
    {"parent", "CGROUP", "fill: the cgroup to make them in (default /sampan)"},
    {"recycle", "", "fill: have delete give each cgroup back"},
    {"format", "table|json", "status: how to print it", 'f'},
});

void refuse_flags_but(const Invocation& call, std::string_view allowed) {
    for (const auto& [name, value] : call.flags) {
        if (allowed.find(name) == std::string_view::npos) {
            fail("pool {} does not take --{}", call.operands.front(), name);
        }
    }
}

void fill(const Invocation& call, const container::Host& host) {
    refuse_flags_but(call, "size parent recycle");
    const auto size = call.number<std::size_t>("size");
    if (!size) fail("pool fill needs --size");
    state::make_root(host.state_root);
    pool::fill(host.state_root, {.size = *size,
                                 .parent = call.text("parent"),
                                 .recycles = call.toggle("recycle"),
                                 .rootless = host.is_rootless()});
}

void show(const Invocation& call, const container::Host& host) {
    refuse_flags_but(call, "format");
    const bool as_json = call.choice("format", {"table", "json"}) == "json";
    const std::optional<pool::Status> status = pool::status(host.state_root);
    if (!status) return print(as_json ? "null\n" : "no pool\n");
    if (as_json) {
        const json::Data data = json::object({{"parent", status->parent},
                                              {"recycle", status->recycles},
                                              {"draining", status->is_draining},
                                              {"free", status->free},
                                              {"inUse", status->in_use}});
        return print(data.compact() + '\n');
    }
    const std::string quoted = json::quote(status->parent);
    print(fmt::format("parent    {}\nrecycle   {}\ndraining  {}\nfree      {}\nin use    {}\n",
                      quoted.substr(1, quoted.size() - 2), status->recycles ? "yes" : "no",
                      status->is_draining ? "yes" : "no", status->free, status->in_use));
}

std::set<std::string> owners_in(const container::Host& host) {
    std::set<std::string> owners;
    for (const std::string& id : state::list_ids(host.state_root)) {
        const std::optional<state::Entry> entry = state::Entry::find(host.state_root, id);
        if (const auto record = entry ? entry->salvage() : std::nullopt) {
            owners.insert(record->cgroup.owner);
        }
    }
    return owners;
}

int run(const Invocation& call) {
    const container::Host host = host_of(call);
    const std::string& action = call.operands.front();
    if (action == "fill") {
        if (host.driver != cgroup::Driver::cgroupfs) fail("a pool serves only the cgroupfs driver");
        fill(call, host);
    } else if (action == "status") {
        show(call, host);
    } else if (action == "drain") {
        refuse_flags_but(call, "");
        pool::drain(host.state_root, [&] { return owners_in(host); });
    } else {
        fail("pool: expected fill, status or drain, got {}", json::excerpt(action));
    }
    return 0;
}

}  // namespace

extern const Command pool_command{
    .name = "pool",
    .operands = "fill|status|drain",
    .summary = "Keep cgroups ready for the containers to come",
    .example = "sampan pool fill --size 200 --parent /docker",
    .flags = flags,
    .run = run,
};

}  // namespace sampan::cli
