#!/bin/sh
# Builds an archive from which install.sh installs exactly the same versions on every sensor, without a network.
set -eu

print_usage() {
    cat <<END
usage: deploy/make-bundle.sh [--platform cpu|jetpack6|jetpack7] [--python VERSION] [--architecture arm64|amd64]
                             [--gpu-wheel FILE] OUTPUT.tar.gz

  --platform      which ONNX Runtime to include; default cpu
  --python        the sensors' Python version, such as 3.13; required for cpu, and JetPack's own otherwise
  --architecture  the sensors' architecture; default arm64
  --gpu-wheel     an onnxruntime-gpu wheel to use instead of the one from NVIDIA's index
END
}

PROJECT_DIRECTORY=$(dirname "$(dirname "$(readlink -f "$0")")")
# Ubuntu 22.04, on which JetPack 6 is based, has the oldest C library of the supported systems.
MAX_GLIBC_MINOR_VERSION=35
MIN_GLIBC_MINOR_VERSION=17

. "$PROJECT_DIRECTORY/deploy/python.sh"

exit_with_error() {
    echo "make-bundle.sh: $*" >&2
    exit 2
}

# list_pip_platform_options MACHINE
# pip does not infer that a system also accepts the wheels for an older C library.
list_pip_platform_options() {
    seq -f "--platform=manylinux_2_%g_$1" $MAX_GLIBC_MINOR_VERSION -1 $MIN_GLIBC_MINOR_VERSION
    echo "--platform=manylinux2014_$1 --platform=linux_$1"
}

platform=cpu
python_version=
architecture=arm64
gpu_wheel=
output_path=
while [ $# -gt 0 ]; do
    case $1 in
    --platform | --python | --architecture | --gpu-wheel)
        [ $# -gt 1 ] || exit_with_error "$1 needs a value"
        case $1 in
        --platform) platform=$2 ;;
        --python) python_version=$2 ;;
        --architecture) architecture=$2 ;;
        --gpu-wheel) gpu_wheel=$2 ;;
        esac
        shift
        ;;
    -h | --help)
        print_usage
        exit
        ;;
    -*) exit_with_error "unknown option $1; see --help" ;;
    *) output_path=$1 ;;
    esac
    shift
done

[ "$output_path" ] || exit_with_error "the output file is required; see --help"
[ -d "$(dirname "$output_path")" ] || exit_with_error "$(dirname "$output_path"): no such directory"
contains_word "$PLATFORMS" "$platform" || exit_with_error "--platform must be one of: $PLATFORMS; got '$platform'"
if [ "$gpu_wheel" ]; then
    [ -f "$gpu_wheel" ] || exit_with_error "--gpu-wheel: no such file: $gpu_wheel"
    [ "$platform" != cpu ] || exit_with_error "--gpu-wheel needs --platform jetpack6 or jetpack7"
fi
python_version=${python_version:-$(get_gpu_python_version "$platform" "$gpu_wheel")}
contains_word "$SUPPORTED_PYTHON_VERSIONS" "$python_version" ||
    exit_with_error "--python must be one of: $SUPPORTED_PYTHON_VERSIONS; got '$python_version'"
case $architecture in
arm64) machine=aarch64 ;;
amd64) machine=x86_64 ;;
*) exit_with_error "--architecture must be arm64 or amd64, got '$architecture'" ;;
esac

work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
trap 'exit 130' INT TERM HUP
bundle_directory=$work_directory/edge-tracker
mkdir -p "$bundle_directory/deploy/config" "$bundle_directory/systemd"

# pip evaluates a dependency's conditions for the interpreter that runs it, so that must have the sensors' version.
python_executable=$(select_python "$python_version" "$PROJECT_DIRECTORY/.python")
"$python_executable" -m venv "$work_directory/venv"
pip_python=$work_directory/venv/bin/python
sh "$PROJECT_DIRECTORY/deploy/download-wheels.sh" "$pip_python" "$bundle_directory/wheels" "$platform" "$gpu_wheel" \
    $(list_pip_platform_options $machine)
"$pip_python" -m pip --disable-pip-version-check --quiet download --dest "$bundle_directory/wheels" pip

for filename in install.sh make-venv.sh python.sh service-health.sh prohibit-swap.sh; do
    cp "$PROJECT_DIRECTORY/deploy/$filename" "$bundle_directory/deploy"
done
# The templates only. A checkout's deploy/config can also hold a container's passwords.
cp "$PROJECT_DIRECTORY/deploy/config/shared.yaml" "$PROJECT_DIRECTORY/deploy/config/site.yaml" \
    "$bundle_directory/deploy/config"
cp "$PROJECT_DIRECTORY/systemd/edge-tracker.service" "$bundle_directory/systemd"
echo "$platform $python_version $architecture" >"$bundle_directory/bundle.txt"
(
    cd "$bundle_directory"
    find bundle.txt deploy systemd wheels -type f -exec sha256sum {} + | LC_ALL=C sort -k 2 >SHA256SUMS
)
tar --create --gzip --file "$output_path" --owner 0 --group 0 --directory "$work_directory" edge-tracker
echo "Wrote $output_path for $platform, Python $python_version, $architecture."
