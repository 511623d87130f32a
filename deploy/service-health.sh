# Tests a release against this device's cameras and broker, before and after it starts. Sourced by deploy/install.sh.

# A release passes once it has run for this long without a restart and, if that is required, has been healthy.
STABLE_SECONDS=15
HEALTH_TIMEOUT_SECONDS=120

# run_release RELEASE_DIRECTORY COMMAND...
# Runs a command on the device's configuration. With systemd it runs as the service does, so that it tests the
# service's permissions and fills its engine cache.
run_release() {
    executable=$1/bin/edge-tracker
    shift
    set -- "$executable" "$@" --config $CONFIG_DIRECTORY/shared.yaml --config $CONFIG_DIRECTORY/site.yaml
    if is_systemd_running; then
        install -d -m 700 -o edge-tracker -g edge-tracker $STATE_DIRECTORY
        (cd / && runuser -u edge-tracker -- env STATE_DIRECTORY=$STATE_DIRECTORY "$@")
    else
        "$@"
    fi
}

# list_failed_subjects CHECK_OUTPUT
list_failed_subjects() {
    printf '%s\n' "$1" | sed -n 's/^FAIL  *\([^:]*\):.*/\1/p'
}

# pass_live_checks NEW_RELEASE_DIRECTORY PREVIOUS_RELEASE_DIRECTORY
# Succeeds unless a live check fails in the new release only. A camera that is down must not block an upgrade.
pass_live_checks() {
    has_live_check_passed=true
    if new_output=$(run_release "$1" check --live); then
        printf '%s\n' "$new_output"
        return 0
    fi
    has_live_check_passed=false
    printf '%s\n' "$new_output"
    new_failures=$(list_failed_subjects "$new_output")
    previous_failures=$(list_failed_subjects "$(run_release "$2" check --live 2>/dev/null)")
    [ "$new_failures" ] && ! printf '%s\n' "$new_failures" | grep -qvxF -e "$previous_failures"
}

# get_service_property NAME
get_service_property() {
    systemctl show edge-tracker --value --property "$1"
}

# was_service_healthy
# A release that is stopped, or that reports no status, is judged by the live checks.
was_service_healthy() {
    case $(get_service_property ActiveState):$(get_service_property StatusText) in
    active:healthy*) true ;;
    active:?*) false ;;
    *) $has_live_check_passed ;;
    esac
}

# start_and_verify_service STATUS_PATTERN
# Succeeds once one process has had a status that matches the shell pattern for STABLE_SECONDS.
start_and_verify_service() {
    systemctl restart edge-tracker || return 1
    main_pid=$(get_service_property MainPID)
    matching_seconds=0
    for _ in $(seq $HEALTH_TIMEOUT_SECONDS); do
        sleep 1
        [ "$(get_service_property ActiveState) $(get_service_property MainPID)" = "active $main_pid" ] || return 1
        case $(get_service_property StatusText) in
        *"; reload_error "*) return 1 ;;
        $1) matching_seconds=$((matching_seconds + 1)) ;;
        *) matching_seconds=0 ;;
        esac
        [ $matching_seconds -lt $STABLE_SECONDS ] || return 0
    done
    return 1
}
