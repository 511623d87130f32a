import json
import shutil

import pytest

from tests.compatibility.scenarios import RELEASE_DIRECTORY


@pytest.fixture(scope="session")
def released_names():
    return json.loads((RELEASE_DIRECTORY / "names.json").read_text())


@pytest.fixture
def release_copy(tmp_path):
    """A writable copy of the release's files. Even reading a SQLite database can create files beside it."""
    return shutil.copytree(RELEASE_DIRECTORY, tmp_path / "release")
