"""Synthetic messages, a collector process and a webhook receiver, for the collector's tests and benchmarks."""

import contextlib
import json
import os
import re
import tempfile
import threading
import time
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from edge_tracker.collector.message_store import MessageStore
from tests.support.daemon_process import start_command
from tests.support.message_factory import START_TIME, encode_messages, make_counts_message, make_line_row
from tests.support.servers import LOOPBACK_ADDRESS, PROCESS_EXIT_TIMEOUT_SECONDS, wait_until

DEVICE_ID = "d" * 32
STREAM_ID = "5" * 32
PROCESS_START_TIME = time.time() - 1000


def format_time(unix_time):
    return datetime.fromtimestamp(unix_time, timezone.utc).isoformat()


def make_health_message(
    unix_time=None, *, sensor="pole", state="ok", turned=False, depth=0, start_time=PROCESS_START_TIME, **fields
):
    """Return the health of a process that started at `start_time`, with one camera."""
    unix_time = time.time() if unix_time is None else unix_time
    camera_counters = {"looks_per_second": 3, "lag_seconds": 0, "dropped_looks": 0, "reconnects": 0}
    outbox_counters = dict.fromkeys(["bytes", "shed_tracks", "shed_counts", "shed_other", "refused", "reconnects"], 0)
    payload = {
        "schema": 1,
        "id": os.urandom(16).hex(),
        "sensor": sensor,
        "time": format_time(unix_time),
        "uptime_seconds": round(unix_time - start_time),
        "version": "0.1.0",
        "runtime_version": None,
        "model": None,
        "provider": "cpu",
        "clock_synced": True,
        "clock_steps": 0,
        "cpu_percent": 12,
        "memory_mb": 150,
        "outbox": {"depth": depth, "disk_ok": True, **outbox_counters},
        "cameras": [{"name": "north", "state": state, "turned": turned, "frames_per_second": 10, **camera_counters}],
        "device": DEVICE_ID,
        "interval_seconds": 60,
    }
    return f"edge-tracker/{sensor}/health", payload | fields


def make_run_messages(run_number, start_seconds, end_seconds, *, bin_seconds=900, recording="a", line_name="kerb"):
    """Return the bins of a run that counts one car per second. Times are relative to START_TIME.

    Runs with a higher `run_number` began later. `recording` is one hexadecimal digit, or None for a live camera.
    """

    def format_offset(seconds):
        return (START_TIME + timedelta(seconds=seconds)).isoformat()

    run = {
        "id": f"{run_number:032x}",
        "began": format_offset(10**6 + run_number / 1000 if recording else start_seconds),
        "source": "recording" if recording else "live",
        "recording": recording and recording * 16,
        "start": format_offset(start_seconds),
    }
    messages = []
    for bin_start in range(start_seconds - start_seconds % bin_seconds, end_seconds, bin_seconds):
        observed_end = min(bin_start + bin_seconds, end_seconds)
        observed_seconds = observed_end - max(bin_start, start_seconds)
        message = make_counts_message(
            rows=[make_line_row(observed_seconds, line_name)],
            start=format_offset(bin_start),
            seconds=bin_seconds,
            observed_seconds=observed_seconds,
            run=run | {"end": format_offset(observed_end)},
        )
        messages.append(message)
    return messages


def store_messages(store, messages, unix_time=None):
    received_time = datetime.fromtimestamp(time.time() if unix_time is None else unix_time, timezone.utc)
    return store.store_messages(encode_messages(messages), received_time)


def run_query(database_url, sql):
    with contextlib.closing(MessageStore(str(database_url))) as store:
        return [tuple(row) for row in store.database.execute(sql)]


class CollectorProcess:
    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path

    @property
    def page_url(self):
        return re.search(r"live page: (\S+)", self.read_log())[1]

    def read_log(self):
        return self._log_path.read_text()

    def wait_for_log(self, text):
        wait_until(lambda: text in self.read_log() or self.process.poll() is not None, description=text)
        assert text in self.read_log()

    def stop_process(self):
        self.process.terminate()
        assert self.process.wait(PROCESS_EXIT_TIMEOUT_SECONDS) == 0, self.read_log()


@contextlib.contextmanager
def start_collector(broker, database_url, *arguments):
    """Yield a CollectorProcess that has subscribed, and kill it on exit."""
    with (
        tempfile.NamedTemporaryFile() as log_file,
        start_command("collect", database_url, "--broker", broker.url, *arguments, stderr=log_file) as process,
    ):
        collector = CollectorProcess(process, Path(log_file.name))
        collector.wait_for_log("collecting into")
        yield collector


class WebhookReceiver(HTTPServer):
    """A context manager that answers each POST with `status_code`. `notifications` are those that it accepted."""

    def __init__(self):
        super().__init__((LOOPBACK_ADDRESS, 0), _WebhookHandler)
        self.url = f"http://{LOOPBACK_ADDRESS}:{self.server_port}/secret-path"
        self.status_code = 200
        self.request_headers = []
        self.notifications = []

    def list_changes(self):
        return [(notification["fault"], notification["status"]) for notification in self.notifications]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        notification = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status_code = self.server.status_code
        self.server.request_headers.append(self.headers)
        if status_code == 200:
            self.server.notifications.append(notification)
        self.send_response(status_code)
        self.send_header("Location", self.server.url)
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
