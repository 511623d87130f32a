#!/bin/sh
# Installs, upgrades or removes edge-tracker as a systemd service. It is idempotent.
set -eu
umask 022

print_usage() {
    cat <<END
usage: sudo deploy/install.sh [--platform cpu|jetpack6|jetpack7] [--gpu-wheel FILE]
       sudo deploy/install.sh --bundle FILE
       sudo deploy/install.sh --remove | --purge

  --platform   which ONNX Runtime to install; by default the one for this board
  --gpu-wheel  an onnxruntime-gpu wheel to use instead of the one from NVIDIA's index
  --bundle     install from an archive that make-bundle.sh wrote, without a network
  --remove     remove the program; keep the configuration and undelivered messages
  --purge      also remove the configuration and undelivered messages
END
}

PROJECT_DIRECTORY=$(dirname "$(dirname "$(readlink -f "$0")")")
INSTALL_DIRECTORY=/opt/edge-tracker
CURRENT_RELEASE=$INSTALL_DIRECTORY/current
CONFIG_DIRECTORY=/etc/edge-tracker
STATE_DIRECTORY=/var/lib/edge-tracker
STATE_BACKUP_DIRECTORY=/var/lib/edge-tracker.backup
REJECTED_STATE_DIRECTORY=/var/lib/edge-tracker.rejected
UNIT_PATH=/etc/systemd/system/edge-tracker.service
ENABLED_UNITS_DIRECTORY=/etc/systemd/system/multi-user.target.wants
LAUNCHER_PATH=/usr/local/bin/edge-tracker
BUNDLE_DESCRIPTION_PATH=$PROJECT_DIRECTORY/bundle.txt
MIN_JETPACK_6_REVISION=4 # Jetson Linux 36.4 is JetPack 6.1, the first with the cuDNN 9 that the GPU wheel needs.

. "$PROJECT_DIRECTORY/deploy/python.sh"
. "$PROJECT_DIRECTORY/deploy/service-health.sh"

exit_with_error() {
    echo "install.sh: $*" >&2
    exit 1
}

# False while a disk image is being built.
is_systemd_running() {
    [ -d /run/systemd/system ]
}

is_bundle() {
    [ -e "$BUNDLE_DESCRIPTION_PATH" ]
}

# True if site.yaml is the template of this or an earlier release: the commented example, and no settings.
is_site_config_unedited() {
    grep -q '^# sensor_id: ' $CONFIG_DIRECTORY/site.yaml &&
        ! grep -q '^[[:space:]]*[^#[:space:]]' $CONFIG_DIRECTORY/site.yaml
}

detect_platform() {
    case $(sed -n '1s/^# R\([0-9]*\).*/\1/p' /etc/nv_tegra_release 2>/dev/null) in
    '') echo cpu ;;
    36)
        revision=$(sed -n '1s/.*REVISION: \([0-9]*\).*/\1/p' /etc/nv_tegra_release)
        if [ "${revision:-$MIN_JETPACK_6_REVISION}" -lt $MIN_JETPACK_6_REVISION ]; then
            exit_with_error "the GPU needs JetPack 6.1 or later: upgrade JetPack, or pass --platform cpu"
        fi
        echo jetpack6
        ;;
    38 | 39) echo jetpack7 ;;
    *) exit_with_error "this Jetson runs neither JetPack 6 nor 7: flash one of them, or pass --platform" ;;
    esac
}

install_debian_packages() {
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@"
}

# Prints the Python versions that the platform's ONNX Runtime wheel supports, in order of preference.
list_platform_python_versions() {
    system_version=$(get_python_version /usr/bin/python3) || system_version=unusable
    if [ "$platform" != cpu ]; then
        get_gpu_python_version "$platform" "$gpu_wheel"
    elif contains_word "$SUPPORTED_PYTHON_VERSIONS" "$system_version"; then
        echo "$system_version" # The distribution's interpreter receives its security updates.
    else
        echo "$SUPPORTED_PYTHON_VERSIONS"
    fi
}

