"""Reloads a daemon repeatedly while a known number of pedestrians cross a line, for a test and a benchmark."""

import random
import shutil
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edge_tracker.config.detector import DetectorConfig
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.vision.detection.bundled_models import resolve_model_path
from edge_tracker.vision.detection.detector import Detector
from tests.support.cameras import HttpCamera
from tests.support.daemon_process import DaemonProcess, write_config
from tests.support.servers import Mosquitto, Subscriber, wait_until

FPS = 10
WALKING_SPEED_PIXELS = 5  # per frame
HEADWAY_FRAMES = 16
SPRITE_TOP_PIXELS = 150
SPRITE_MARGIN_PIXELS = 3
NOISE_AMPLITUDE = 6  # gray levels, so that the empty street is not taken for frozen video
UNCHANGED_LINE = [[0.5, 0.05], [0.5, 0.95]]
RELOAD_INTERVAL_SECONDS = 0.5
MODEL_CHANGE_INTERVAL = 10  # reloads
INVALID_RELOAD_INTERVAL = 3
REJECTION_TEXT = "running the last good configuration"
RELOAD_TEXT = "reloaded configuration"
UNLIMITED_LOG_PRELUDE = "from edge_tracker.daemon import logs\nlogs.MAX_RECORDS_PER_WINDOW = 10**6"


@dataclass
class ReloadResult:
    applied_reload_count: int
    rejected_reload_count: int
    true_crossing_count: int
    binned_crossing_count: int
    crossing_event_count: int
    camera_reconnect_count: int


