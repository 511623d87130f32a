"""The GPU logic, with CPU sessions that claim to run on the requested provider."""

from pathlib import Path

import numpy as np
import pytest

from edge_tracker.config.detector import DetectorConfig
from edge_tracker.errors import UserError
from edge_tracker.vision.detection import providers
from edge_tracker.vision.detection.dequantization import convert_for_gpu
from edge_tracker.vision.detection.detector import BUNDLED_MODEL_PATH, GPU_INPUT_SIZES, Detector


class FakeGpu:
    def __init__(self, create_session):
        self.create_cpu_session = create_session
        self.models = []
        self.shapes_by_session = []
        self.errors = []
        self.overflows = False

    def create_session(self, model, thread_count, provider_specs=None):
        session = self.create_cpu_session(model, thread_count)
        if provider_specs is None:
            return session
        if self.errors:
            raise RuntimeError(self.errors.pop())
        shapes = set()
        self.models.append(model)
        self.shapes_by_session.append(shapes)
        provider_name, options = provider_specs[0]
        if "trt_engine_cache_path" in options:
            Path(options["trt_engine_cache_path"], "model.engine").touch()
        run_on_cpu = session.run

        def run_model(output_names, inputs):
            shapes.add(inputs["image"].shape)
            return [tensor + (np.inf if self.overflows else 0) for tensor in run_on_cpu(output_names, inputs)]

        session.run = run_model
        session.get_providers = lambda: [provider_name]
        return session


@pytest.fixture
def gpu(monkeypatch):
    fake_gpu = FakeGpu(providers.create_session)
    monkeypatch.setattr(providers, "create_session", fake_gpu.create_session)
    monkeypatch.setattr(providers, "list_gpu_providers", lambda requested_provider: [requested_provider])
    return fake_gpu


def test_cuda_sessions_each_run_one_of_the_fixed_sizes(gpu):
    detector = Detector(DetectorConfig(provider="cuda"))

    for shape in [(64, 64), (400, 500), (96, 200), (420, 560), (64, 64), (2000, 3000)]:
        detector.detect_objects(np.zeros((*shape, 3), np.uint8))

    expected_sizes = [GPU_INPUT_SIZES[0], (576, 448), GPU_INPUT_SIZES[-1]]
    assert gpu.shapes_by_session == [{(1, height, width, 4)} for width, height in expected_sizes]


def test_tensorrt_loads_the_same_file_at_the_first_and_second_start(gpu, tmp_path, caplog):
    Detector(DetectorConfig(provider="tensorrt"), tmp_path)
    Detector(DetectorConfig(provider="tensorrt"), tmp_path)

    assert gpu.models == [next(tmp_path.glob("*/graph.onnx"))] * 2
    assert caplog.text.count("building a TensorRT engine") == 1


def test_engine_survives_a_gpu_that_is_briefly_unavailable(gpu, tmp_path):
    Detector(DetectorConfig(provider="tensorrt"), tmp_path)
    gpu.errors = ["CUDA failure 46: device is busy"]

    with pytest.raises(UserError, match="device is busy"):
        Detector(DetectorConfig(provider="tensorrt"), tmp_path)

    assert len(list(tmp_path.glob("*/model.engine"))) == 1


def test_engine_that_cannot_be_deserialized_is_rebuilt(gpu, tmp_path, caplog):
    Detector(DetectorConfig(provider="tensorrt"), tmp_path)
    gpu.errors = ["TensorRT EP could not deserialize engine from cache"]

    assert Detector(DetectorConfig(provider="tensorrt"), tmp_path).provider == "tensorrt"
    assert caplog.text.count("building a TensorRT engine") == 2


def test_model_that_overflows_is_built_only_once(gpu, tmp_path):
    gpu.overflows = True

    for _ in range(2):
        with pytest.raises(UserError, match="overflow"):
            Detector(DetectorConfig(provider="tensorrt"), tmp_path)

    assert len(gpu.models) == 1


def test_dequantized_model_is_not_reported_as_quantized():
    assert providers.is_quantized(BUNDLED_MODEL_PATH)
    assert not providers.is_quantized(convert_for_gpu(BUNDLED_MODEL_PATH, keep_int8=False))
