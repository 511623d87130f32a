"""The daemon in its own process, with real cameras and servers on loopback."""

import http.client
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.support.cameras import HttpCamera, RtspCamera
from tests.support.daemon_process import COUNTING_LINES, FAST_CONFIG, DaemonProcess, count_line_crossings
from tests.support.fault_injection import FAULT_PRELUDE, run_fault_scenario
from tests.support.servers import Subscriber, find_free_port

PASSWORD_DIGITS = "00666"  # Percent-encoding leaves these unchanged, so tests search for them.
PASSWORD = f"p@#/?%:{PASSWORD_DIGITS}"
BIN_SECONDS = FAST_CONFIG["counts"]["bin_seconds"]
SECONDS_PER_DAY = 86_400
TIMEOUT_SECONDS = 100

# Prints the thread count, descriptor count and resident megabytes after 200 and after 3000 failed connections.
RECONNECT_SCRIPT = """
import sys
import threading

import psutil

from edge_tracker.config.camera import SourceConfig
from edge_tracker.vision.sources import live_camera
from tests.support.servers import wait_until

live_camera.RECONNECT_INTERVAL_SECONDS = 0
process = psutil.Process()
camera = live_camera.LiveCamera("north", SourceConfig(source=sys.argv[1]), threading.Event())
for attempt_count in (200, 3000):
    wait_until(lambda: camera.reconnect_count > attempt_count)
    print(process.num_threads(), process.num_fds(), process.memory_info().rss / 1e6)
camera.close()
"""


def get_camera_states(daemon):
    health_payloads = daemon.read_payloads("/health")
    if not health_payloads:
        return {}
    return {camera["name"]: camera["state"] for camera in health_payloads[-1]["cameras"]}


def get_crossing_count(daemon):
    return count_line_crossings(daemon.read_payloads("/counts"))


def get_observed_seconds(daemon, topic_suffix="/counts"):
    return [counts["observed_seconds"] for counts in daemon.read_payloads(topic_suffix)]


def test_daemon_loses_no_stored_message_under_injected_faults(tmp_path, stream_clip):
    result = run_fault_scenario(tmp_path, stream_clip, kill_count=6, fault_interval=1)
    assert result.stored_message_count > 0
    assert result.lost_message_count == 0
    assert result.conflicting_id_count == 0
    assert result.stored_crossing_count == result.received_stored_crossing_count
    assert result.double_observed_bin_count == 0
    assert result.crossing_event_count > 0
    # A kill loses the events of unfinished tracks, but not their counts.
    assert result.binned_crossing_count >= result.crossing_event_count


def test_down_camera_is_unobserved_recovers_and_does_not_affect_others(tmp_path, stream_clip, street_images):
    with RtspCamera(stream_clip, PASSWORD) as rtsp_camera, HttpCamera(street_images) as silent_camera:
        silent_camera.is_silent = True
        rtsp_url = rtsp_camera.url.replace("://", f"://admin:{PASSWORD}@")
        cameras = {
            "north": {"source": rtsp_url, "lines": COUNTING_LINES, "timeout": 3},
            "south": {"source": silent_camera.url, "username": "admin", "password": PASSWORD, "timeout": 1},
        }
        with DaemonProcess(tmp_path, cameras=cameras, **FAST_CONFIG) as daemon:
            daemon.wait_until(lambda: get_camera_states(daemon) == {"north": "ok", "south": "down"})
            daemon.wait_until(lambda: get_crossing_count(daemon) > 0)
            rtsp_camera.stop()
            daemon.wait_until(lambda: get_camera_states(daemon)["north"] == "down")
            count_before_recovery = get_crossing_count(daemon)
            rtsp_camera.start()
            daemon.wait_until(lambda: get_crossing_count(daemon) > count_before_recovery + 3)
            assert daemon.stop_process() == 0
    assert silent_camera.request_count > 2
    assert set(get_observed_seconds(daemon, "south/counts")) == {0}
    assert PASSWORD_DIGITS not in daemon.read_log()
    assert PASSWORD_DIGITS not in str([payload | {"id": None} for payload in daemon.read_payloads("")])


@pytest.mark.parametrize("state", ["frozen", "blank"])
def test_frozen_or_blank_camera_is_unobserved_until_it_recovers(tmp_path, street_images, state):
    with HttpCamera(street_images) as camera, DaemonProcess(tmp_path, camera.url, **FAST_CONFIG) as daemon:
        daemon.wait_until(lambda: get_camera_states(daemon) == {"camera": "ok"})
        camera.images = [street_images[0] if state == "frozen" else np.zeros_like(street_images[0])]
        daemon.wait_until(lambda: get_camera_states(daemon) == {"camera": state})
        daemon.wait_until(lambda: get_observed_seconds(daemon)[-2:] == [0, 0])
        camera.images = street_images
        daemon.wait_until(lambda: get_observed_seconds(daemon)[-1] == BIN_SECONDS)


