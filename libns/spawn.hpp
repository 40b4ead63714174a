// Making a process in other namespaces.
#pragma once

#include <functional>
#include <vector>

#include "arch/linux/process.hpp"
#include "libns/namespaces.hpp"
#include "libns/procfs.hpp"

namespace sampan::ns {

// Refuses a path that is no namespace of the entry's kind.
Fd open_namespace_file(const Namespaces::Entry& entry);

// Namespaces that exist, held open so that they can be joined from anywhere.
class OpenNamespaces {
public:
    // Those that have a path.
    static OpenNamespaces at_paths(const Namespaces& namespaces, const Procfs& proc);
    // Those that `process` is in, of the kinds that `namespaces` lists.
    static OpenNamespaces of_process(const ProcessHandle& process, const Namespaces& namespaces,
                                     const Procfs& proc);

    // Of a pid namespace, only later children become members.
    void join() const;

private:
    struct Entry {
        Kind kind;
        Fd file;
    };
    void add(Kind kind, Fd file, const Procfs& proc);

    std::vector<Entry> entries_;
};

// Clones a child of the caller by way of a helper that runs `prepare` first, and then ends: this is
// how to get a process into an existing pid namespace without entering it oneself.
// `prepare` must leave open the descriptor that it is given.
using Preparation = std::function<void(int report)>;
Cloned clone_after(const Preparation& prepare, unsigned long flags, const Fd& cgroup);

// Runs `action` in a process that then ends, so that the caller itself stays as it is.
void run_in_helper(const std::function<void()>& action);

// Clones a container's first process. It returns in the child with all that `namespaces` joins, and
// a new user and pid namespace; the child makes the others itself, with the functions below.
// `before_seen` runs before the child is born into a pid namespace that exists.
Cloned spawn(const Namespaces& namespaces, const Procfs& proc, const Fd& cgroup,
             const Preparation& before_seen);

struct Ids {
    uid_t uid = 0;
    gid_t gid = 0;
};

// For after the ids are mapped. `user` is as for become_namespace_root.
void make_remaining_namespaces(const Namespaces& namespaces, const Procfs& proc, Ids user);
// For after the process is in its cgroups, which become the namespace's roots.
void make_cgroup_namespace(const Namespaces& namespaces);

// Takes ids 0 of the user namespace that the caller has entered, or `user`'s where it has none.
void become_namespace_root(Ids user);
// Keeps other processes of the same user from tracing the caller, or opening its files in /proc.
void forbid_inspection();
// Undoes that for an ordinary user, who has no other way into a container. Root needs none.
void allow_inspection();
// Whether another container's processes could reach a process in these namespaces.
bool is_among_strangers(const Namespaces& namespaces);

}  // namespace sampan::ns
