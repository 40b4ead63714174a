# shellcheck shell=bash disable=SC2154 # the libraries set the globals

running_tasks() {
    engine service ps --filter desired-state=running --format '{{.Node}} {{.CurrentState}}' web |
        awk '$2 == "Running" { print $1 }' | sort | xargs
}

# expect_tasks_run_by_sampan NODE COUNT
expect_tasks_run_by_sampan() (
    use_docker "$1"
    mapfile -t ids < <(engine ps -q)
    expect_output "$2" echo "${#ids[@]}"
    for id in "${ids[@]}"; do expect_run_by_sampan "$id"; done
)

test_a_service_spreads_over_both_nodes() {
    eventually expect_output "$(lines Ready Ready)" engine node ls --format '{{.Status}}'
    engine service create --detach --name web --replicas 4 --network host --no-resolve-image \
        --restart-delay 0s --health-cmd true --health-interval 500ms "$image" idle
    eventually expect_output "manager manager worker worker" running_tasks
    expect_tasks_run_by_sampan manager 2
    expect_tasks_run_by_sampan worker 2
}

test_the_tasks_of_a_stopped_node_are_replaced() {
    stop_daemon worker
    state_root=${state_root/manager/worker} expect_output "" runtime list -q
    eventually expect_output "manager manager manager manager" running_tasks
    expect_tasks_run_by_sampan manager 4
}

test_removing_the_service_ends_its_tasks() {
    engine service rm web
    eventually expect_output "" engine ps -q
}
