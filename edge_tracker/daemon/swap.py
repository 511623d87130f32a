"""Keeps frames out of swap.

The systemd unit and the compose file prohibit swap through the memory cgroup. Raspberry Pi kernels boot without that
controller and silently ignore the limit, so the daemon also locks its memory.
"""

from __future__ import annotations

import contextlib
import ctypes
import re
import resource
import sys
from pathlib import Path

from edge_tracker.config import Config

# From <sys/mman.h>. With MCL_ONFAULT, pages are locked when they are first used, so the resident size does not grow.
MCL_CURRENT = 1
MCL_FUTURE = 2
MCL_ONFAULT = 4
CAP_IPC_LOCK = 14  # From <linux/capability.h>.

SWAPS_PATH = Path("/proc/swaps")
PROCESS_DIRECTORY = Path("/proc/self")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def keep_frames_out_of_swap(config: Config) -> str | None:
    """Lock this process's memory unless its cgroup prohibits swap. Return a warning if frames can still be swapped."""
    if sys.platform != "linux" or _is_swap_prohibited():
        return None
    is_locked = _lock_memory()  # also without active swap, which can be enabled later
    if not _is_swap_active():
        return None
    if not is_locked:
        return (
            "swap is active and this process may not lock its memory, so frames can reach the disk; "
            "run it as the installed service, or with `ulimit -l unlimited`, or run `swapoff --all`"
        )
    if any(camera.command for camera in config.cameras.values()):  # A subprocess does not inherit the lock.
        return (
            "swap is active, so the frames in a camera's `command` can reach the disk; "
            "run the daemon as the installed service, or run `swapoff --all`"
        )
    return None


def _is_swap_active() -> bool:
    try:
        _header, *swap_areas = SWAPS_PATH.read_text().splitlines()
    except FileNotFoundError:  # The kernel was built without swap.
        return False
    return bool(swap_areas)


def _is_swap_prohibited() -> bool:
    """Return whether this process's version 2 cgroup, or an ancestor, has a swap limit of zero."""
    with contextlib.suppress(OSError):
        for cgroup_name in re.findall(r"(?m)^0::/(.*)", (PROCESS_DIRECTORY / "cgroup").read_text()):
            cgroup = Path(cgroup_name)
            limit_paths = [CGROUP_ROOT / directory / "memory.swap.max" for directory in (cgroup, *cgroup.parents)]
            return any(path.exists() and path.read_text().strip() == "0" for path in limit_paths)
    return False


def _lock_memory() -> bool:
    """Lock all current and future pages. Under a finite limit this is not tried, since allocations would later fail."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    if hard_limit != resource.RLIM_INFINITY and not _has_lock_capability():
        return False
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (hard_limit, hard_limit))
    return ctypes.CDLL(None).mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0


def _has_lock_capability() -> bool:
    """Return whether the process has CAP_IPC_LOCK in the initial user namespace. In any other it has no effect."""
    try:
        [capabilities] = re.findall(r"CapEff:\s*(\w+)", (PROCESS_DIRECTORY / "status").read_text())
        is_initial_namespace = (PROCESS_DIRECTORY / "uid_map").read_text().split() == ["0", "0", str(2**32 - 1)]
    except OSError:
        return False
    return is_initial_namespace and bool(int(capabilities, 16) & (1 << CAP_IPC_LOCK))
