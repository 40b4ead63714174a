// A cgroup of the benchmark's own, in every hierarchy, for a group of containers or processes.
#pragma once

#include <cstdint>
#include <string>

#include "libcgroup/cgroup.hpp"

namespace sampan::bench {

// Throws Skipped if there is none to be had.
void need_memory_controller();

class Parent {
public:
    explicit Parent(const std::string& path);
    Parent(const Parent&) = delete;
    ~Parent();

    void admit(pid_t pid) const;
    void limit_memory(std::int64_t bytes) const;
    double memory_in_use() const;

private:
    cgroup::Cgroup cgroup_;
};

}  // namespace sampan::bench
