"""Static int8 quantization of a detection model with ONNX Runtime's quantizer."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from edge_tracker.errors import UserError
from edge_tracker.vision.detection import providers
from edge_tracker.vision.detection.dequantization import dequantize_model
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.detection.model_adapter import ModelAdapter

# The number of leading convolutions that stay in float, per variant. Rounding error is most harmful there.
FLOAT_CONVOLUTION_COUNTS = (0, 2, 6, 16)
MIN_OPSET_VERSION = 13  # the first with per-channel scales

# Arguments of quantize_static(), by the value of --profile.
PROFILE_OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {
        # Every operator between convolutions is quantized, or each would convert to float and back.
        "op_types_to_quantize": [
            "Conv",
            "Add",
            "Mul",
            "Sigmoid",
            "Relu",
            "LeakyRelu",
            "Clip",
            "Concat",
            "Split",
            "MaxPool",
            "Resize",
        ],
        "activation_type": QuantType.QUInt8,
        # 7-bit weights: with 8 bits, the 16-bit accumulators of x86 CPUs without VNNI overflow.
        "reduce_range": True,
    },
    # TensorRT requires signed, symmetric QDQ nodes on the inputs of convolutions only, and quantizes biases itself.
    "tensorrt": {
        "op_types_to_quantize": ["Conv"],
        "activation_type": QuantType.QInt8,
        "extra_options": {
            "ActivationSymmetric": True,
            "QuantizeBias": False,
            "OpTypesToExcludeOutputQuantization": ["Conv"],
        },
    },
}


def write_quantized_variants(
    detector: Detector, calibration_images: list[np.ndarray], profile: str, output_path: Path
) -> Iterator[int]:
    """Write int8 variants of the `detector`'s model to `output_path`, each with more float layers than the last.

    Yields the number of int8 convolutions after each write. A temporary file is left next to `output_path`.
    """
    float_path = output_path.with_name("float.onnx")
    graph = _prepare_float_model(detector.path, float_path).graph
    quantizable_nodes = _find_quantizable_nodes(graph)
    convolution_indices = [index for index, node in enumerate(quantizable_nodes) if node.op_type == "Conv"]
    if not convolution_indices:
        raise UserError(f"{detector.path}: has no convolutions to quantize, apart from its output layers")
    for float_count in FLOAT_CONVOLUTION_COUNTS:
        if float_count >= len(convolution_indices):
            return
        quantized_names = {node.name for node in quantizable_nodes[convolution_indices[float_count] :]}
        logging.disable(logging.WARNING)  # the quantizer's warnings concern other workflows
        try:
            quantize_static(
                float_path,
                output_path,
                _CalibrationReader(detector.adapter, calibration_images),
                QuantFormat.QDQ,
                per_channel=True,
                nodes_to_exclude=[node.name for node in graph.node if node.name not in quantized_names],
                **PROFILE_OPTIONS[profile],
            )
        except Exception as error:  # the quantizer has no exception type of its own
            raise UserError(f"{detector.path}: cannot be quantized: {providers.summarize_error(error)}") from None
        finally:
            logging.disable(logging.NOTSET)
        yield len(convolution_indices) - float_count


class _CalibrationReader(CalibrationDataReader):
    def __init__(self, adapter: ModelAdapter, images: list[np.ndarray]) -> None:
        self._adapter = adapter
        self._images = iter(images)

    def get_next(self) -> providers.ModelInputs | None:
        image = next(self._images, None)
        if image is None:
            return None
        letterboxed_image, _ = self._adapter.letterbox_image(image)
        return self._adapter.build_inputs(letterboxed_image)


def _prepare_float_model(input_path: Path, output_path: Path) -> onnx.ModelProto:
    """Write and return a float32 model with unique node names, folded batch normalization and a recent opset."""
    model = onnx.load(input_path)
    if any(graph_input.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16 for graph_input in model.graph.input):
        raise UserError(f"{input_path}: is a float16 model; export it as float32 to quantize it")
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    model = dequantize_model(model)
    if any(opset.version < MIN_OPSET_VERSION for opset in model.opset_import if opset.domain in ("", "ai.onnx")):
        model = onnx.version_converter.convert_version(model, MIN_OPSET_VERSION)

    # Creating the session writes the optimized model.
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(output_path)
    options.log_severity_level = providers.LOG_SEVERITY_FATAL
    ort.InferenceSession(model.SerializeToString(), options, [providers.EXECUTION_PROVIDERS["cpu"]])

    model = onnx.load(output_path)
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, output_path)
    return model


def _find_quantizable_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the nodes upstream of a multi-channel convolution, in topological order.

    The remaining nodes combine pixel coordinates and scores in one tensor, and 8 bits cannot represent both ranges.
    A single-channel convolution is ignored, because a YOLOv8 head uses one to decode boxes.
    """
    multi_channel_weights = {tensor.name for tensor in graph.initializer if tensor.dims and tensor.dims[0] > 1}
    upstream_tensor_names: set[str] = set()
    upstream_nodes = []
    for node in reversed(graph.node):
        is_upstream = not upstream_tensor_names.isdisjoint(node.output)
        if is_upstream or (node.op_type == "Conv" and node.input[1] in multi_channel_weights):
            upstream_tensor_names.update(node.input)
        if is_upstream:
            upstream_nodes.append(node)
    return upstream_nodes[::-1]
