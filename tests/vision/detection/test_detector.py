import numpy as np
import onnxruntime as ort
import pytest

from edge_tracker.config.detector import DetectorConfig
from edge_tracker.datatypes.classes import PEDESTRIAN
from edge_tracker.errors import UserError
from edge_tracker.geometry import boxes
from edge_tracker.vision.detection import providers
from edge_tracker.vision.detection.dequantization import convert_for_gpu
from edge_tracker.vision.detection.detector import BUNDLED_MODEL_PATH, Detector
from edge_tracker.vision.detection.timing import TimedDetector

CPU_CONFIG = DetectorConfig(provider="cpu")


def detect_objects(model_path, image):
    return Detector(DetectorConfig(model=model_path, provider="cpu")).detect_objects(image)


def test_detector_reports_the_runtime_version():
    assert Detector(CPU_CONFIG).runtime_version == ort.__version__


def test_detector_finds_pedestrians_with_the_real_yolox_model(shared_data_directory, street_images):
    detections = detect_objects(shared_data_directory / "models/yolox_nano.onnx", street_images[20])

    assert (detections.classes[detections.scores > 0.5] == PEDESTRIAN).sum() >= 3


def test_detector_rejects_a_configured_provider_that_is_not_installed(monkeypatch):
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CPUExecutionProvider"])

    with pytest.raises(UserError, match="no tensorrt provider"):
        Detector(DetectorConfig(provider="tensorrt"))


def test_detector_does_not_report_a_gpu_provider_that_fell_back_to_the_cpu(monkeypatch, tmp_path):
    create_session = providers.create_session
    monkeypatch.setattr(providers, "list_gpu_providers", lambda requested_provider: ["cuda"])
    # Reproduce what ONNX Runtime does when CUDA cannot load, on machines with and without a GPU.
    monkeypatch.setattr(
        providers, "create_session", lambda model, thread_count, **_: create_session(model, thread_count)
    )

    assert Detector(DetectorConfig(), tmp_path).provider == "cpu"
    with pytest.raises(UserError, match=r"cuda cannot run .* did not load"):
        Detector(DetectorConfig(provider="cuda"), tmp_path)


@pytest.mark.parametrize("keep_int8", [False, True])
def test_model_converted_for_a_gpu_detects_the_same_objects(street_images, tmp_path, keep_int8):
    converted_path = tmp_path / "gpu.onnx"
    converted_path.write_bytes(convert_for_gpu(BUNDLED_MODEL_PATH, keep_int8=keep_int8))

    original_detections = detect_objects(BUNDLED_MODEL_PATH, street_images[20])
    converted_detections = detect_objects(converted_path, street_images[20])

    expected_xyxy = original_detections.xyxy[original_detections.scores > 0.45]
    assert len(expected_xyxy) >= 2
    assert boxes.compute_iou(expected_xyxy[:, None], converted_detections.xyxy).max(axis=1).min() > 0.8


def test_timed_detector_accumulates_until_it_is_reset():
    detector = TimedDetector(CPU_CONFIG)
    for _ in range(2):
        detector.detect_objects(np.zeros((64, 96, 3), np.uint8))
    assert detector.pixel_count == 2 * 64 * 96
    assert detector.wall_seconds > 0

    detector.reset_counters()

    assert (detector.pixel_count, detector.wall_seconds, detector.cpu_seconds) == (0, 0, 0)
