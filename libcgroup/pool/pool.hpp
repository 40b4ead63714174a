// Cgroups made ahead of time, so that a create need not queue for the kernel's cgroup lock.
// A state root has at most one pool; locate() finds it, and Cgroup takes from it.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>

namespace sampan::cgroup::pool {

inline constexpr std::size_t max_size = 20'000;

struct Order {
    std::size_t size = 0;
    // What is absent stays as the pool has it. A new pool is in "/sampan", and does not recycle.
    std::optional<std::string> parent;
    std::optional<bool> recycles;
    bool rootless = false;
};

struct Status {
    std::string parent;
    bool recycles = false;
    bool is_draining = false;  // it only waits for the containers that have its cgroups
    std::size_t free = 0;
    std::size_t in_use = 0;
};

// Makes or removes cgroups until `order.size` are free. The state root must exist.
void fill(const std::string& state_root, const Order& order);

// Nothing if there is no pool.
std::optional<Status> status(const std::string& state_root);

// Removes the free cgroups. Those in use go with their containers, and the pool with the last.
// `list_owners` gives the Location::owner of each container there is. Damage is no obstacle.
void drain(const std::string& state_root,
           const std::function<std::set<std::string>()>& list_owners = {});

}  // namespace sampan::cgroup::pool
