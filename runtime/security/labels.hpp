// AppArmor and SELinux.
#pragma once

#include "libns/procfs.hpp"
#include "runtime/spec/process.hpp"

namespace sampan::security {

bool has_apparmor();
bool has_selinux();

// The labels take effect at the calling thread's next execve.
void label_next_program(const spec::Process& process, const ns::Procfs& proc);
// Keys that the calling thread makes get this SELinux label; an empty one is the default.
void label_new_keys(const std::string& label, const ns::Procfs& proc);

}  // namespace sampan::security
