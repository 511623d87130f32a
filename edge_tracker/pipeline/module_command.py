"""Builds the command that runs one of this package's modules in a subprocess."""

from __future__ import annotations

import sys


def build_module_command(module_name: str) -> list[str]:
    """Like `python -m module_name`, but with this process's import path.

    With -m, a file such as random.py in the user's current directory would be imported. -P needs Python 3.11.
    """
    program = (
        f"import sys; sys.path[:] = {sys.path!a}; "
        f"import runpy; runpy.run_module({module_name!a}, run_name='__main__', alter_sys=True)"
    )
    return [sys.executable, "-c", program]
