"""Runs a module of this package in $EDGE_TRACKER_PEER_PYTHON, which has the packages of requirements.txt."""

import json
import os
import subprocess
import sys

from benchmarks.data_paths import PROJECT_DIRECTORY

PEER_ENVIRONMENT = {
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTHONPATH": str(PROJECT_DIRECTORY),
    "PYTHONWARNINGS": "ignore",
}


def run_peer_module(module_name, *arguments):
    """Return the JSON value that the module prints."""
    interpreter = os.environ.get("EDGE_TRACKER_PEER_PYTHON", sys.executable)
    command = [interpreter, "-m", f"benchmarks.peers.{module_name}", *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | PEER_ENVIRONMENT, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(
            f"{module_name} failed in {interpreter}; EDGE_TRACKER_PEER_PYTHON must name an interpreter that has the"
            " packages of benchmarks/peers/requirements.txt"
        )
    return json.loads(result.stdout)


def run_baseline(video_path, tracks_path, frame_stride=1):
    """Write the baseline pipeline's MOT rows to `tracks_path`, and return its CPU seconds without start-up."""
    return run_peer_module("baseline_pipeline", video_path, tracks_path, "--every", frame_stride)
