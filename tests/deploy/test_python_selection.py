"""Tests of scripts/environment.sh and deploy/python.sh, in a copy of the checkout whose python3 is unsupported."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.fakes import write_fake_python, write_script

PROJECT_DIRECTORY = Path(__file__).parents[2]
SYSTEM_TOOLS = ["cat", "cp", "dirname", "grep", "ln", "mkdir", "mktemp", "readlink", "rm", "sed", "tr"]
SCRIPT_TIMEOUT_SECONDS = 60


@pytest.fixture
def checkout(tmp_path):
    """A directory with the scripts, and a `bin` directory that is their whole PATH."""
    directory = tmp_path / "check out"
    for name in ("scripts", "deploy"):
        shutil.copytree(PROJECT_DIRECTORY / name, directory / name)
    (directory / ".python-version").write_text("3.14\n")
    write_fake_python(directory / "bin/python3", "3.99")
    for tool in SYSTEM_TOOLS:
        (directory / "bin" / tool).symlink_to(shutil.which(tool))
    return directory


def run_shell(checkout, *arguments):
    environment = {"PATH": str(checkout / "bin"), "HOME": str(checkout / "home")}
    return subprocess.run(
        ["/bin/sh", *arguments], env=environment, capture_output=True, text=True, timeout=SCRIPT_TIMEOUT_SECONDS
    )


def activate_environment(checkout, version=""):
    """The result's stdout is the version of `python` after the activation."""
    script = f'. "$(dirname "$0")/environment.sh"; activate_environment {version}; get_python_version python'
    return run_shell(checkout, "-euc", script, checkout / "scripts/demo")


def test_python_version_file_is_the_preferred_supported_version(checkout):
    result = run_shell(checkout, "-c", '. "$0"; echo $SUPPORTED_PYTHON_VERSIONS', checkout / "deploy/python.sh")

    assert result.stdout.split()[0] == (PROJECT_DIRECTORY / ".python-version").read_text().strip()


def test_real_interpreter_gets_an_environment_with_pip(checkout):
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    (checkout / f"bin/python{version}").symlink_to(sys.executable)

    assert activate_environment(checkout).stdout.strip() == version
    assert (checkout / ".venv/bin/pip").exists()


def test_newest_supported_interpreter_is_selected(checkout):
    write_fake_python(checkout / "bin/python3.11", "3.11")
    write_fake_python(checkout / "bin/python3.13", "3.13")

    assert activate_environment(checkout).stdout.strip() == "3.13"


def test_failing_pyenv_shim_is_skipped_for_the_pyenv_installation(checkout):
    write_script(checkout / "bin/python3.14", "exit 127")
    write_fake_python(checkout / "home/.pyenv/versions/3.14.2/bin/python3.14", "3.14")

    assert activate_environment(checkout).stdout.strip() == "3.14"


@pytest.mark.parametrize("is_dangling_link", [False, True])
def test_unusable_environment_is_replaced(checkout, is_dangling_link):
    write_fake_python(checkout / "bin/python3.14", "3.14")
    (checkout / ".venv/bin").mkdir(parents=True)
    (checkout / ".venv/bin/python").symlink_to(checkout / "bin" / ("deleted" if is_dangling_link else "python3"))

    result = activate_environment(checkout)

    assert result.stdout.strip() == "3.14"
    assert "Replacing .venv" in result.stderr


def test_environment_with_supported_version_is_kept(checkout):
    write_fake_python(checkout / "bin/python3.14", "3.14")
    write_fake_python(checkout / ".venv/bin/python", "3.12")

    assert activate_environment(checkout).stdout.strip() == "3.12"


def test_requested_version_gets_a_separate_environment(checkout):
    write_fake_python(checkout / "bin/python3.10", "3.10")
    default_python = write_fake_python(checkout / ".venv/bin/python", "3.14")

    assert activate_environment(checkout, "3.10").stdout.strip() == "3.10"
    assert (checkout / ".venv-3.10/bin/python").exists()
    assert "3.14" in default_python.read_text()


def test_interpreter_is_downloaded_if_none_is_installed(checkout):
    write_fake_python(checkout / "home/download/bin/python3.14", "3.14")
    # The arguments are: python install --no-bin --install-dir DIRECTORY VERSION
    write_script(checkout / "bin/uv", '[ "$1" = --version ] || { mkdir "$5"; cp -r ~/download "$5/cpython-$6.1"; }')

    assert activate_environment(checkout).stdout.strip() == "3.14"


def test_failed_download_names_what_to_install_and_keeps_the_environment(checkout):
    write_script(checkout / "bin/uv", '[ "$1" = --version ]')
    existing_python = write_fake_python(checkout / ".venv/bin/python", "3.99")

    result = run_shell(checkout, checkout / "scripts/demo")

    assert result.returncode == 1
    assert "uv python install 3.14" in result.stderr
    assert existing_python.exists()


def test_test_script_rejects_unsupported_version(checkout):
    result = run_shell(checkout, checkout / "scripts/test", "--python", "3.9")

    assert result.returncode == 2
    assert "--python must be one of" in result.stderr