def test_clock_step_closes_the_open_bin_and_creates_no_bins_for_the_gap(tmp_path, street_images):
    with (
        HttpCamera(street_images) as camera,
        DaemonProcess(tmp_path, camera.url, prelude=FAULT_PRELUDE, **FAST_CONFIG) as daemon,
    ):
        daemon.wait_until(lambda: daemon.read_payloads("/counts"))
        daemon.process.send_signal(signal.SIGUSR1)  # Steps the clock forward by three weeks.
        daemon.wait_until(lambda: sum(counts["clock_stepped"] for counts in daemon.read_payloads("/counts")) == 2)
    start_times = [
        datetime.fromisoformat(counts["start"].replace("Z", "+00:00")).timestamp()
        for counts in daemon.read_payloads("/counts")
    ]
    *other_gaps, largest_gap = sorted(np.diff(start_times))
    assert largest_gap > 20 * SECONDS_PER_DAY
    assert set(other_gaps) <= {BIN_SECONDS}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_signal_ends_the_tracks_and_the_camera_subprocess(tmp_path, stream_clip, signal_number):
    command = f"ffmpeg -re -stream_loop -1 -i {stream_clip} -f rawvideo -pix_fmt yuv420p -".split()
    cameras = {"csi": {"command": command, "size": [384, 288]}}
    with DaemonProcess(tmp_path, cameras=cameras, health_seconds=1, privacy={"level": "live"}) as daemon:
        daemon.wait_until(lambda: sum(len(live["positions"]) > 1 for live in daemon.read_payloads("/live")) > 5)
        children = psutil.Process(daemon.process.pid).children()
        daemon.process.send_signal(signal_number)
        assert daemon.wait_for_exit() == 0
    assert len(daemon.read_payloads("/tracks")) > 1
    assert daemon.read_payloads("/counts")[-1]["partial"]
    assert [child.is_running() for child in children] == [False]


def test_decoder_subprocess_reads_the_stream_from_a_pipe_without_the_password(tmp_path, stream_clip):
    decoder = ["ffmpeg", "-probesize", "32", "-f", "h264", "-i", "-", "-f", "rawvideo", "-pix_fmt", "yuv420p", "-"]
    with RtspCamera(stream_clip, PASSWORD) as rtsp_camera:
        camera = {
            "source": rtsp_camera.url,
            "username": "admin",
            "password_env": "CAMERA_PASSWORD",
            "command": decoder,
            "size": [384, 288],
            "lines": COUNTING_LINES,
        }
        env = os.environ | {"CAMERA_PASSWORD": PASSWORD}
        with DaemonProcess(tmp_path, cameras={"north": camera}, env=env, **FAST_CONFIG) as daemon:
            daemon.wait_until(lambda: get_crossing_count(daemon) > 0)
            assert [child.cmdline() for child in psutil.Process(daemon.process.pid).children()] == [decoder]