# is_visible_to_service EXECUTABLE
# The unit's ProtectHome hides these directories, and with them the interpreters of pyenv.
is_visible_to_service() {
    case $1 in
    /home/* | /root/* | /run/user/*)
        echo "Skipping $1: the service cannot read home directories." >&2
        return 1
        ;;
    esac
}

# Sets python_executable.
prepare_python() {
    case $(dpkg --print-architecture) in
    arm64 | amd64) ;;
    *) exit_with_error "ONNX Runtime needs a 64-bit Debian, Ubuntu or Raspberry Pi OS" ;;
    esac
    if [ ! -e /etc/ssl/certs/ca-certificates.crt ] || [ ! -x /usr/bin/python3 ]; then
        install_debian_packages python3-venv ca-certificates
    fi
    accepted_versions=$(list_platform_python_versions)
    python_executable=$(
        PATH=/usr/bin:$PATH
        select_python "$accepted_versions" $INSTALL_DIRECTORY/python is_visible_to_service
    )
    venv_package=$(get_venv_package "$python_executable")
    [ -z "$venv_package" ] || install_debian_packages "$venv_package"
}

# Verifies the unpacked bundle that contains this script, and sets platform and python_executable from it.
prepare_bundle() {
    [ -z "$platform$gpu_wheel" ] || exit_with_error "--platform and --gpu-wheel are fixed when a bundle is built"
    (cd "$PROJECT_DIRECTORY" && sha256sum --check --quiet SHA256SUMS) || exit_with_error "the bundle is damaged"
    read -r platform bundle_python_version bundle_architecture <"$BUNDLE_DESCRIPTION_PATH"
    architecture=$(dpkg --print-architecture)
    if [ "$architecture" != "$bundle_architecture" ]; then
        exit_with_error "the bundle is for $bundle_architecture; build one with --architecture $architecture"
    fi
    python_executable=$(
        PATH=/usr/bin:$PATH
        find_python "$bundle_python_version" $INSTALL_DIRECTORY/python is_visible_to_service
    ) || exit_with_error "the bundle needs Python $bundle_python_version;" \
        "install it, or build a bundle with --python $(get_python_version /usr/bin/python3)"
}

create_user_and_config() {
    for group in video render edge-tracker; do
        groupadd --system --force $group
    done
    if ! getent passwd edge-tracker >/dev/null; then
        useradd --system --gid edge-tracker --groups video,render --home-dir $STATE_DIRECTORY \
            --shell /usr/sbin/nologin edge-tracker
    fi
    install -d -m 750 -g edge-tracker $CONFIG_DIRECTORY
    for filename in shared.yaml site.yaml; do
        if [ ! -e $CONFIG_DIRECTORY/$filename ]; then
            install -m 640 -g edge-tracker "$PROJECT_DIRECTORY/deploy/config/$filename" $CONFIG_DIRECTORY
        fi
    done
}

# Hashes every input of a release's environment, so that an unchanged release is not rebuilt.
compute_release_hash() {
    {
        echo "$platform $python_executable $(get_python_version "$python_executable")"
        [ -z "$gpu_wheel" ] || cat "$gpu_wheel"
        cd "$PROJECT_DIRECTORY"
        if is_bundle; then
            cat SHA256SUMS
        else
            find edge_tracker models/*.onnx pyproject.toml systemd deploy/*.sh deploy/jetpack6.txt \
                -type f ! -name '*.pyc' -exec sha256sum {} + | LC_ALL=C sort
        fi
    } | sha256sum | cut -c 1-12
}

# Prints the execution provider on which $release_directory has really loaded the model.
print_provider() {
    if $is_configured; then
        model_info=$(run_release "$release_directory" model info)
    else
        model_info=$("$release_directory/bin/edge-tracker" model info)
    fi
    provider=$(printf '%s\n' "$model_info" | sed -n 's/^provider  *//p')
    echo "The detector ran on the provider: $provider"
    if [ "$platform" != cpu ] && [ "$provider" != tensorrt ]; then
        echo "TensorRT is not in use. Unless detector.provider prevents it: sudo apt install nvidia-jetpack" >&2
    fi
}

