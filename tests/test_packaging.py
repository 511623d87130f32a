"""The package works when it is installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT_DIRECTORY = Path(__file__).parents[1]
PIP_COMMAND = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE_OPTIONS = ["--no-deps", "--no-build-isolation", "--no-index"]
MAX_WHEEL_BYTES = 5_000_000
DATA_FILE_SUFFIXES = {".html", ".css", ".js"}


@pytest.fixture
def source_directory(tmp_path):
    directory = tmp_path / "source"
    for name in ("edge_tracker", "models"):
        shutil.copytree(PROJECT_DIRECTORY / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT_DIRECTORY / name, directory)
    return directory


def build_wheel(source_directory):
    wheel_directory = source_directory.parent
    subprocess.run([*PIP_COMMAND, "wheel", *OFFLINE_OPTIONS, source_directory], cwd=wheel_directory, check=True)
    [wheel_path] = wheel_directory.glob("*.whl")
    assert wheel_path.stat().st_size < MAX_WHEEL_BYTES
    return wheel_path


def create_git_url(source_directory):
    git_command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=test"]):
        subprocess.run([*git_command, *arguments], cwd=source_directory, check=True)
    return f"git+{source_directory.as_uri()}"


def list_data_files(root_directory):
    paths = (root_directory / "edge_tracker").rglob("*")
    return {path.relative_to(root_directory) for path in paths if path.suffix in DATA_FILE_SUFFIXES}


@pytest.mark.parametrize("create_requirement", [build_wheel, create_git_url])
def test_installed_package_tracks_with_bundled_model(tmp_path, source_directory, short_clip, create_requirement):
    site_directory = tmp_path / "site"
    requirement = create_requirement(source_directory)
    subprocess.run([*PIP_COMMAND, "install", *OFFLINE_OPTIONS, "--target", site_directory, requirement], check=True)

    def run_installed_command(*arguments):
        command = [site_directory / "bin" / "edge-tracker", *arguments]
        environment = os.environ | {"PYTHONPATH": str(site_directory)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert str(site_directory) in run_installed_command("model", "info")
    assert list(site_directory.rglob("*.pt")) == []
    assert list_data_files(site_directory) == list_data_files(source_directory)
    topics = [json.loads(line)["topic"] for line in run_installed_command("run", short_clip).splitlines()]
    assert sum(topic.endswith("/tracks") for topic in topics) > 5
