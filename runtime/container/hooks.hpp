#pragma once

#include "runtime/container/container.hpp"

namespace sampan::container {

using HookList = std::vector<spec::Hook> spec::Hooks::*;

// What a hook is told, and where it starts.
struct HookSetting {
    Status status;
    pid_t pid = 0;                                  // as the hook's namespace knows it
    const Fd* directory = nullptr;                  // null: the bundle, or "/" if that has gone
    const std::vector<std::string>* env = nullptr;  // for a hook with none; null: sampan's own
};

// Runs the hooks of one kind in order, and fails at the first that does. Poststop hooks only warn.
void run_hooks(const Container& container, const spec::Hooks& hooks, HookList kind,
               const HookSetting& setting);
void run_poststart_hooks(const Container& container, const spec::Hooks& hooks);

}  // namespace sampan::container