# Builds $release_directory, and fails unless it loads the detector and passes the checks that the current one passes.
build_release() {
    echo "Building $release_directory for $platform with $python_executable"
    rm -rf "$release_directory"
    trap 'rm -rf "$release_directory"; echo "install.sh: failed; any previous release is still active" >&2' EXIT
    PYTHON=$python_executable sh "$PROJECT_DIRECTORY/deploy/make-venv.sh" "$release_directory" "$platform" "$gpu_wheel"
    install -m 755 "$PROJECT_DIRECTORY/deploy/prohibit-swap.sh" "$release_directory/bin"
    print_provider
    if $is_configured; then
        run_release "$release_directory" check >/dev/null
    fi
    if $is_live_upgrade && ! pass_live_checks "$release_directory" "$previous_release"; then
        exit_with_error "a live check fails in the new release only"
    fi
    sync --file-system "$release_directory"
    trap - EXIT
}

# activate_release RELEASE_DIRECTORY UNIT_FILE
activate_release() {
    ln -sfn "$1" $INSTALL_DIRECTORY/next
    mv -T $INSTALL_DIRECTORY/next $CURRENT_RELEASE
    install -D -m 644 "$2" $UNIT_PATH
    ln -sf $CURRENT_RELEASE/bin/edge-tracker $LAUNCHER_PATH
    mkdir -p $ENABLED_UNITS_DIRECTORY
    ln -sf $UNIT_PATH $ENABLED_UNITS_DIRECTORY/
    reload_systemd
}

# Switches the running service to $release_directory, and back to $previous_release unless it is as healthy as before.
upgrade_running_service() {
    expected_status='?*'
    if was_service_healthy; then
        expected_status='healthy*'
    fi
    cp $UNIT_PATH "$previous_release/edge-tracker.service"
    # The new release may migrate the state to a format that the previous one rejects.
    rm -rf $STATE_BACKUP_DIRECTORY
    systemctl stop edge-tracker
    trap 'rm -rf $STATE_BACKUP_DIRECTORY; systemctl start edge-tracker' EXIT
    cp -a $STATE_DIRECTORY $STATE_BACKUP_DIRECTORY
    trap roll_back_release EXIT
    activate_release "$release_directory" "$PROJECT_DIRECTORY/systemd/edge-tracker.service"
    echo "Waiting for the new release to report its health."
    if ! start_and_verify_service "$expected_status"; then
        status=$(get_service_property StatusText)
        exit_with_error "the new release is unhealthy (${status:-no status}): see journalctl -u edge-tracker"
    fi
    trap - EXIT
    rm -rf $STATE_BACKUP_DIRECTORY
}

roll_back_release() {
    set +e
    trap '' INT TERM HUP PIPE # A closed SSH session must not leave the sensor stopped.
    systemctl stop edge-tracker
    activate_release "$previous_release" "$previous_release/edge-tracker.service"
    rm -rf "$release_directory"
    # The current state is preferred, since it has the counts that the new release made.
    if ! start_and_verify_service '*'; then
        systemctl stop edge-tracker
        rm -rf $REJECTED_STATE_DIRECTORY
        mv $STATE_DIRECTORY $REJECTED_STATE_DIRECTORY
        mv $STATE_BACKUP_DIRECTORY $STATE_DIRECTORY
        systemctl restart edge-tracker
        echo "install.sh: restored the state from before the upgrade; the newer one is in $REJECTED_STATE_DIRECTORY" >&2
    fi
    rm -rf $STATE_BACKUP_DIRECTORY
    echo "install.sh: rolled back to $previous_release" >&2
}

reload_systemd() {
    if is_systemd_running; then
        systemctl daemon-reload
    fi
}

