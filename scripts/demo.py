"""Run the daemon on the sample clip, with a broker and a subscriber on loopback, and report on the messages."""

import asyncio
import json
import logging
import socket
import sys
import tempfile
import warnings
from pathlib import Path

import paho.mqtt.client as mqtt

from scripts.demo_broker import BROKER_HOST, DemoBroker
from scripts.sample_clip import fetch_sample_clip

PROJECT_DIRECTORY = Path(__file__).resolve().parents[1]
CONFIG_PATH = PROJECT_DIRECTORY / "configs" / "sample-clip.yaml"
OUTPUT_DIRECTORY = PROJECT_DIRECTORY / ".demo"
BROKER_TIMEOUT_SECONDS = 30


class DemoSubscriber:
    """Prints and records every message. paho calls it from its own thread."""

    def __init__(self, port):
        self.json_lines = []
        self.subscribed_event = asyncio.Event()
        self.sensor_stopped_event = asyncio.Event()
        self._event_loop = asyncio.get_running_loop()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "demo-subscriber")
        self.client.on_connect = lambda *_: self.client.subscribe("edge-tracker/#", qos=1)
        self.client.on_subscribe = lambda *_: self._event_loop.call_soon_threadsafe(self.subscribed_event.set)
        self.client.on_message = self._handle_message
        self.client.connect_async(BROKER_HOST, port)
        self.client.loop_start()

    def _handle_message(self, _client, _userdata, message):
        is_status = message.topic.endswith("/status")
        payload = message.payload.decode() if is_status else json.loads(message.payload)
        print_message(message.topic, payload)
        self.json_lines.append(json.dumps({"topic": message.topic, "payload": payload}) + "\n")
        if payload == "stopped":
            self._event_loop.call_soon_threadsafe(self.sensor_stopped_event.set)


def print_message(topic, payload):
    if topic.endswith("/tracks"):
        print(topic, json.dumps(payload), flush=True)
    elif topic.endswith("/counts"):
        line_rows = [row for row in payload["rows"] if row["kind"] == "line"]
        summary = "; ".join(f"{row['name']} {row['direction']}: {row['count']} {row['class']}" for row in line_rows)
        print(topic, payload["start"], summary, flush=True)
    elif topic.endswith("/status"):
        print(topic, payload, flush=True)


async def run_command(*arguments):
    """Run an edge-tracker command, and exit with its status if it fails."""
    process = await asyncio.create_subprocess_exec(sys.executable, "-m", "edge_tracker", *map(str, arguments))
    exit_code = await process.wait()
    if exit_code != 0:
        raise SystemExit(exit_code)


def find_free_port():
    with socket.create_server((BROKER_HOST, 0)) as server_socket:
        return server_socket.getsockname()[1]


async def run_daemon(clip_path, broker_port):
    with tempfile.TemporaryDirectory() as state_directory:
        site_config_path = Path(state_directory) / "site.yaml"
        broker_url = f"mqtt://{BROKER_HOST}:{broker_port}"
        site_config_path.write_text(f"state_dir: .\nmqtt: {{url: '{broker_url}', version: 3.1.1}}\n")
        await run_command("run", clip_path, "--config", CONFIG_PATH, "--config", site_config_path)


async def run_demo(clip_path, output_directory):
    port = find_free_port()
    broker = DemoBroker(port)
    await broker.start()
    subscriber = DemoSubscriber(port)
    await asyncio.wait_for(subscriber.subscribed_event.wait(), BROKER_TIMEOUT_SECONDS)
    await run_daemon(clip_path, port)
    await asyncio.wait_for(subscriber.sensor_stopped_event.wait(), BROKER_TIMEOUT_SECONDS)
    subscriber.client.disconnect()
    await broker.shutdown()

    output_directory.mkdir(exist_ok=True)
    messages_path = output_directory / "messages.jsonl"
    messages_path.write_text("".join(subscriber.json_lines))
    print(f"\nReceived {len(subscriber.json_lines)} messages over MQTT, and saved them to {messages_path}", flush=True)
    await run_command("report", messages_path, "--out", output_directory / "report")


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # amqtt logs a warning for each client that disconnects.
    warnings.simplefilter("ignore", DeprecationWarning)
    asyncio.run(run_demo(fetch_sample_clip(), OUTPUT_DIRECTORY))
