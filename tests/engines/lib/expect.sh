# shellcheck shell=bash
# Assertions. Each runs a command, and ends the case, showing what differed, unless it did as told.

# Seconds after which a command or a wait counts as hung.
patience=${SAMPAN_PATIENCE:-90}

bounded() { timeout --foreground --kill-after 5 "$patience" "$@"; }

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

# Sets $status, and $output: both streams, less the carriage returns of a terminal.
capture() {
    command_line=$*
    status=0
    output=$("$@" 2>&1) || status=$?
    output=${output//$'\r'/}
}

differs() { fail "command:  $command_line" "expected: $1" "got:      status $status and" "$output"; }

# expect_output TEXT COMMAND...: it succeeds, and prints exactly that.
expect_output() {
    capture "${@:2}"
    [[ $status == 0 && $output == "$1" ]] || differs "status 0 and"$'\n'"$1"
}

# expect_exit STATUS REGEX COMMAND...
expect_exit() {
    capture "${@:3}"
    [[ $status == "$1" && $output =~ $2 ]] || differs "status $1 and a match for: $2"
}

# expect_match REGEX COMMAND...
expect_match() { expect_exit 0 "$@"; }

# expect_failure REGEX COMMAND...
expect_failure() {
    capture "${@:2}"
    [[ $status != 0 && $output =~ $1 ]] || differs "a failure and a match for: $1"
}

# expect_also REGEX: of the output that the last assertion saw.
expect_also() { [[ $output =~ $1 ]] || differs "a match for: $1"; }

# eventually COMMAND...: repeats a command or an assertion until it succeeds.
eventually() {
    local deadline=$((SECONDS + patience)) last
    until last=$("$@" 2>&1); do
        ((SECONDS < deadline)) || fail "still failing after $patience s: $*" "$last"
        # Under emulation, asking often would starve what is waited for.
        if in_guest; then sleep 1; else sleep 0.1; fi
    done
}

lines() { printf '%s\n' "$@"; }
