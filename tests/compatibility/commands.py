"""Runs edge-tracker commands from this checkout or from another, and reads their output."""

import csv
import json
import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from tests.support.daemon_process import EXIT_TIMEOUT_SECONDS, build_command

PROJECT_DIRECTORY = Path(__file__).resolve().parents[2]
HTTP_TIMEOUT_SECONDS = 10


def run_command(*arguments, checkout=PROJECT_DIRECTORY):
    """Return the command's stdout. `python -m` imports the package from its working directory, `checkout`."""
    command = build_command(*arguments)
    return subprocess.check_output(command, cwd=checkout, text=True, timeout=EXIT_TIMEOUT_SECONDS)


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def query_database(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


def read_csv_rows(path):
    """Return the header row, followed by the data rows."""
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def fetch_metrics(port):
    """Return the text of /metrics, which is empty until the daemon has started and collected its health."""
    try:
        opener = build_opener(ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=HTTP_TIMEOUT_SECONDS) as response:
            return response.read().decode()
    except OSError:
        return ""


def parse_metric_signatures(metrics_text):
    """Return each series' type, name and labels, such as `gauge edge_tracker_camera_ok{camera="north"}`."""
    metric_types = dict(re.findall(r"(?m)^# TYPE (\w+) (\w+)$", metrics_text))
    series = re.findall(r"(?m)^(\w+)(\{.*\})? ", metrics_text)
    return sorted(f"{metric_types[name]} {name}{labels}" for name, labels in series)


def parse_discovery_ids(message):
    """Return what identifies the device and its entities in a Home Assistant discovery message."""
    payload = json.loads(message.payload)
    entities = [
        f"{key} {entity['unique_id']} {entity['state_topic']} {entity['name']}"
        for key, entity in payload["components"].items()
    ]
    return [message.topic, *payload["device"]["identifiers"], *entities]


def parse_client_ids(broker):
    """Return the ids of the edge-tracker clients that have connected to a Mosquitto."""
    return re.findall(r" as (edge-tracker-\S+) ", broker.log_path.read_text())


def list_command_options(command, checkout=PROJECT_DIRECTORY):
    """Return the long options in the usage line of `command`, such as "model info"."""
    usage = run_command(*command.split(), "--help", checkout=checkout).split("\n\n")[0]
    return sorted(re.findall(r"--[a-z-]+", usage))