def test_systemd_and_metrics_work_while_camera_and_broker_are_unreachable(tmp_path):
    metrics_port = find_free_port()
    closed_address = f"127.0.0.1:{find_free_port()}"
    socket_name = f"edge-tracker-test-{metrics_port}"
    settings = FAST_CONFIG | {"metrics_port": metrics_port, "mqtt": {"url": f"mqtt://{closed_address}"}}
    env = os.environ | {"NOTIFY_SOCKET": f"@{socket_name}"}

    def fetch_metrics():
        with urllib.request.urlopen(f"http://127.0.0.1:{metrics_port}/metrics", timeout=TIMEOUT_SECONDS) as response:
            return response.read().decode()

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(f"\0{socket_name}")
        notify_socket.settimeout(TIMEOUT_SECONDS)
        with DaemonProcess(tmp_path, f"rtsp://{closed_address}/stream", env=env, **settings) as daemon:
            assert [notify_socket.recv(200) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
            daemon.wait_until(lambda: notify_socket.recv(200).startswith(b"STATUS=unhealthy: camera camera is down; "))
            assert 'edge_tracker_camera_ok{camera="camera"} 0.0\n' in daemon.wait_until(fetch_metrics)


def test_stopped_camera_is_reported_before_the_next_periodic_health_message(tmp_path, stream_clip, broker):
    metrics_port = find_free_port()
    env = os.environ | {"EDGE_TRACKER_METRICS_HOST": "127.0.0.2", "EDGE_TRACKER_METRICS_PORT": str(metrics_port)}
    settings = {"mqtt": {"url": broker.url}, "health_seconds": 3600, "outbox": {"flush_seconds": 60}}

    def fetch_page(path):
        with closing(http.client.HTTPConnection("127.0.0.2", metrics_port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def wait_for_state(subscriber, state):
        daemon.wait_until(lambda: f'"state":"{state}"' in "".join(subscriber.get_texts("/health")[-1:]), 40)

    with (
        RtspCamera(stream_clip) as camera,
        Subscriber(broker.port) as subscriber,
        DaemonProcess(tmp_path, camera.url, env=env, **settings) as daemon,
    ):
        wait_for_state(subscriber, "ok")
        assert fetch_page("/healthz") == (200, "ok\n")
        camera.stop()
        wait_for_state(subscriber, "down")
        assert fetch_page("/healthz") == (503, "camera camera is down\n")
        assert 'edge_tracker_camera_ok{camera="camera"} 0.0\n' in fetch_page("/metrics")[1]
        with Subscriber(broker.port) as late_subscriber:
            wait_for_state(late_subscriber, "down")


def test_open_bin_of_a_killed_daemon_without_a_broker_is_printed_at_the_next_start(tmp_path, street_images):
    settings = FAST_CONFIG | {"counts": {"bin_seconds": SECONDS_PER_DAY}}
    with HttpCamera(street_images) as camera:
        cameras = {"north": {"source": camera.url, "lines": COUNTING_LINES}}
        with DaemonProcess(tmp_path, cameras=cameras, **settings) as daemon:
            daemon.wait_until(lambda: daemon.read_payloads("/events"))
            health_count = len(daemon.read_payloads("/health"))
            daemon.wait_until(lambda: len(daemon.read_payloads("/health")) > health_count + 5)
        crossing_count_before_kill = get_crossing_count(daemon)  # not 0 only if midnight has passed

    with DaemonProcess(tmp_path, cameras=cameras, **settings) as daemon:
        daemon.wait_until(lambda: daemon.read_payloads("/counts"))
        assert crossing_count_before_kill + get_crossing_count(daemon) > 0


def test_watchdog_ends_a_daemon_whose_main_loop_has_stalled(tmp_path):
    prelude = (
        "import time\nfrom edge_tracker.daemon.camera_runners import LiveCameraRunner\n"
        "LiveCameraRunner.process_next_frame = lambda _: time.sleep(1000)"
    )
    env = os.environ | {"EDGE_TRACKER_WATCHDOG_SECONDS": "1"}
    with DaemonProcess(tmp_path, f"rtsp://127.0.0.1:{find_free_port()}/stream", prelude=prelude, env=env) as daemon:
        assert daemon.wait_for_exit() == 1
    assert "run_loop" in daemon.read_log()


def test_daemon_disables_core_dumps_and_locks_its_state_directory(tmp_path):
    with DaemonProcess(tmp_path, f"rtsp://127.0.0.1:{find_free_port()}/stream", **FAST_CONFIG) as daemon:
        daemon.wait_until(lambda: daemon.read_payloads("/health"))
        assert "Max core file size        0 " in Path(f"/proc/{daemon.process.pid}/limits").read_text()
        second_run = subprocess.run(daemon.process.args, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert second_run.returncode == 1
    assert "in use by another" in second_run.stderr


def test_daemon_does_not_import_prometheus_client_without_metrics_port(tmp_path, write_sequence):
    sequence_directory = write_sequence([(1, 100, 200, 30, 80, 0.9, 0)])
    block_import = "import sys\nsys.modules['prometheus_client'] = None"
    with DaemonProcess(tmp_path, sequence_directory, prelude=block_import) as daemon:
        assert daemon.wait_for_exit() == 0


def test_daemon_counts_when_the_state_directory_cannot_be_created(tmp_path, street_images):
    (tmp_path / "file").touch()
    with (
        HttpCamera(street_images) as camera,
        DaemonProcess(tmp_path, camera.url, state_dir="file/state", **FAST_CONFIG) as daemon,
    ):
        daemon.wait_until(lambda: daemon.read_payloads("/tracks"))
        assert daemon.stop_process() == 0
    assert "no state will persist" in daemon.read_log()


def test_failed_connections_leak_no_threads_descriptors_or_memory():
    command = [sys.executable, "-c", RECONNECT_SCRIPT, f"rtsp://127.0.0.1:{find_free_port()}/stream"]
    output = subprocess.check_output(command, text=True, timeout=TIMEOUT_SECONDS)
    usage_before, usage_after = np.loadtxt(output.splitlines())
    added_threads, added_descriptors, added_megabytes = usage_after - usage_before
    assert added_threads <= 2
    assert added_descriptors <= 2
    assert added_megabytes < 2  # Less than 1 kB per connection attempt.
