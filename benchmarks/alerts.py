"""Causes each fault under a real daemon, Mosquitto, PostgreSQL and camera, and times the webhook's notifications.

The camera is RTSP for the outage, and Motion JPEG over HTTP for the faults that need control of the picture. The health
messages of the clock and outbox faults are synthetic.
"""

import contextlib
import tempfile
import time
from pathlib import Path

import cv2

from benchmarks.results import print_results
from scripts.sample_clip import fetch_sample_clip
from tests.collector.support import WebhookReceiver, make_health_message, run_query, start_collector
from tests.support.cameras import HttpCamera, RtspCamera, encode_h264
from tests.support.daemon_process import DaemonProcess
from tests.support.message_factory import publish_messages
from tests.support.postgres import Postgres
from tests.support.servers import Mosquitto, wait_until
from tests.support.street_scenes import pan_images

IMAGE_COUNT = 100
IMAGE_SIZE = (384, 288)
REFERENCE_VIEW_SECONDS = 30  # for the daemon to learn the view
NOTIFICATION_TIMEOUT_SECONDS = 90
SETTLE_SECONDS = 5  # in which a surplus notification would arrive
SYNCHRONIZED_CLOCK_PRELUDE = "from edge_tracker.daemon import clock; clock.is_clock_synchronized = lambda: True"


def read_street_images():
    capture = cv2.VideoCapture(str(fetch_sample_clip()))
    return [cv2.resize(capture.read()[1], IMAGE_SIZE) for _ in range(IMAGE_COUNT)]


class FaultTrials:
    def __init__(self, directory, broker, database_url, receiver):
        self._directory = directory
        self._broker = broker
        self._database_url = database_url
        self._receiver = receiver

    def start_daemon(self, sensor, source):
        settings = {"sensor_id": sensor, "mqtt": {"url": self._broker.url}, "cameras": {"north": {"source": source}}}
        daemon = DaemonProcess(self._directory / sensor, prelude=SYNCHRONIZED_CLOCK_PRELUDE, **settings)
        query = f"SELECT 1 FROM cameras WHERE sensor = '{sensor}' AND state = 'ok'"
        daemon.wait_until(lambda: time.sleep(0.5) or run_query(self._database_url, query))
        return daemon

    def retire_sensor(self, sensor):
        publish_messages(self._broker.port, [(f"edge-tracker/{sensor}/status", b"")], retain=True)

    def measure_fault(self, fault, cause_fault, repair_fault):
        self._receiver.notifications.clear()
        delays_seconds = []
        for status, action in (("firing", cause_fault), ("resolved", repair_fault)):
            start_time = time.monotonic()
            action()
            with contextlib.suppress(TimeoutError):
                wait_until(lambda s=status: (fault, s) in self._receiver.list_changes(), NOTIFICATION_TIMEOUT_SECONDS)
            delays_seconds.append(time.monotonic() - start_time)
        time.sleep(SETTLE_SECONDS)
        changes = self._receiver.list_changes()
        is_exact = changes == [(fault, "firing"), (fault, "resolved")]
        outcome = "one alert and one recovery" if is_exact else f"UNEXPECTED {changes}"
        print_results({fault: f"{outcome}, after {delays_seconds[0]:.1f} s and {delays_seconds[1]:.1f} s"})

    def run_rtsp_trials(self):
        clip_path = encode_h264(fetch_sample_clip(), self._directory / "clip.mp4")
        with RtspCamera(clip_path) as camera, contextlib.ExitStack() as daemons:
            daemon = daemons.enter_context(self.start_daemon("rtsp", camera.url))
            self.measure_fault("camera_down", camera.stop, camera.start)
            self.measure_fault(
                "sensor_silent",
                daemon.process.kill,
                lambda: daemons.enter_context(self.start_daemon("rtsp", camera.url)),
            )
        time.sleep(1)  # for the last will
        self.retire_sensor("rtsp")

    def run_picture_trials(self):
        images = read_street_images()
        with HttpCamera(images) as camera, self.start_daemon("http", camera.url):
            time.sleep(REFERENCE_VIEW_SECONDS)
            for fault, faulty_images in (("camera_frozen", images[:1]), ("camera_moved", pan_images(images))):
                self.measure_fault(
                    fault,
                    lambda new_images=faulty_images: setattr(camera, "images", new_images),
                    lambda: setattr(camera, "images", images),
                )
        time.sleep(1)
        self.retire_sensor("http")

    def run_synthetic_trials(self):
        def publish_health(*field_sets):
            publish_messages(self._broker.port, [make_health_message(**fields) for fields in field_sets])

        self.measure_fault(
            "clock_unsynchronized", lambda: publish_health({"clock_synced": False}), lambda: publish_health({})
        )
        self.measure_fault(
            "outbox_growing", lambda: publish_health({"depth": 100}, {"depth": 200}), lambda: publish_health({})
        )


def main():
    with (
        tempfile.TemporaryDirectory() as directory,
        Mosquitto() as broker,
        Postgres() as postgres,
        WebhookReceiver() as receiver,
    ):
        database_url = postgres.create_database()
        with start_collector(broker, database_url, "--webhook", receiver.url):
            trials = FaultTrials(Path(directory), broker, database_url, receiver)
            trials.run_rtsp_trials()
            trials.run_picture_trials()
            trials.run_synthetic_trials()


if __name__ == "__main__":
    main()
