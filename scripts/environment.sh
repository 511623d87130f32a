# Sourced by scripts/demo, scripts/test and .ci/run. Changes to the root of the checkout.
cd "$(dirname "$0")/.."
. ./deploy/python.sh

DEFAULT_PYTHON_VERSION=$(cat .python-version)
PYTHON_DOWNLOAD_DIRECTORY=$PWD/.python

# install_debian_packages PACKAGE...
# Does nothing, and needs no root, if all of them are installed.
install_debian_packages() {
    dpkg-query -Wf '${Status}\n' "$@" 2>&1 | grep -qv 'ok installed' || return 0
    sudo_command=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo_command apt-get update -qq
    $sudo_command env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# activate_environment [VERSION]
# Puts a virtual environment on PATH, after creating it, or replacing one that has the wrong Python version.
# Without VERSION, any supported version is accepted, and the newest is preferred.
# The environment is .venv, or .venv-VERSION if VERSION differs from .python-version.
activate_environment() {
    accepted_versions=${1:-$SUPPORTED_PYTHON_VERSIONS}
    venv_directory=.venv
    if [ "${1:-$DEFAULT_PYTHON_VERSION}" != "$DEFAULT_PYTHON_VERSION" ]; then
        venv_directory=.venv-$1
    fi

    venv_version=$(get_python_version "$venv_directory/bin/python") || venv_version=unusable
    if ! contains_word "$accepted_versions" "$venv_version"; then
        # Select first, so that the existing environment is kept if there is no replacement.
        python_executable=$(select_python "$accepted_versions" "$PYTHON_DOWNLOAD_DIRECTORY")
        if [ -e "$venv_directory" ]; then
            echo "Replacing $venv_directory: its Python is $venv_version, expected one of: $accepted_versions" >&2
            rm -rf "$venv_directory"
        fi
        "$python_executable" -m venv --without-pip "$venv_directory"
    fi

    if [ ! -x "$venv_directory/bin/pip" ]; then
        venv_package=$(get_venv_package "$venv_directory/bin/python")
        [ -z "$venv_package" ] || install_debian_packages "$venv_package"
        "$venv_directory/bin/python" -m ensurepip --default-pip >/dev/null
    fi
    PATH="$PWD/$venv_directory/bin:$PATH"
}

# Installs the project and its test dependencies into the active environment.
install_test_dependencies() {
    if [ "$(get_python_version python)" = 3.10 ]; then
        # The library versions of a JetPack 6 sensor; see deploy/download-wheels.sh.
        python -m pip install -q --prefer-binary -e '.[test]' --constraint deploy/jetpack6.txt
        python -m pip install -q --no-deps 'opencv-python-headless>=4.13'
    else
        python -m pip install -q --prefer-binary -e '.[test]'
    fi
    # TrackEval depends on opencv-python (the GUI build), which would overwrite the headless one.
    python -m pip install -q --no-deps 'trackeval>=1.3'
}
