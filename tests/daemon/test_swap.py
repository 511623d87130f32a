"""Each case runs in a subprocess, because a memory lock applies to the whole process."""

import json
import resource
import subprocess
import sys

import pytest

TIMEOUT_SECONDS = 100

# Prints the warning, and whether a frame that is allocated afterwards is in a locked mapping.
SCRIPT = """
import json, re, sys
from pathlib import Path

import numpy as np

from edge_tracker.config import Config
from edge_tracker.daemon import swap

swap.SWAPS_PATH = Path(sys.argv[1], "swaps")
swap.CGROUP_ROOT = Path(sys.argv[1], "cgroup")
warning = swap.keep_frames_out_of_swap(Config(cameras={"north": json.loads(sys.argv[2])}))
frame = np.ones((1080, 1920, 3), np.uint8)
mappings = re.findall(r"(?ms)^(\\w+)-(\\w+) .*?^VmFlags:(.*?)$", Path("/proc/self/smaps").read_text())
[flags] = [flags for start, end, flags in mappings if int(start, 16) <= frame.ctypes.data < int(end, 16)]
print(json.dumps([warning, "lo" in flags.split()]))
"""


def run_script(directory, *, is_swap_active=True, camera=None, wrapper_command=()):
    (directory / "swaps").write_text("Filename Type Size\n" + "/var/swap file 1\n" * is_swap_active)
    command = [*wrapper_command, sys.executable, "-c", SCRIPT, directory, json.dumps(camera or {})]
    return json.loads(subprocess.check_output(command, timeout=TIMEOUT_SECONDS))


def can_lock_all_memory():
    code = "import ctypes, mmap; memory = mmap.mmap(-1, 2**30); exit(ctypes.CDLL(None).mlockall(5))"
    _, hard_limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    is_privileged = subprocess.run(["prlimit", "--memlock=4096", sys.executable, "-c", code]).returncode == 0
    return is_privileged or hard_limit == resource.RLIM_INFINITY


def test_frames_are_locked_if_that_is_permitted_and_otherwise_a_warning_is_given(tmp_path):
    warning, is_locked = run_script(tmp_path)
    assert is_locked == can_lock_all_memory()
    assert (warning is None) == is_locked


def test_camera_command_causes_a_warning_because_it_does_not_inherit_the_lock(tmp_path):
    warning, _ = run_script(tmp_path, camera={"command": ["rpicam-vid"], "size": [64, 64]})
    assert "can reach the disk" in warning


@pytest.mark.parametrize("is_swap_active", [True, False])
def test_finite_limit_locks_nothing_and_warns_only_if_swap_is_active(tmp_path, is_swap_active):
    unprivileged_command = ["unshare", "--map-root-user", "prlimit", "--memlock=65536"]
    warning, is_locked = run_script(tmp_path, is_swap_active=is_swap_active, wrapper_command=unprivileged_command)
    assert not is_locked
    assert (warning is not None) == is_swap_active


def test_cgroup_limit_of_zero_needs_no_lock(tmp_path):
    (tmp_path / "cgroup").mkdir()
    (tmp_path / "cgroup/memory.swap.max").write_text("0\n")
    assert run_script(tmp_path) == [None, False]
