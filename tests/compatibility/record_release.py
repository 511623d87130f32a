"""Record the files that a release writes and the names that it publishes. Run it once per release:

python -m tests.compatibility.record_release CHECKOUT OUTPUT_DIRECTORY
"""

import argparse
import json
import re
import shutil
import socket
import tempfile
from pathlib import Path

from scripts.sample_clip import fetch_sample_clip
from tests.compatibility import commands, scenarios
from tests.compatibility.json_schema import remove_descriptions
from tests.support.daemon_process import EXIT_TIMEOUT_SECONDS, start_command, write_config
from tests.support.message_factory import publish_messages
from tests.support.servers import Mosquitto, Subscriber, find_free_port, wait_until

SHIFT_SECONDS = 20
COMMANDS = [
    "run",
    "track",
    "check",
    "setup",
    "watch",
    "collect",
    "report",
    "model info",
    "model quantize",
    "bench",
    "evaluate",
]


def get_metric_value(port, name):
    match = re.search(rf"(?m)^edge_tracker_{name}\S* (\S+)$", commands.fetch_metrics(port))
    return float(match[1]) if match else 0.0


class ReleaseRecorder:
    def __init__(self, checkout, work_directory, output_directory):
        self._checkout = checkout
        self._work_directory = work_directory
        self._output_directory = output_directory
        self._metrics_port = find_free_port()

    def record_offline_sensor(self):
        """Record the view file of a shifted camera, and an outbox with every message type and an open bin."""
        with socket.socket() as closed_port:  # Bound but not listening, so connections are refused.
            closed_port.bind(("127.0.0.1", 0))
            mqtt = {"url": f"mqtt://127.0.0.1:{closed_port.getsockname()[1]}"}
            with self._start_live_sensor(mqtt, health_seconds=10) as process:
                wait_until(lambda: get_metric_value(self._metrics_port, "camera_turned"), timeout_seconds=90)
                process.terminate()
                process.wait(EXIT_TIMEOUT_SECONDS)
            self._save_file("state/view-north.npz")

            sequence = scenarios.write_intersection_sequence(self._work_directory / "sequence")
            cameras = {"mast": scenarios.INTERSECTION_CAMERA}
            config_path = write_config(self._work_directory, mqtt=mqtt, cameras=cameras, counts={"bin_seconds": 60})
            with self._start("run", sequence, "--config", config_path, "--start", scenarios.RECORDING_START) as process:
                process.wait(EXIT_TIMEOUT_SECONDS)

            with self._start_live_sensor(mqtt):  # It is killed, which leaves the checkpoint of its open bin.
                wait_until(lambda: get_metric_value(self._metrics_port, "uptime_seconds") >= 8)
        commands.query_database(self._work_directory / "state/outbox.sqlite", "PRAGMA wal_checkpoint(TRUNCATE)")
        self._save_file("state/outbox.sqlite")

    def record_online_sensor(self):
        """Deliver the outbox to a collector, and record its database and the sensor's published names."""
        database_path = self._work_directory / "collector.sqlite"
        with (
            Mosquitto("log_type all") as broker,
            Subscriber(broker.port, "homeassistant/#") as subscriber,
            self._start("collect", database_path, "--broker", broker.url) as collector,
        ):
            wait_until(lambda: "edge-tracker/+/+/counts" in broker.log_path.read_text())
            with self._start_live_sensor({"url": broker.url, "home_assistant": True}) as sensor:
                wait_until(lambda: subscriber.messages)
                metrics_text = wait_until(lambda: commands.fetch_metrics(self._metrics_port))
                sensor.terminate()
                sensor.wait(EXIT_TIMEOUT_SECONDS)
            names = {
                "client_id": commands.parse_client_ids(broker)[-1],
                "metrics": commands.parse_metric_signatures(metrics_text),
                "home_assistant": commands.parse_discovery_ids(subscriber.messages[0]),
                "options": {command: commands.list_command_options(command, self._checkout) for command in COMMANDS},
            }
            publish_messages(broker.port, [("edge-tracker/pole/north/counts", b"not JSON")])
            wait_until(lambda: commands.query_database(database_path, "SELECT * FROM rejects"))
            collector.terminate()
            collector.wait(EXIT_TIMEOUT_SECONDS)
        self._save_json("names.json", names)
        self._save_file(database_path.name)

    def record_report_and_schema(self):
        report_directory = self._work_directory / "report"
        arguments = [self._work_directory / "collector.sqlite", "--out", report_directory, "--timezone", "UTC"]
        commands.run_command("report", *arguments, checkout=self._checkout)
        for path in report_directory.glob("*.csv"):
            self._save_file(f"report/{path.name}")
        schema = json.loads((self._checkout / "docs" / "messages.schema.json").read_text())
        self._save_json("messages.schema.json", remove_descriptions(schema))
        # The suffix keeps linters and formatters from changing it.
        shutil.copyfile(self._checkout / "examples" / "subscriber.py", self._output_directory / "subscriber.py.txt")

    def _start(self, *arguments):
        return start_command(*arguments, cwd=self._checkout)

    def _start_live_sensor(self, mqtt, **overrides):
        settings = scenarios.make_live_settings(scenarios.build_capture_command(fetch_sample_clip(), SHIFT_SECONDS))
        settings |= {"mqtt": mqtt, "metrics_port": self._metrics_port, **overrides}
        return self._start("run", "--config", write_config(self._work_directory, **settings))

    def _save_file(self, relative_path):
        output_path = self._output_directory / relative_path
        output_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._work_directory / relative_path, output_path)

    def _save_json(self, filename, value):
        (self._output_directory / filename).write_text(json.dumps(value, indent=1) + "\n")


def record_release():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("output_directory", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work_directory:
        recorder = ReleaseRecorder(args.checkout, Path(work_directory), args.output_directory)
        recorder.record_offline_sensor()
        recorder.record_online_sensor()
        recorder.record_report_and_schema()


if __name__ == "__main__":
    record_release()
