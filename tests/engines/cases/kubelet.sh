# shellcheck shell=bash disable=SC2016,SC2154 # jq and the container's shell expand the quoted words

# pod FILTER: from the kubelet's own account of the pod.
pod() { busybox wget -qO- http://127.0.0.1:10255/pods | jq -r ".items[0].status | $1"; }

member() { pod ".containerStatuses[] | select(.name == \"$1\") | $2"; }

# in_member NAME COMMAND...: only the runtime that started the container can enter it.
in_member() { runtime exec "$(member "$1" '.containerID | ltrimstr("containerd://")')" "${@:2}"; }

test_a_pod_of_two_containers_runs() {
    jq -n --arg image "$image" '
        def container($name; $memory; $cpu): {
            name: $name, image: $image, imagePullPolicy: "Never",
            resources: {limits: {memory: $memory, cpu: $cpu}},
            volumeMounts: [{name: "shared", mountPath: "/shared"}]};
        {apiVersion: "v1", kind: "Pod", metadata: {name: "shop"}, spec: {
            hostNetwork: true, volumes: [{name: "shared", emptyDir: {}}],
            securityContext: {seccompProfile: {type: "RuntimeDefault"}},
            containers: [
                container("front"; "32Mi"; "500m") + {readinessProbe: {periodSeconds: 3,
                    timeoutSeconds: 30, exec: {command: ["test", "-e", "/shared/open"]}}},
                container("back"; "48Mi"; "250m") + {securityContext: {runAsUser: 1000}}]}}' >pod.json
    mv pod.json "$manifests"
    eventually expect_output "$(lines true true)" pod '.containerStatuses[].started'
    expect_output 3 eval 'runtime list -q | wc -l'
}

test_each_container_has_its_limits_its_user_and_a_seccomp_filter() {
    local facts='cd /sys/fs/cgroup; echo $(cat memory.max cpu.max; id -u; grep Seccomp: /proc/1/status)'
    expect_output "$((32 << 20)) 50000 100000 0 Seccomp: 2" in_member front sh -c "$facts"
    expect_output "$((48 << 20)) 25000 100000 1000 Seccomp: 2" in_member back sh -c "$facts"
}

test_an_exec_probe_follows_what_the_other_container_does() {
    expect_output false member front .ready
    in_member back touch /shared/open
    eventually expect_output true member front .ready
    in_member back rm /shared/open
    eventually expect_output false member front .ready
}

test_a_container_that_ends_is_restarted() {
    in_member back kill -USR1 1 || true # the end of pid 1 may take this process with it
    eventually expect_output "1 10 true" member back \
        '"\(.restartCount) \(.lastState.terminated.exitCode) \(.started)"'
}

test_removing_the_pod_ends_its_containers() {
    rm "$manifests/pod.json"
    eventually expect_output "" ctr task list -q
}
