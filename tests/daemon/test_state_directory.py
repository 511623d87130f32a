import numpy as np
import pytest

from edge_tracker.daemon.state_directory import VIEW_FORMAT_VERSION, load_view_file, lock_state_directory
from edge_tracker.errors import UserError


def test_corrupt_view_file_loads_as_empty(tmp_path):
    (tmp_path / "view.npz").write_bytes(b"PK\3\4 truncated")
    assert load_view_file(tmp_path / "view.npz") == {}


def test_view_file_of_a_newer_format_is_rejected(tmp_path):
    np.savez(tmp_path / "view.npz", format=VIEW_FORMAT_VERSION + 1)
    with pytest.raises(UserError, match="newer edge-tracker"):
        load_view_file(tmp_path / "view.npz")


def test_state_directory_lock_is_exclusive_until_released(tmp_path):
    with lock_state_directory(tmp_path):  # noqa: SIM117 - the nesting is what is tested
        with pytest.raises(UserError, match="in use by another"), lock_state_directory(tmp_path):
            pass
    with lock_state_directory(tmp_path):
        pass
