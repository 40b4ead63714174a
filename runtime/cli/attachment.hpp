// The flags that create, run and exec share.
#pragma once

#include "runtime/cli/command.hpp"
#include "runtime/container/lifecycle.hpp"

namespace sampan::cli {

namespace flag {
inline constexpr Flag bundle{"bundle", "DIR",
                             "the folder that holds config.json (default: the current one)", 'b'};
inline constexpr Flag console_socket{
    "console-socket", "SOCKET",
    "send the master end of the process's terminal to this Unix socket"};
inline constexpr Flag pidfd_socket{"pidfd-socket", "SOCKET",
                                   "send a pidfd of the process to this Unix socket"};
inline constexpr Flag pid_file{"pid-file", "FILE", "write the process's pid to this file"};
inline constexpr Flag preserve_fds{
    "preserve-fds", "N", "pass on N more descriptors, after stderr and those of LISTEN_FDS"};
inline constexpr Flag detach{"detach", "", "return once the process has started", 'd'};
inline constexpr Flag no_pivot{"no-pivot", "",
                               "enter the root without pivot_root, as is needed on an initramfs"};
inline constexpr Flag no_new_keyring{"no-new-keyring", "",
                                     "keep the caller's session keyring, and so its keys"};
inline constexpr Flag no_subreaper{"no-subreaper", "",
                                   "do not adopt the container's orphaned processes"};
}  // namespace flag

container::Attachment attachment_of(const Invocation& call);
container::Creation creation_of(const Invocation& call);

}  // namespace sampan::cli
