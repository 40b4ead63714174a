# shellcheck shell=bash disable=SC2154 # the libraries set the globals
# In a guest, because a kubelet changes the host's sysctls: one with no API server, on containerd.
use containerd
need kubelet

start_containerd containerd <<END
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$image"
containerd.default_runtime_name = "sampan"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.sampan]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = "$sampan", SystemdCgroup = true }
END
use_namespace k8s.io

manifests=$work/manifests
mkdir "$manifests"
jq -n --arg socket "unix://$containerd_socket" --arg manifests "$manifests" '{
    apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration",
    containerRuntimeEndpoint: $socket, staticPodPath: $manifests, cgroupDriver: "systemd",
    address: "127.0.0.1", readOnlyPort: 10255, makeIPTablesUtilChains: false,
    authentication: {webhook: {enabled: false}}, authorization: {mode: "AlwaysAllow"}
}' >"$work/kubelet.json"
start_daemon kubelet kubelet --config "$work/kubelet.json"

# The cases follow one pod through its life.
run_cases kubelet leftovers
