"""The guards that keep pixels on the device. Each is also run on an injected violation, to prove that it can fail.

The message schema's guard is tested in protocol/test_schema.py.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon_process import COUNTING_LINES, DaemonProcess
from tests.support.servers import Mosquitto, Subscriber, find_executable, wait_until

PROJECT_DIRECTORY = Path(__file__).parents[1]
LINTER_TIMEOUT_SECONDS = 60
TRACED_SYSTEM_CALLS = "connect,sendto,sendmsg,sendmmsg,?open,openat,?creat"
NON_DATA_FILENAMES = {"coredump_filter", "null"}  # in /proc and /dev


@pytest.fixture
def package_copy(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(PROJECT_DIRECTORY / "edge_tracker", tmp_path / "edge_tracker", ignore=ignore)


def run_import_linter(package_directory, *options):
    executable = Path(sys.executable).with_name("lint-imports")
    command = [executable, "--no-cache", "--config", PROJECT_DIRECTORY / "pyproject.toml", *options]
    return subprocess.run(
        command, cwd=package_directory.parent, capture_output=True, text=True, timeout=LINTER_TIMEOUT_SECONDS
    )


def test_import_contracts_are_kept(package_copy):
    result = run_import_linter(package_copy)

    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("contract_id", "module_path", "source_code"),
    [
        ("layers", "injected.py", ""),
        ("layers", "injected/__init__.py", ""),
        ("layers", "tracking/injected.py", "import edge_tracker.analytics"),
        ("pixel-libraries", "pipeline/injected.py", "import cv2"),
        ("pixel-libraries", "cli/injected.py", "import onnxruntime"),
        ("no-frames", "transport/injected.py", "from edge_tracker.vision import frame"),
        ("no-frames", "collector/injected.py", "from edge_tracker.pipeline import tracking_pipeline"),
        ("vision-isolation", "vision/injected.py", "import paho.mqtt.client"),
        ("vision-isolation", "vision/injected.py", "from edge_tracker.privacy import anonymizer"),
        ("no-transport", "web/injected.py", "import edge_tracker.transport"),
        ("no-transport", "pipeline/injected.py", "import paho.mqtt.client"),
        ("pure-core", "privacy/injected.py", "import socket"),
        ("pure-core", "analytics/injected.py", "import time"),
        ("pure-core", "tracking/injected.py", "import threading"),
    ],
)
def test_import_contract_rejects_injected_module(package_copy, contract_id, module_path, source_code):
    path = package_copy / module_path
    path.parent.mkdir(exist_ok=True)
    path.write_text(source_code)

    result = run_import_linter(package_copy, "--contract", contract_id)

    assert result.returncode != 0
    assert "0 kept, 1 broken" in result.stdout
    assert "injected" in result.stdout


def test_every_source_directory_is_a_regular_package():
    """import-linter does not analyze a directory without __init__.py."""
    directories = {path.parent for path in (PROJECT_DIRECTORY / "edge_tracker").rglob("*.py")}

    assert [directory for directory in directories if not (directory / "__init__.py").exists()] == []


def trace_daemon(directory, broker, clip_path, prelude=""):
    """Run the daemon under strace. Return the ports it addressed and the names of the non-outbox files it wrote."""
    trace_path = directory / "trace"
    strace_options = ["--seccomp-bpf", "-fqq", "-s0", "-e", f"trace={TRACED_SYSTEM_CALLS}", "-o", trace_path]
    # A minimal environment, because ONNX Runtime disables its telemetry by itself if CI is set.
    environment = {"PATH": os.environ["PATH"], "HOME": str(directory), "PYTHONDONTWRITEBYTECODE": "1"}
    with (
        Subscriber(broker.port) as subscriber,
        DaemonProcess(
            directory,
            clip_path,
            prelude=prelude,
            wrapper_command=[find_executable("strace", "strace"), *strace_options],
            env=environment,
            mqtt={"url": broker.url},
            cameras={"north": {"lines": COUNTING_LINES}},
            privacy={"level": "live"},
        ) as daemon,
    ):
        assert daemon.wait_for_exit() == 0, daemon.read_log()
        wait_until(lambda: subscriber.get_texts("/tracks"))

    trace = trace_path.read_text()
    ports = {int(port) for port in re.findall(r"sin6?_port=htons\((\d+)\)", trace)}
    filenames = {Path(path).name for path in re.findall(r'"([^"]+)", [A-Z_|]*O_(?:WRONLY|RDWR|CREAT)', trace)}
    assert "outbox.sqlite" in filenames
    return ports, {name for name in filenames - NON_DATA_FILENAMES if not name.startswith("outbox.sqlite")}


def test_daemon_connects_only_to_broker_and_writes_only_outbox(tmp_path, broker, short_clip):
    ports, other_filenames = trace_daemon(tmp_path, broker, short_clip)

    assert ports == {broker.port}
    assert other_filenames == set()


def test_trace_detects_injected_connection_and_image_file(tmp_path, broker, short_clip):
    with Mosquitto() as second_broker:
        prelude = (
            "import cv2, socket\n"
            f"socket.create_connection(('127.0.0.1', {second_broker.port})).close()\n"
            f"cv2.imwrite('{tmp_path}/frame.png', cv2.VideoCapture('{short_clip}').read()[1])"
        )
        ports, other_filenames = trace_daemon(tmp_path, broker, short_clip, prelude)

    assert ports == {broker.port, second_broker.port}
    assert other_filenames == {"frame.png"}
