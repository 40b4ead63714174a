// The flags that checkpoint and restore share.
#pragma once

#include "runtime/checkpoint/checkpoint.hpp"
#include "runtime/cli/command.hpp"

namespace sampan::cli {

namespace flag {
inline constexpr Flag image_path{"image-path", "DIR",
                                 "the folder of CRIU's images (default: ./checkpoint)"};
inline constexpr Flag work_path{"work-path", "DIR",
                                "the folder for CRIU's log (default: that of the images)"};
inline constexpr Flag tcp_established{"tcp-established", "", "allow open TCP connections"};
inline constexpr Flag ext_unix_sk{"ext-unix-sk", "",
                                  "allow Unix sockets that lead out of the container"};
inline constexpr Flag shell_job{"shell-job", "",
                                "allow a session or terminal that is not the container's own"};
inline constexpr Flag file_locks{"file-locks", "", "allow file locks"};
inline constexpr Flag manage_cgroups_mode{"manage-cgroups-mode", "soft|full|strict|ignore",
                                          "what CRIU does about cgroups (default: soft)"};
inline constexpr Flag empty_ns{"empty-ns", "network",
                               "leave the network's set-up out of the images, as is always done"};
inline constexpr Flag auto_dedup{"auto-dedup", "",
                                 "punch pages out of the images once they are no longer needed"};
}  // namespace flag

checkpoint::Options checkpoint_options_of(const Invocation& call);

}  // namespace sampan::cli
