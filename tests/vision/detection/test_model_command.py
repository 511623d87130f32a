import onnx
import pytest

from edge_tracker.vision.detection import quantization, quantization_search
from edge_tracker.vision.detection.dequantization import convert_for_gpu
from edge_tracker.vision.detection.detector import BUNDLED_MODEL_PATH
from edge_tracker.vision.detection.quantization_search import Agreement


@pytest.fixture(scope="module")
def float_model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "float.onnx"
    path.write_bytes(convert_for_gpu(BUNDLED_MODEL_PATH, keep_int8=False))
    return path


def test_model_info_describes_the_bundled_model(run_cli):
    result = run_cli("model", "info")

    assert result.exit_code == 0
    lines = result.stdout.splitlines()
    assert "layout     edge-tracker" in lines
    assert "weights    int8" in lines
    assert "classes    0 'pedestrian' -> pedestrian" in lines


@pytest.mark.parametrize("byte_count", [None, 0, 9999], ids=["missing", "empty", "truncated"])
def test_model_info_reports_an_invalid_file_on_one_line(run_cli, tmp_path, byte_count):
    model_path = tmp_path / "invalid.onnx"
    if byte_count is not None:
        model_path.write_bytes(BUNDLED_MODEL_PATH.read_bytes()[:byte_count])

    result = run_cli("model", "info", model_path)

    assert result.exit_code == 2
    assert "invalid.onnx" in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("profile", ["cpu", "tensorrt"])
def test_model_quantize_writes_a_copy_that_agrees(run_cli, float_model_path, short_clip, tmp_path, profile):
    output_path = tmp_path / "int8.onnx"
    options = ["--frames", 12, "--profile", profile, "--agreement", 85, "--out", output_path]

    result = run_cli("model", "quantize", float_model_path, short_clip, *options)

    assert result.exit_code == 0, result.stderr
    assert result.stdout.count("ms per image") == 2
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(output_path).graph.node}


def test_model_quantize_writes_nothing_if_no_variant_agrees(
    run_cli, float_model_path, short_clip, tmp_path, monkeypatch
):
    monkeypatch.setattr(quantization, "FLOAT_CONVOLUTION_COUNTS", (0,))
    monkeypatch.setattr(quantization_search, "compute_agreement", lambda *_: Agreement(50, 100))

    result = run_cli("model", "quantize", float_model_path, short_clip, "--frames", 4, "--out", tmp_path / "int8.onnx")

    assert result.exit_code == 1
    assert "50.0% of 100 detections agree" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_model_quantize_refuses_to_overwrite_its_input(run_cli, float_model_path, short_clip):
    original_bytes = float_model_path.read_bytes()

    result = run_cli("model", "quantize", float_model_path, short_clip, "--out", float_model_path)

    assert result.exit_code == 2
    assert float_model_path.read_bytes() == original_bytes


def test_model_quantize_supports_the_real_yolox_model(run_cli, shared_data_directory, short_clip, tmp_path):
    model_path = shared_data_directory / "models/yolox_nano.onnx"
    output_path = tmp_path / "int8.onnx"
    options = ["--frames", 16, "--agreement", 80, "--out", output_path]

    result = run_cli("model", "quantize", model_path, short_clip, *options)

    assert result.exit_code == 0, result.stderr
    assert "detections agree" in result.stdout
    assert "weights    int8" in run_cli("model", "info", output_path).stdout.splitlines()
