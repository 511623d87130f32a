"""Prevents core dumps, which would contain frames."""

from __future__ import annotations

import contextlib
import ctypes
import resource
import sys
from pathlib import Path

PR_SET_DUMPABLE = 4  # From <linux/prctl.h>.


def disable_core_dumps() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        # RLIMIT_CORE does not apply when the kernel pipes dumps to a handler, such as systemd-coredump.
        # A camera's subprocess inherits the filter, which excludes all memory from a dump, but not the dumpable flag.
        with contextlib.suppress(OSError):
            Path("/proc/self/coredump_filter").write_text("0")
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
