"""Converts a quantized (QDQ) graph to a float graph that computes the same function, apart from rounding.

The CPU provider is fastest with unsigned activations. TensorRT rejects those, and CUDA computes in float and only adds
the cost of the QDQ nodes.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

QUANTIZE_OP = "QuantizeLinear"
DEQUANTIZE_OP = "DequantizeLinear"
# Indices into the inputs of both operators.
SCALE_INPUT_INDEX = 1
ZERO_POINT_INPUT_INDEX = 2  # optional
DEFAULT_CHANNEL_AXIS = 1


def convert_for_gpu(path: Path, keep_int8: bool) -> bytes:
    """Return the serialized model, dequantized unless `keep_int8` is set and TensorRT supports its quantization."""
    model = onnx.load(path)
    if not (keep_int8 and is_symmetric_int8(model)):
        model = dequantize_model(model)
    return model.SerializeToString()


def is_symmetric_int8(model: onnx.ModelProto) -> bool:
    """Return whether every quantized tensor is int8 with a zero point of 0."""
    constants = _collect_constants(model.graph)
    for node in model.graph.node:
        if node.op_type not in (QUANTIZE_OP, DEQUANTIZE_OP):
            continue
        zero_point = constants.get(node.input[ZERO_POINT_INPUT_INDEX]) if _has_zero_point(node) else None
        if zero_point is None or zero_point.dtype != np.int8 or zero_point.any():
            return False
    return True


def dequantize_model(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a float copy of `model`, or `model` itself if it is not quantized."""
    if not any(node.op_type == DEQUANTIZE_OP for node in model.graph.node):
        return model
    float_model = onnx.ModelProto()
    float_model.CopyFrom(model)
    float_model.graph.CopyFrom(_GraphDequantizer(float_model.graph).build_graph())
    return float_model


class _GraphDequantizer:
    """Rewrites the nodes of `graph` in topological order. It modifies their inputs in place."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._constants = _collect_constants(graph)
        self._graph_output_names = {output.name for output in graph.output}
        self._new_nodes: list[NodeProto] = []
        self._new_constants: dict[str, np.ndarray] = {}
        self._replacement_names: dict[str, str] = {}  # consumers of a key read its value instead
        self._clipped_names: set[str] = set()  # former QuantizeLinear outputs, which now hold real values

    def build_graph(self) -> onnx.GraphProto:
        graph = self._graph
        self._cast_uint8_inputs()
        for node in graph.node:
            self._convert_node(node)
        used_names = {name for node in self._new_nodes for name in node.input}
        initializers = [tensor for tensor in graph.initializer if tensor.name in used_names]
        initializers += [numpy_helper.from_array(value, name) for name, value in self._new_constants.items()]
        return helper.make_graph(self._new_nodes, graph.name, graph.input, graph.output, initializers)

    def _cast_uint8_inputs(self) -> None:
        """TensorRT supports uint8 only for a graph input that is cast immediately."""
        for graph_input in self._graph.input:
            if graph_input.type.tensor_type.elem_type == TensorProto.UINT8:
                float_name = f"{graph_input.name}/float"
                self._new_nodes.append(helper.make_node("Cast", [graph_input.name], [float_name], to=TensorProto.FLOAT))
                self._replacement_names[graph_input.name] = float_name

    def _convert_node(self, node: NodeProto) -> None:
        original_input_names = list(node.input)
        node.input[:] = [self._replacement_names.get(name, name) for name in original_input_names]
        if node.op_type == QUANTIZE_OP:
            self._convert_quantize_node(node, original_input_names[0])
        elif node.op_type == DEQUANTIZE_OP:
            self._convert_dequantize_node(node, original_input_names[0])
        else:
            self._new_nodes.append(node)

    def _convert_quantize_node(self, node: NodeProto, source_name: str) -> None:
        """Replace the node with its saturation, which must stay: the quantizer folds Relu nodes into it."""
        output_name = node.output[0]
        scale, zero_point = self._get_scale_and_zero_point(node)
        integer_range = np.iinfo(zero_point.dtype)
        lower_bound = (integer_range.min - zero_point.astype(float)) * scale
        upper_bound = (integer_range.max - zero_point.astype(float)) * scale
        if source_name in self._constants:
            self._add_constant(output_name, self._constants[source_name].clip(lower_bound, upper_bound))
        else:
            lower_name = self._add_constant(f"{output_name}/low", lower_bound.min())
            upper_name = self._add_constant(f"{output_name}/high", upper_bound.max())
            self._add_node("Clip", [node.input[0], lower_name, upper_name], output_name)
        self._clipped_names.add(output_name)

    def _convert_dequantize_node(self, node: NodeProto, source_name: str) -> None:
        output_name = node.output[0]
        scale, zero_point = self._get_scale_and_zero_point(node)
        if source_name in self._constants:  # weights or biases
            self._add_constant(output_name, (self._constants[source_name].astype(float) - zero_point) * scale)
        elif source_name not in self._clipped_names:  # the uint8 input image
            centered_name = f"{output_name}/centred"
            zero_point_name = self._add_constant(f"{output_name}/zero", zero_point)
            scale_name = self._add_constant(f"{output_name}/scale", scale)
            self._add_node("Sub", [node.input[0], zero_point_name], centered_name)
            self._add_node("Mul", [centered_name, scale_name], output_name)
        elif output_name in self._graph_output_names:  # a graph output must keep its name
            self._add_node("Identity", [source_name], output_name)
        else:
            self._replacement_names[output_name] = source_name

    def _get_scale_and_zero_point(self, node: NodeProto) -> tuple[np.ndarray, np.ndarray]:
        """Return both, shaped to broadcast over the node's input if that is a per-channel constant."""
        scale = self._constants[node.input[SCALE_INPUT_INDEX]]
        if _has_zero_point(node):
            zero_point = self._constants[node.input[ZERO_POINT_INPUT_INDEX]]
        else:
            zero_point = np.zeros(scale.shape, np.uint8)
        if scale.size == 1 or node.input[0] not in self._constants:
            return scale.squeeze(), zero_point.squeeze()
        axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), DEFAULT_CHANNEL_AXIS)
        broadcast_shape = [1] * self._constants[node.input[0]].ndim
        broadcast_shape[axis] = -1
        return scale.reshape(broadcast_shape), zero_point.reshape(broadcast_shape)

    def _add_node(self, op_type: str, input_names: list[str], output_name: str) -> None:
        self._new_nodes.append(helper.make_node(op_type, input_names, [output_name]))

    def _add_constant(self, name: str, value: np.ndarray) -> str:
        """Add a float32 initializer, and return its `name`."""
        self._new_constants[name] = np.asarray(value, np.float32)
        return name


def _collect_constants(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    """Return the values of the initializers and Constant nodes, by tensor name."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
    return {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}


def _has_zero_point(node: NodeProto) -> bool:
    return len(node.input) > ZERO_POINT_INPUT_INDEX