install_service() {
    trap 'exit 130' INT TERM HUP PIPE
    if is_bundle; then
        prepare_bundle
    else
        platform=${platform:-$(detect_platform)}
        if [ "$gpu_wheel" ] && [ "$platform" = cpu ]; then
            exit_with_error "--gpu-wheel needs --platform jetpack6 or jetpack7"
        fi
        prepare_python
    fi
    create_user_and_config
    release_directory=$INSTALL_DIRECTORY/release-$(compute_release_hash)
    previous_release=$(readlink $CURRENT_RELEASE) || previous_release=
    is_configured=false
    is_live_upgrade=false
    if [ "$previous_release" ] && run_release "$previous_release" check >/dev/null 2>&1; then
        is_configured=true
        if is_systemd_running && [ -e $UNIT_PATH ] && ! is_site_config_unedited; then
            is_live_upgrade=true
        fi
    fi

    systemctl_action=start
    if [ "$previous_release" != "$release_directory" ]; then
        build_release
        if $is_live_upgrade; then
            upgrade_running_service
        else
            systemctl_action=restart
        fi
    fi
    activate_release "$release_directory" "$PROJECT_DIRECTORY/systemd/edge-tracker.service"
    find $INSTALL_DIRECTORY -maxdepth 1 -name 'release-*' ! -path "$release_directory" -exec rm -rf {} +

    if is_site_config_unedited || ! run_release $CURRENT_RELEASE check; then
        echo "Installed. Edit shared.yaml and site.yaml in $CONFIG_DIRECTORY, then: sudo systemctl restart edge-tracker"
    elif is_systemd_running; then
        systemctl $systemctl_action edge-tracker ||
            exit_with_error "installed, but the service did not start: see journalctl -u edge-tracker"
        echo "Installed and running."
    else
        echo "Installed. The service starts at the next boot."
    fi
}

# Unpacks $bundle_path, and runs the installer that it contains.
install_bundle() {
    [ -z "$platform$gpu_wheel" ] || exit_with_error "--platform and --gpu-wheel are fixed when a bundle is built"
    unpack_directory=$(mktemp -d -p $INSTALL_DIRECTORY)
    trap 'rm -rf "$unpack_directory"' EXIT
    trap 'exit 130' INT TERM HUP
    tar --extract --file "$bundle_path" --no-same-owner --directory "$unpack_directory" &&
        [ -e "$unpack_directory/edge-tracker/bundle.txt" ] ||
        exit_with_error "--bundle: $bundle_path is damaged, or was not written by make-bundle.sh"
    flock --unlock 9
    sh "$unpack_directory/edge-tracker/deploy/install.sh"
}

remove_service() {
    if is_systemd_running && [ -e $UNIT_PATH ]; then
        systemctl stop edge-tracker
    fi
    rm -rf $INSTALL_DIRECTORY $LAUNCHER_PATH $UNIT_PATH $ENABLED_UNITS_DIRECTORY/edge-tracker.service \
        /var/cache/edge-tracker
    reload_systemd
}

purge_service() {
    remove_service
    rm -rf $CONFIG_DIRECTORY $STATE_DIRECTORY $STATE_BACKUP_DIRECTORY $REJECTED_STATE_DIRECTORY $UNIT_PATH.d
    if getent passwd edge-tracker >/dev/null; then
        userdel edge-tracker
    fi
    if getent group edge-tracker >/dev/null; then
        groupdel edge-tracker
    fi
}

operation=install_service
platform=
gpu_wheel=
while [ $# -gt 0 ]; do
    case $1 in
    --platform)
        platform=${2:-}
        contains_word "$PLATFORMS" "$platform" ||
            exit_with_error "--platform must be one of: $PLATFORMS; got '$platform'"
        shift
        ;;
    --gpu-wheel)
        [ -f "${2:-}" ] || exit_with_error "--gpu-wheel: no such file: ${2:-}"
        gpu_wheel=$(readlink -f "$2")
        shift
        ;;
    --bundle)
        [ -f "${2:-}" ] || exit_with_error "--bundle: no such file: ${2:-}"
        bundle_path=$2
        operation=install_bundle
        shift
        ;;
    --remove) operation=remove_service ;;
    --purge) operation=purge_service ;;
    -h | --help)
        print_usage
        exit
        ;;
    *)
        print_usage >&2
        exit 2
        ;;
    esac
    shift
done
[ "$(id -u)" = 0 ] || exit_with_error "root is required: run it with sudo"
mkdir -p $INSTALL_DIRECTORY
exec 9<$INSTALL_DIRECTORY
flock --nonblock 9 || exit_with_error "another install.sh is running"
$operation