class WalkingScene:
    """The images of an HttpCamera: copies of one real pedestrian walk across an empty street, from left to right."""

    def __init__(self, street_images):
        self._background = np.median(street_images, axis=0).astype(np.uint8)
        self._sprite = _crop_pedestrian(street_images[0])
        self._random_generator = np.random.default_rng(0)
        self._first_frame_index = None
        self.pedestrian_count = 0

    def start_traffic(self):
        self.pedestrian_count = 10**9
        self._first_frame_index = int(time.monotonic() * FPS)

    def stop_traffic(self):
        """Let no more pedestrians enter, and return when the last one has left."""
        self.pedestrian_count = (int(time.monotonic() * FPS) - self._first_frame_index) // HEADWAY_FRAMES + 1
        path_pixels = self._background.shape[1] + self._sprite.shape[1]
        time.sleep(path_pixels / WALKING_SPEED_PIXELS / FPS + 1)

    def __len__(self):
        return 2**62

    def __getitem__(self, frame_index):
        sprite_height, sprite_width, _ = self._sprite.shape
        canvas = np.pad(self._background, ((0, 0), (sprite_width, sprite_width), (0, 0)))
        elapsed_frames = -1 if self._first_frame_index is None else frame_index - self._first_frame_index
        for pedestrian_index in range(min(elapsed_frames // HEADWAY_FRAMES + 1, self.pedestrian_count)):
            left = (elapsed_frames - pedestrian_index * HEADWAY_FRAMES) * WALKING_SPEED_PIXELS
            if left + sprite_width <= canvas.shape[1]:
                canvas[SPRITE_TOP_PIXELS : SPRITE_TOP_PIXELS + sprite_height, left : left + sprite_width] = self._sprite
        image = canvas[:, sprite_width:-sprite_width]
        return cv2.add(image, self._random_generator.integers(0, NOISE_AMPLITUDE, image.shape, np.uint8))


def _crop_pedestrian(image):
    detections = Detector(DetectorConfig()).detect_objects(image)
    scores = np.where(detections.classes == CLASS_NAMES.index("pedestrian"), detections.scores, 0)
    margins = np.array([-1, -1, 1, 1]) * SPRITE_MARGIN_PIXELS
    left, top, right, bottom = np.maximum(detections.xyxy[scores.argmax()] + margins, 0).astype(int)
    return cv2.resize(image[top:bottom, left:right], None, fx=1.5, fy=1.5)


def run_reload_scenario(directory, street_images, reload_count, seed=0):
    """Every third reload is invalid. The valid ones move a second line, a zone and a mask, and replace the model."""
    random_generator = random.Random(seed)
    scene = WalkingScene(street_images)
    model_path = Path(directory, "model.onnx")
    shutil.copy(resolve_model_path(None), model_path)
    with Mosquitto() as broker, Subscriber(broker.port) as subscriber, HttpCamera(scene, FPS) as camera:
        settings = _build_settings(broker.url, camera.url, random_generator)
        with DaemonProcess(directory, prelude=UNLIMITED_LOG_PRELUDE, **settings) as daemon:
            daemon.wait_until(lambda: "camera north: ok" in daemon.read_log())
            scene.start_traffic()
            for reload_index in range(reload_count):
                time.sleep(RELOAD_INTERVAL_SECONDS)
                settings = _build_settings(broker.url, camera.url, random_generator)
                if reload_index % MODEL_CHANGE_INTERVAL == 0:
                    _write_model_variant(model_path, reload_index)
                config_path = write_config(directory, **settings)
                if reload_index % INVALID_RELOAD_INTERVAL == INVALID_RELOAD_INTERVAL - 1:
                    _make_config_invalid(config_path, settings, fault_index=reload_index // INVALID_RELOAD_INTERVAL)
                reload_daemon(daemon)
            scene.stop_traffic()
            assert daemon.stop_process() == 0
        wait_until(lambda: "stopped" in subscriber.get_texts("/status")[-1])

    bins = {payload["id"]: payload for payload in subscriber.get_payloads("/counts")}.values()
    events = [event for payload in subscriber.get_payloads("/events") for event in payload["events"]]
    return ReloadResult(
        applied_reload_count=daemon.read_log().count(RELOAD_TEXT),
        rejected_reload_count=daemon.read_log().count(REJECTION_TEXT),
        true_crossing_count=scene.pedestrian_count,
        binned_crossing_count=sum(
            row["count"] for counts in bins for row in counts["rows"] if row.get("name") == "fixed"
        ),
        crossing_event_count=sum(event.get("name") == "fixed" for event in events),
        camera_reconnect_count=camera.request_count - 1,
    )


def reload_daemon(daemon):
    """Send SIGHUP, and return when the daemon has logged the result."""

    def count_results():
        log = daemon.read_log()
        return log.count("reloaded") + log.count(REJECTION_TEXT)

    previous_count = count_results()
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_until(lambda: count_results() > previous_count)


def _build_settings(broker_url, camera_url, random_generator):
    x = round(random_generator.uniform(0.2, 0.8), 3)
    camera = {
        "source": camera_url,
        "lines": {"fixed": UNCHANGED_LINE, "moving": [[x, 0.05], [x, 0.95]]},
        "zones": {"moving": [[x - 0.1, 0.4], [x + 0.1, 0.4], [x, 0.9]]},
        "masks": [[[0, 0], [x / 4, 0], [0, 0.2]]],
    }
    return {"mqtt": {"url": broker_url}, "detector": {"model": "model.onnx"}, "cameras": {"north": camera}}


def _write_model_variant(path, variant_index):
    """Write the bundled model with another digest."""
    import onnx

    model = onnx.load(resolve_model_path(None))
    model.doc_string = f"variant {variant_index}"
    onnx.save(model, path)


def _make_config_invalid(config_path, settings, fault_index):
    directory = config_path.parent
    (directory / "truncated.onnx").write_bytes(resolve_model_path(None).read_bytes()[:5000])
    invalid_settings = [{"unknown_key": 1}, {"detector": {"model": "truncated.onnx"}}, {"cameras": {}}]
    fault_index %= len(invalid_settings) + 1
    if fault_index < len(invalid_settings):
        write_config(directory, **settings | invalid_settings[fault_index])
    else:
        config_path.write_text(config_path.read_text()[:-10])
