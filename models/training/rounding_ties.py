"""Makes the int8 model give the same bytes on every processor.

ONNX Runtime adds two quantized tensors in float, in a different order on x86 and on ARM, so a sum that falls almost
halfway between two steps can round either way. An addition has only 65,536 cases, and a slightly different output scale
avoids all such ties.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import numpy_helper

SCALE_FACTORS = 1 + np.linspace(-5e-4, 5e-4, 1001)
QUANTIZED_VALUE_COUNT = 256


def avoid_rounding_ties(model: onnx.ModelProto) -> None:
    for sums, scale_tensor in find_additions(model):
        candidate_scales = (numpy_helper.to_array(scale_tensor) * SCALE_FACTORS).astype(np.float32)
        best_scale = candidate_scales[np.argmax([compute_tie_margin(sums / scale) for scale in candidate_scales])]
        scale_tensor.CopyFrom(numpy_helper.from_array(np.array(best_scale), scale_tensor.name))


def find_additions(model: onnx.ModelProto) -> Iterator[tuple[np.ndarray, onnx.TensorProto]]:
    """Yield every possible sum of each addition, with its output scale.

    It is lazy, because one addition's output scale is the next one's input scale.
    """
    nodes = model.graph.node
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    producers = {node.output[0]: node for node in nodes}
    quantizers = {node.input[0]: node for node in nodes if node.op_type == "QuantizeLinear"}

    def list_dequantized_values(tensor_name: str) -> np.ndarray:
        scale, zero_point = (float(numpy_helper.to_array(constants[name])) for name in producers[tensor_name].input[1:])
        return (np.arange(QUANTIZED_VALUE_COUNT) - zero_point) * scale

    for node in nodes:
        if node.op_type == "Add":
            sums = np.add.outer(*map(list_dequantized_values, node.input))
            yield sums, constants[quantizers[node.output[0]].input[1]]


def compute_tie_margin(values: np.ndarray) -> float:
    """Return the smallest distance of any value from the midpoint of two integers."""
    return float(abs(values % 1 - 0.5).min())
