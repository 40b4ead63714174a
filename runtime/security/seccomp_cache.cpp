// An entry is the key, the program, and a checksum of the program. The key holds everything that
// the program depends on and is compared in full, so the hash in the file's name need not be
// strong.
#include "runtime/security/seccomp_cache.hpp"

#include <unistd.h>

#include <cstring>
#include <functional>
#include <map>

#include "arch/arch.hpp"
#include "arch/linux/error.hpp"
#include "runtime/security/seccomp_features.hpp"

namespace sampan::security {
namespace {

constexpr const char* folder_name = ".seccomp";
constexpr unsigned format_version = 1;

std::size_t hash_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

// Seven bits to a byte; the top bit says that more follow.
void put(std::string& bytes, std::uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes.push_back(static_cast<char>(number | 0x80));
    bytes.push_back(static_cast<char>(number));
}

void put(std::string& bytes, const std::vector<std::string>& names) {
    put(bytes, names.size());
    for (const std::string& name : names) {
        put(bytes, name.size());
        bytes += name;
    }
}

// The flags and the listener are no part of the program: they are taken from the profile each time.
std::string key_of(const spec::Seccomp& profile) {
    std::string key =
        fmt::format("sampan seccomp cache {}, compiler {}, libseccomp {}, {}, calls to {}\n",
                    format_version, seccomp_compiler_version, seccomp_library_version(), arch::name,
                    arch::later_calls.back().number);
    put(key, verdict_of(profile.default_action));
    put(key, profile.architectures);
    put(key, profile.rules.size());
    for (const auto& [names, action, conditions] : profile.rules) {
        put(key, names);
        put(key, verdict_of(action));
        put(key, conditions.size());
        for (const auto& [index, op, value, value_two] : conditions) {
            put(key, index);
            put(key, static_cast<unsigned>(op));
            put(key, value);
            put(key, value_two);
        }
    }
    return key;
}

constexpr std::size_t checksum_size = 16;
std::string checksum_of(std::string_view bytes) { return fmt::format("{:016x}", hash_of(bytes)); }

bool is_ours_alone(const struct stat& status) {
    return status.st_uid == ::geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Drafts that a killed writer left behind age out like entries.
void make_room(const Dir& folder) {
    const std::vector<Dir::Entry> entries = folder.list();
    if (entries.size() < SeccompCacheEntry::max_entries) return;
    std::multimap<time_t, std::string> by_age;
    for (const Dir::Entry& entry : entries) {
        const std::optional<struct stat> status = folder.try_stat(entry.name);
        by_age.emplace(status ? status->st_mtime : 0, entry.name);
    }
    for (; by_age.size() >= SeccompCacheEntry::max_entries; by_age.erase(by_age.begin())) {
        folder.try_remove(by_age.begin()->second);
    }
}

}  // namespace

SeccompCacheEntry::SeccompCacheEntry(const spec::Seccomp& profile, const Dir& state_root)
    : state_root_(state_root), key_(key_of(profile)), name_(checksum_of(key_)) {}

std::optional<BpfProgram> SeccompCacheEntry::read() const {
    const Fd file = state_root_.open_or_errno(fmt::format("{}/{}", folder_name, name_),
                                              O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (!file) return std::nullopt;
    const struct stat status = file.status();
    if (!S_ISREG(status.st_mode) || !is_ours_alone(status)) return std::nullopt;

    const auto size = static_cast<std::uint64_t>(status.st_size);
    const std::size_t frame = key_.size() + checksum_size;
    if (size <= frame || size > frame + BPF_MAXINSNS * sizeof(sock_filter)) return std::nullopt;
    std::string bytes(size, '\0');
    if (::read(file.get(), bytes.data(), bytes.size()) != status.st_size) return std::nullopt;

    const std::string_view code = std::string_view(bytes).substr(key_.size(), size - frame);
    if (!bytes.starts_with(key_) || !bytes.ends_with(checksum_of(code))) return std::nullopt;
    BpfProgram program(code.size() / sizeof(sock_filter));
    std::memcpy(program.data(), code.data(), program.size() * sizeof(sock_filter));
    return program;
}

void SeccompCacheEntry::write(const BpfProgram& program) const {
    state_root_.make_dir(folder_name, 0700);
    Fd opened = state_root_.open(folder_name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!is_ours_alone(opened.status())) return;
    const Dir folder(std::move(opened), state_root_.path_of(folder_name));
    make_room(folder);
    const std::string code(reinterpret_cast<const char*>(program.data()),
                           program.size() * sizeof(sock_filter));
    folder.replace(name_, key_ + code + checksum_of(code), 0600);
}

}  // namespace sampan::security
