#!/bin/sh
# Creates the virtual environment for the installer and for the container image.
#
#   [PYTHON=EXECUTABLE] make-venv.sh DIRECTORY cpu|jetpack6|jetpack7 [GPU_WHEEL]
#
# In an unpacked bundle it installs the bundle's wheels, and needs neither a network nor the system's pip.
set -eu

venv_directory=$1
platform=$2
gpu_wheel=${3:-}
project_directory=$(dirname "$(dirname "$(readlink -f "$0")")")
venv_python=$venv_directory/bin/python

if [ -e "$project_directory/bundle.txt" ]; then
    wheel_directory=$project_directory/wheels
    "${PYTHON:-python3}" -m venv --without-pip "$venv_directory"
    pip_path=$(echo "$wheel_directory"/pip-*.whl)
else
    # /tmp can be too small for the wheels.
    wheel_directory=$venv_directory/wheels
    "${PYTHON:-python3}" -m venv "$venv_directory"
    sh "$project_directory/deploy/download-wheels.sh" "$venv_python" "$wheel_directory" "$platform" "$gpu_wheel"
    pip_path=
fi
PYTHONPATH=$pip_path "$venv_python" -m pip --disable-pip-version-check --no-cache-dir --quiet \
    install --no-index --no-deps --no-compile "$wheel_directory"/*.whl
rm -rf "$venv_directory/wheels"

# The service cannot write bytecode to this directory, so compile it now. Errors in unused modules are ignored.
find "$venv_directory"/lib/python3*/site-packages -path '*/scipy/*' -name tests -type d -prune -exec rm -r {} +
"$venv_python" -m compileall -qq -j 0 -x '/(tests?|f2py|distutils|transformers|backend)/' "$venv_directory/lib" || true
