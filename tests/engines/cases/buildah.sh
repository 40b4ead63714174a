# shellcheck shell=bash disable=SC2016,SC2154 # the container's shell expands the quoted words

# Buildah 1.28 asks for ambient capabilities that cannot be raised, and a runtime must warn of that.
unwarned() { "$@" 2>&1 | sed '/warning.*ambient/d'; }

buildah_run() { unwarned engine run --network none "$@"; }

test_run_changes_the_working_container() {
    engine from --name box "$image"
    expect_output 1 buildah_run box sh -c 'echo $$; echo kept >/file'
    expect_output "$(lines kept typed)" buildah_run box cat /file - <<<typed
}

test_run_passes_the_user_a_volume_and_the_exit_code() {
    echo host >file
    engine from --name box "$image"
    expect_exit 5 "1000 /home/app host" buildah_run --user app -v "$PWD:/data:ro" box sh -c \
        'echo $(id -u) $HOME $(cat /data/file); exit 5'
}

test_run_gives_a_terminal() {
    engine from --name box "$image"
    mkfifo keys
    expect_output /dev/pts/0 unwarned on_terminal run --network none --terminal box tty <>keys
}

test_build_runs_its_steps_with_sampan() {
    build_through_sampan engine build --network none -t built .
    engine from --name box built
    expect_output built buildah_run box cat /result
}

test_a_step_that_cannot_start_fails_the_build_and_says_why() {
    lines "FROM $image" 'RUN ["/broken/dos"]' >Dockerfile
    expect_failure CRLF engine build --network none .
}
