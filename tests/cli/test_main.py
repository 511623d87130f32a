"""Argument parsing and error reporting that all commands share."""

import subprocess
import sys

import pytest

from edge_tracker.cli import COMMANDS
from tests.support.daemon_process import build_command, write_config
from tests.support.servers import find_free_port

TIMEOUT_SECONDS = 100


def run_without_module(module_name, *arguments):
    """Run a command in a subprocess in which importing `module_name` raises ModuleNotFoundError."""
    code = f"import sys\nsys.modules[{module_name!r}] = None\nfrom edge_tracker.cli import main\nsys.exit(main())"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)


@pytest.mark.parametrize("command_name", COMMANDS)
def test_help_imports_no_large_library(command_name):
    python, *arguments = build_command(command_name, "--help")
    command = [python, "-X", "importtime", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert result.stdout.startswith(f"usage: edge-tracker {command_name}")
    assert "numpy" not in result.stderr
    assert "pydantic" not in result.stderr


def test_help_does_not_claim_anonymity(run_cli):
    """The default privacy level publishes tracks, which are pseudonymous."""
    result = run_cli("--help")
    assert result.exit_code == 0
    assert "anonymous" not in result.stdout.lower()


def test_missing_command_is_a_usage_error(run_cli):
    result = run_cli()
    assert result.exit_code == 2
    assert "COMMAND is required" in result.stderr


def test_double_dash_before_the_command_is_a_usage_error_without_a_traceback(run_cli):
    result = run_cli("--", "check")
    assert result.exit_code == 2
    assert result.stderr.startswith("usage: edge-tracker")


def test_missing_postgres_driver_names_the_office_extra(tmp_path):
    database_url = f"postgresql://user@127.0.0.1:{find_free_port()}/traffic"
    result = run_without_module("pg8000", "report", database_url, "--out", tmp_path)
    assert result.returncode == 1
    assert result.stderr == "edge-tracker: report needs pg8000: install edge-tracker with its [office] extra\n"


def test_missing_required_dependency_names_no_extra(tmp_path):
    result = run_without_module("yaml", "check", "--config", write_config(tmp_path))
    assert result.returncode == 1
    assert result.stderr == "edge-tracker: check needs yaml, which is not installed: reinstall edge-tracker\n"


@pytest.mark.parametrize(
    ("command_line", "option", "value"),
    [
        ("track clip.mp4 --mot out.txt", "--every", "0"),
        ("track clip.mp4 --mot out.txt", "--every", "1.5"),
        ("track clip.mp4 --mot out.txt", "--delay", "31"),
        ("track clip.mp4 --mot out.txt", "--delay", "nan"),
        ("bench", "--seconds", "0.5"),
        ("bench", "--seconds", "ten"),
        ("collect", "--retention-days", "0"),
        ("evaluate truth results", "--every", "0"),
        ("evaluate truth results", "--classes", "tram"),
        ("run clip.mp4", "--start", "1969-12-31"),
        ("run clip.mp4", "--start", "yesterday"),
    ],
)
def test_invalid_option_value_is_reported_with_the_option_and_the_value(run_cli, command_line, option, value):
    result = run_cli(*command_line.split(), option, value)
    assert result.exit_code == 2
    assert f"{option}: expected" in result.stderr
    assert f"got '{value}'" in result.stderr


def run_with_redirection(redirection, *arguments):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *build_command(*arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)


def test_closed_stdout_is_reported_in_one_line():
    result = run_with_redirection(">&-", "run", "clip.mp4")
    assert result.returncode == 1
    assert result.stderr.startswith("edge-tracker: standard output is closed")
    assert result.stderr.count("\n") == 1


def test_closed_stderr_does_not_send_errors_to_stdout():
    result = run_with_redirection("2>&-", "check", "--config", "missing.yaml")
    assert (result.returncode, result.stdout) == (2, "")
