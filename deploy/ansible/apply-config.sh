#!/bin/sh
# Makes the service run the configuration with the given hash. It reloads, and restarts only if that is not enough.
# It prints each action that it takes.
#
#   apply-config.sh CONFIG_HASH changed|unchanged
set -eu

config_hash=$1
file_state=$2
TIMEOUT_SECONDS=1800 # A new model can need a new TensorRT engine.

get_status() {
    systemctl show edge-tracker --value --property StatusText
}

run_action() {
    echo "systemctl $1 edge-tracker"
    systemctl "$1" edge-tracker
}

status=$(get_status)
if ! systemctl is-active --quiet edge-tracker; then
    run_action restart
elif [ "$file_state" = changed ] || [ "${status##*; config }" != "$config_hash" ]; then
    run_action reload
fi

# The daemon's status is `reloading` from the signal until the result.
has_restarted=false
for _ in $(seq $TIMEOUT_SECONDS); do
    sleep 1
    systemctl is-active --quiet edge-tracker || break
    case $(get_status) in
    '' | reloading) ;;
    *"; config $config_hash") exit 0 ;;
    *"; reload_error restart_required")
        ! $has_restarted || break
        has_restarted=true
        run_action restart
        ;;
    *) break ;;
    esac
done
echo "the service does not run configuration $config_hash ($(get_status)): see journalctl -u edge-tracker" >&2
exit 1
