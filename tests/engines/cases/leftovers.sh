# shellcheck shell=bash
# Run last, once every container has been removed.

test_no_container_or_cgroup_is_left() {
    eventually expect_output "" runtime list -q
    eventually expect_output "" find /sys/fs/cgroup -type d -regextype egrep \
        -regex '.*/((docker|libpod|cri-containerd)[-/][0-9a-f]{64}(\.scope)?|(ctr-|buildah-|buildkit/).*)'
}
