# Selects or downloads a Python interpreter. Sourced by the installer, make-bundle.sh and scripts/environment.sh.

# The versions for which every dependency has wheels, newest first. ONNX Runtime has none for 3.15 yet.
SUPPORTED_PYTHON_VERSIONS="3.14 3.13 3.12 3.11 3.10"
PLATFORMS="cpu jetpack6 jetpack7"

# contains_word LIST WORD
contains_word() {
    case " $1 " in
    *" $2 "*) return 0 ;;
    *) return 1 ;;
    esac
}

# get_gpu_python_version PLATFORM GPU_WHEEL
# Prints the Python version that the platform's onnxruntime-gpu wheel requires, or nothing for the platform cpu.
get_gpu_python_version() {
    wheel_version=$(basename "$2" | sed -n 's/.*-cp3\([0-9]*\)-cp3.*/3.\1/p')
    case $1 in
    jetpack6) echo "${wheel_version:-3.10}" ;;
    jetpack7) echo "${wheel_version:-3.12}" ;;
    esac
}

# get_python_version EXECUTABLE
# Prints MAJOR.MINOR. Fails if EXECUTABLE does not run (a pyenv shim of an inactive version), or is a build without
# ONNX Runtime wheels (PyPy, or free-threaded CPython).
get_python_version() {
    "$1" -I -c '
import sys, sysconfig
if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit(1)
print("%d.%d" % sys.version_info[:2])' </dev/null 2>/dev/null
}

# list_python_candidates VERSION DOWNLOAD_DIRECTORY
# Prints one path per line, in order of preference. The paths need not exist.
list_python_candidates() {
    printf '%s\n' "$PATH" | tr : '\n' | sed "s|\$|/python$1|"
    printf '%s\n' "${PYENV_ROOT:-${HOME:-}/.pyenv}/versions/$1"*"/bin/python$1"
    printf '%s\n' "$2/cpython-$1"*"/bin/python$1"
    command -v python3 || true
}

# find_python VERSIONS DOWNLOAD_DIRECTORY [FILTER_COMMAND]
# Prints the resolved path of an interpreter of the first of VERSIONS that is installed, or fails.
# FILTER_COMMAND receives that path, and rejects it by failing.
find_python() (
    for version in $1; do
        list_python_candidates "$version" "$2" | while IFS= read -r candidate; do
            [ -x "$candidate" ] || continue
            [ "$(get_python_version "$candidate")" = "$version" ] || continue
            # Resolve shims and virtual environments, which can change or disappear later.
            executable=$("$candidate" -I -c 'import os, sys; print(os.path.realpath(sys._base_executable))' </dev/null)
            "${3:-true}" "$executable" || continue
            printf '%s\n' "$executable"
            break
        done | grep . && exit 0
    done
    exit 1
)

# download_python VERSION DOWNLOAD_DIRECTORY
# Downloads an interpreter with uv. If uv is not installed, it is installed from PyPI into a temporary directory.
download_python() (
    echo "No suitable Python is installed. Downloading Python $1 into $2 with uv." >&2
    uv_command=uv
    if ! uv --version >/dev/null 2>&1; then
        uv_directory=$(mktemp -d) || exit 1
        trap 'rm -rf "$uv_directory"' EXIT
        python3 -m venv "$uv_directory" >&2 || exit 1
        "$uv_directory/bin/python" -m pip install --quiet --only-binary :all: uv >&2 || exit 1
        uv_command=$uv_directory/bin/uv
    fi
    "$uv_command" python install --no-bin --install-dir "$2" "$1" >&2
)

# select_python VERSIONS DOWNLOAD_DIRECTORY [FILTER_COMMAND]
# Like find_python, but downloads the first of VERSIONS if none is installed, and explains a failure.
select_python() (
    find_python "$@" && exit 0
    preferred_version=${1%% *}
    download_python "$preferred_version" "$2" && find_python "$@" && exit 0
    cat >&2 <<END
error: edge-tracker needs CPython $(echo "$1" | sed 's/ / or /g'). No usable one is installed, and the download failed.
Install one in any of these ways, so that python$preferred_version is on PATH, then run this command again:
  sudo apt-get install python$preferred_version python$preferred_version-venv    (if your distribution has it)
  uv python install $preferred_version    (https://docs.astral.sh/uv/)
  build it from https://www.python.org/downloads/source/
END
    exit 1
)

# get_venv_package EXECUTABLE
# Debian packages each interpreter's ensurepip module separately. Prints that package's name if the module is missing.
get_venv_package() {
    "$1" -I -c 'import ensurepip' 2>/dev/null || echo "python$(get_python_version "$1")-venv"
}
