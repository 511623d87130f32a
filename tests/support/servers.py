"""Real servers and clients on free loopback ports, for tests and benchmarks."""

import contextlib
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import paho.mqtt.client as mqtt

LOOPBACK_ADDRESS = "127.0.0.1"
PROCESS_EXIT_TIMEOUT_SECONDS = 60
RECEIVE_BUFFER_BYTES = 65_536
MAX_DROPPED_DATA_BYTES = 1_000_000


def find_free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK_ADDRESS, 0))
        _, port = probe.getsockname()
        return port


def wait_until(condition, timeout_seconds=60, description="the condition", poll_interval_seconds=0.02):
    """Return the first true value of `condition()`. The timeout is long, since it only ends a test that has failed."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        value = condition()
        if value:
            return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout_seconds} s waiting for {description}")
        time.sleep(poll_interval_seconds)


def is_port_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK_ADDRESS, port)) == 0


def find_executable(name, package):
    """Return the path of the program `name`, or raise an error that says to install `package`."""
    directories = [os.environ["PATH"], str(Path(sys.executable).parent), "/usr/sbin", "/usr/local/sbin"]
    path = shutil.which(name, path=os.pathsep.join(directories))
    if path is None:
        raise RuntimeError(f"the tests need {name}: install {package}")
    return path


def write_password_file(directory, **passwords_by_user):
    """Write a password file for Mosquitto, and return its path."""
    path = directory / "passwords"
    path.write_text("".join(f"{user}:{password}\n" for user, password in passwords_by_user.items()))
    subprocess.run(["mosquitto_passwd", "-U", path], check=True, timeout=PROCESS_EXIT_TIMEOUT_SECONDS)
    return path


class Mosquitto:
    """A context manager that runs a broker at `url`. `config_lines` are appended to mosquitto.conf.

    `stop()` and `start()` restart it on the same port, keeping its sessions and retained messages if it is
    `persistent`. It queues up to `max_queued_messages` for a subscriber; 0 means no limit, and None the default.
    """

    def __init__(self, *config_lines, anonymous=True, persistent=True, max_queued_messages=0):
        self.port = find_free_port()
        self.url = f"mqtt://{LOOPBACK_ADDRESS}:{self.port}"
        self.process = None
        self._directory = tempfile.TemporaryDirectory()
        self._config_path = Path(self._directory.name, "mosquitto.conf")
        self.log_path = Path(self._directory.name, "mosquitto.log")
        lines = [
            "user root",  # if started as root, it would otherwise drop privileges and fail to read the test's files
            f"persistence {str(persistent).lower()}",
            f"persistence_location {self._directory.name}/",
            "" if max_queued_messages is None else f"max_queued_messages {max_queued_messages}",
            f"allow_anonymous {str(anonymous).lower()}",
            f"listener {self.port} {LOOPBACK_ADDRESS}",
            *config_lines,
        ]
        self._config_path.write_text("\n".join(lines) + "\n")

    def start(self):
        command = [find_executable("mosquitto", package="mosquitto"), "-c", self._config_path]
        with self.log_path.open("ab") as log_file:
            self.process = subprocess.Popen(command, stderr=log_file)
        wait_until(lambda: self.process.poll() is not None or is_port_listening(self.port), description="Mosquitto")
        assert self.process.poll() is None, self.log_path.read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait(PROCESS_EXIT_TIMEOUT_SECONDS)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._directory.cleanup()


class Subscriber:
    """A context manager that appends each received paho message to `messages`, across broker restarts."""

    def __init__(self, port, topic="#", username=None, password=None):
        self.messages = []
        self._subscribed = threading.Event()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, os.urandom(8).hex(), clean_session=False)
        self.client.username_pw_set(username, password)
        self.client.reconnect_delay_set(min_delay=0.1, max_delay=0.5)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self.client.on_subscribe = lambda *_: self._subscribed.set()
        self.client.on_message = lambda _client, _userdata, message: self.messages.append(message)
        self.client.connect(LOOPBACK_ADDRESS, port)

    def get_texts(self, topic_suffix):
        """Return the payloads received so far on topics that end in `topic_suffix`, as text."""
        return [message.payload.decode() for message in list(self.messages) if message.topic.endswith(topic_suffix)]

    def get_payloads(self, topic_suffix):
        """Return the same payloads as `get_texts`, parsed as JSON."""
        return [json.loads(text) for text in self.get_texts(topic_suffix)]

    def __enter__(self):
        self.client.loop_start()
        wait_until(self._subscribed.is_set, description="the SUBACK")
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        with contextlib.suppress(AttributeError):  # a race in paho, whose thread clears its own attribute on exit
            self.client.loop_stop()


class TcpProxy:
    """A context manager that forwards `port` to `target_port`, to simulate an unreliable cellular link.

    While `is_dropping` is set, it accepts data and forwards none; `dropped_data` holds the most recent of it.
    `sent_bytes` and `received_bytes` count the forwarded data from the client's point of view.
    """

    def __init__(self, target_port):
        self.is_dropping = False
        self.sent_bytes = 0
        self.received_bytes = 0
        self.dropped_data = b""
        self._target_port = target_port
        self._listener = socket.create_server((LOOPBACK_ADDRESS, 0))
        _, self.port = self._listener.getsockname()
        self.url = f"mqtt://{LOOPBACK_ADDRESS}:{self.port}"
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def _accept_connections(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve_client, args=[client], daemon=True).start()

    def _serve_client(self, client):
        target_address = (LOOPBACK_ADDRESS, self._target_port)
        with contextlib.suppress(OSError), client, socket.create_connection(target_address) as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._forward_data(client, server)

    def _forward_data(self, client, server):
        has_dropped_data = False  # a stream with a gap is corrupt, so such a connection never recovers
        while True:
            readable_sockets, _, _ = select.select([client, server], [], [])
            source = readable_sockets[0]
            data = source.recv(RECEIVE_BUFFER_BYTES)
            if not data:
                return
            if has_dropped_data or self.is_dropping:
                has_dropped_data = True
                self.dropped_data = (self.dropped_data + data)[-MAX_DROPPED_DATA_BYTES:]
            elif source is client:
                self.sent_bytes += len(data)
                server.sendall(data)
            else:
                self.received_bytes += len(data)
                client.sendall(data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
