#!/bin/sh
# Builds the project's wheel, and downloads the wheels of its dependencies for the Python version of PIP_PYTHON.
#
#   download-wheels.sh PIP_PYTHON DIRECTORY cpu|jetpack6|jetpack7 GPU_WHEEL [PIP_OPTION...]
#
# GPU_WHEEL may be empty. The options select another machine's wheels.
set -eu

pip_python=$1
wheel_directory=$2
platform=$3
gpu_wheel=$4
shift 4
project_directory=$(dirname "$(dirname "$(readlink -f "$0")")")

run_pip() {
    "$pip_python" -m pip --disable-pip-version-check --no-cache-dir --quiet "$@"
}

download_wheels() {
    run_pip download --only-binary :all: --dest "$wheel_directory" "$@"
}

# replace_onnxruntime INDEX_PATH VERSION [PIP_OPTION...]
replace_onnxruntime() {
    index_url=https://pypi.jetson-ai-lab.io/$1
    requirement="onnxruntime-gpu==$2"
    shift 2
    rm "$wheel_directory"/onnxruntime-*.whl # onnxruntime and onnxruntime-gpu install the same files.
    if [ "$gpu_wheel" ]; then
        cp "$gpu_wheel" "$wheel_directory"
    else
        download_wheels --no-deps --index-url "$index_url" "$requirement" "$@"
    fi
}

run_pip wheel --no-deps --wheel-dir "$wheel_directory" "$project_directory"
project_wheel=$(echo "$wheel_directory"/edge_tracker-*.whl)

# On a GPU, the bundled model is converted to float. That needs onnx, which the quantize extra provides.
# The onnxruntime-gpu versions are pinned, because later ones on PyPI have no TensorRT provider.
case $platform in
cpu)
    download_wheels "$project_wheel" "$@"
    ;;
jetpack6)
    download_wheels "${project_wheel}[quantize]" --constraint "$project_directory/deploy/jetpack6.txt" "$@"
    # Earlier versions corrupt a stream that changes resolution. These declare numpy 2, but run on 1.26.
    rm "$wheel_directory"/opencv_python_headless-*.whl
    download_wheels --no-deps 'opencv-python-headless>=4.13' "$@"
    replace_onnxruntime jp6/cu126 '1.23.*' "$@"
    ;;
jetpack7)
    download_wheels "${project_wheel}[quantize]" "$@"
    replace_onnxruntime sbsa/cu130 '1.24.*' "$@"
    ;;
*)
    echo "download-wheels.sh: the platform must be cpu, jetpack6 or jetpack7, got '$platform'" >&2
    exit 2
    ;;
esac
