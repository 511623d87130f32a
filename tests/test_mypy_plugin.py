"""scripts/mypy_plugin.py accepts valid numpy arithmetic, and hides no error."""

import re
import subprocess
import sys
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).parents[1]
TIMEOUT_SECONDS = 200

SOURCE = """
import numpy as np

def compute(a: np.ndarray, b: np.ndarray) -> None:
    array: np.ndarray = np.sqrt(np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], 2 * b[..., 0]))
    text: str = np.maximum(a, b)  # error
    other_text: str = np.isnan(a)  # error
    np.maximum(a)  # error
    np.maximum(a, b, order=5)  # error
    np.maximum(a, undefined_name)  # error
    np.maximum(a, len(5))  # error
    np.zeros(3) - {1: 2}  # error
"""


def test_mypy_reports_exactly_the_marked_lines(tmp_path):
    source_path = tmp_path / "example.py"
    source_path.write_text(SOURCE)
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path / "cache", source_path]

    result = subprocess.run(command, cwd=PROJECT_DIRECTORY, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)

    expected_line_numbers = {number for number, line in enumerate(SOURCE.split("\n"), 1) if line.endswith("# error")}
    assert set(map(int, re.findall(r":(\d+): error", result.stdout))) == expected_line_numbers, result.stdout
