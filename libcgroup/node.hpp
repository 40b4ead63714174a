// One directory of a cgroup filesystem, and its control files.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arch/linux/dir.hpp"
#include "libcgroup/location.hpp"
#include "libcgroup/statistics.hpp"

namespace sampan::cgroup {

// It holds a path and no descriptor: most cgroups are asked for one file, and a cgroup filesystem
// has no links by which a container could redirect a name.
class Node {
public:
    explicit Node(std::string path) : path_(std::move(path)) {}
    explicit Node(const Member& member);

    const std::string& path() const { return path_; }
    std::string path_of(std::string_view file) const;
    Node child(std::string_view name) const { return Node(path_of(name)); }
    Node parent() const { return Node(path_.substr(0, path_.rfind('/'))); }

    // False also for a directory that is no cgroup.
    bool exists() const { return has("cgroup.procs"); }
    // Of a file, or of the directory itself. 0 if there is none.
    std::uint64_t inode(std::string_view file = "") const;
    bool has(std::string_view file) const;
    Fd open(std::string_view file, int flags) const;

    // Text comes without the blanks around it. Nothing if the file or the cgroup has gone.
    std::optional<std::string> try_read(std::string_view file) const;
    std::string read(std::string_view file) const;
    // A missing file reads as 0, or as empty.
    std::uint64_t number(std::string_view file) const;
    Counters counters(std::string_view file) const;
    bool try_write(std::string_view file, std::string_view text) const;
    void write(std::string_view file, std::string_view text) const;

    // The processes of this cgroup and of those below it, in order.
    std::vector<pid_t> processes() const;

private:
    std::string path_;
};

// Like Node::try_read.
std::optional<std::string> read_control(const Dir& directory, const std::string& file);
// False if the file has gone or is read-only. Not for limits, where ENODEV speaks of a disk.
bool write_control(const Dir& directory, const std::string& file, std::string_view text);
// The processes of one cgroup, less those outside this pid namespace.
std::vector<pid_t> own_processes(const Dir& directory);
// Like Node::processes, less the cgroups that `is_spared` picks and all below those.
std::vector<pid_t> processes_from(const Dir& top,
                                  const std::function<bool(const Dir&)>& is_spared = {});

// Whether there are cgroups below an open one.
bool has_children(int cgroup);

// Goes through the cgroups below `top`. `enter` is given each with its path from there, which has
// a slash before it, and says whether to go on below it. `leave` is given the parent and the name
// of each that was entered, deepest first.
void walk_below(const Dir& top,
                const std::function<bool(const Dir& cgroup, const std::string& path)>& enter,
                const std::function<void(const Dir& parent, const std::string& name)>& leave = {});

// A number, or "max". Anything else counts as 0.
std::uint64_t parse_amount(std::string_view text);
// "MAJOR:MINOR".
std::optional<std::pair<std::uint32_t, std::uint32_t>> parse_device(std::string_view text);
Counters parse_counters(std::string_view text);
std::uint64_t counter(const Counters& counters, std::string_view name);
// Reads a control file again from its start, which also re-arms poll.
Counters reread_counters(const Fd& file);

// The sizes, such as "2MB", for which the cgroup has a file hugetlb.SIZE.`suffix`.
std::vector<std::string> huge_page_sizes(const Node& node, std::string_view suffix);
std::vector<unsigned> index_list(const Node& node, std::string_view file);

bool has_word(std::string_view list, char separator, std::string_view word);
// Drops "." and repeated slashes, and the leading one. Refuses "..".
std::string clean_path(std::string_view path);

const Member* find_v1(const Location& location, std::string_view controller);
const Member* find_v2(const Location& location);
bool is_v2_alone(const Location& location);
// The v1 hierarchy of a controller, or else the v2 one, which may or may not offer it.
const Member* find_home(const Location& location, std::string_view controller);

}  // namespace sampan::cgroup
