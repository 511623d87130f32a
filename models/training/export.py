"""Export trained weights as the int8 ONNX file that the daemon runs."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, CalibrationMethod, QuantFormat, QuantType, quantize_static
from torch import Tensor, nn

from edge_tracker.vision.detection.model_adapter import PADDING_GRAY

from .augmentation.batches import BatchGenerator
from .channel_equalization import equalize_channels
from .dataset import get_training_count
from .image_store import ImageStore
from .network import INPUT_DEVIATION, PyramidNetwork, normalize_images
from .recipe import WeightedDataset, add_sets_argument, list_images, read_datasets
from .rounding_ties import avoid_rounding_ties
from .weights import load_network

CALIBRATION_SAMPLE_COUNT = 96
CALIBRATION_IMAGES_PER_SET = 30
CALIBRATION_PERCENTILE = 99.99
DEFAULT_THRESHOLD = 0.24
FOURTH_CHANNEL_PADDING = (0, 0, 0, 0, 0, 1)  # int8 kernels work on four channels at a time
QUANTIZED_OPERATORS = ["Conv", "Add", "Resize", "Relu", "MaxPool"]
# Fixed ranges, by a part of the node's name, spend the 256 steps on the output values that matter.
OUTPUT_RANGES = {"logits.1/": (-6.0, 4.0), "sides.1/": (-2.5, 3.0)}
INPUT_QUANTIZATION: dict[str, np.ndarray] = {
    "scale": np.array(1 / INPUT_DEVIATION, np.float32),
    "zero_point": np.array(PADDING_GRAY, np.uint8),
}


class CalibrationReader(CalibrationDataReader):
    def __init__(self, images: Tensor) -> None:
        padded_images = nn.functional.pad(images, FOURTH_CHANNEL_PADDING).contiguous()
        self._inputs = ({"input": image[None].numpy()} for image in padded_images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def sample_calibration_images(datasets: Sequence[WeightedDataset]) -> Tensor:
    """Return normalized training samples. They come from a subset of each set, which saves decoding all of it."""
    subsets = []
    for dataset in datasets:
        training_count = get_training_count(len(dataset.images))
        step = max(training_count // CALIBRATION_IMAGES_PER_SET, 1)
        subsets.append(WeightedDataset(dataset.path, dataset.settings, dataset.images[:training_count:step]))
    torch.manual_seed(0)
    generator = BatchGenerator(ImageStore(list_images(subsets)), subsets)
    return normalize_images(generator.generate_batch(CALIBRATION_SAMPLE_COUNT).images).cpu()


def export_float_model(network: PyramidNetwork, path: Path) -> None:
    first_convolution = next(module for module in network.modules() if isinstance(module, nn.Conv2d))
    first_convolution.weight.data = nn.functional.pad(first_convolution.weight.data, FOURTH_CHANNEL_PADDING)
    torch.onnx.export(
        network,
        (torch.zeros(1, 4, 64, 64),),
        path,
        input_names=["input"],
        output_names=["logits", "sides"],
        dynamic_axes={"input": {2: "height", 3: "width"}},
        opset_version=17,
        dynamo=False,
    )


def quantize_model(float_path: Path, output_path: Path, images: Tensor) -> None:
    convolution_outputs = [node.output[0] for node in onnx.load(float_path).graph.node if node.op_type == "Conv"]
    overrides: dict[str, list[dict[str, object]]] = {"input": [dict(INPUT_QUANTIZATION)]}
    for name_part, (minimum, maximum) in OUTPUT_RANGES.items():
        names = [name for name in convolution_outputs if name_part in name]
        if not names:
            raise SystemExit(f"the exported graph has no convolution whose name contains {name_part}")
        overrides |= {name: [{"rmin": np.float32(minimum), "rmax": np.float32(maximum)}] for name in names}
    quantize_static(
        float_path,
        output_path,
        CalibrationReader(images),
        QuantFormat.QDQ,
        QUANTIZED_OPERATORS,
        per_channel=True,
        reduce_range=True,  # 7-bit weights, because the 16-bit sums of x86 without VNNI overflow on 8
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
        extra_options={"TensorQuantOverrides": overrides, "CalibPercentile": CALIBRATION_PERCENTILE},
        calibrate_method=CalibrationMethod.Percentile,
    )


def convert_input_to_bytes(model: onnx.ModelProto) -> None:
    """Make the input raw BGRA bytes: normalizing them is the same arithmetic as dequantizing them."""
    graph = model.graph
    first_node = next(node for node in graph.node if "input" in node.input)
    if first_node.op_type == "QuantizeLinear":
        planes_name = first_node.output[0]
        graph.node.remove(first_node)
    else:
        planes_name = "planes"
        constants = {f"input_{name}": value for name, value in INPUT_QUANTIZATION.items()}
        graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
        graph.node.insert(0, helper.make_node("DequantizeLinear", [planes_name, *constants], ["input"]))
    graph.node.insert(0, helper.make_node("Transpose", ["image"], [planes_name], perm=[0, 3, 1, 2]))
    graph.input[0].CopyFrom(helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, [1, "height", "width", 4]))
    del graph.value_info[:]


def build_model(network: PyramidNetwork, datasets: Sequence[WeightedDataset]) -> onnx.ModelProto:
    """Return the int8 model calibrated on `datasets`, or the float model if there are none."""
    with tempfile.TemporaryDirectory() as directory:
        float_path = Path(directory, "float.onnx")
        if not datasets:
            export_float_model(network, float_path)
            return onnx.load(float_path)
        images = sample_calibration_images(datasets)
        equalize_channels(network, images)
        export_float_model(network, float_path)
        quantized_path = Path(directory, "int8.onnx")
        quantize_model(float_path, quantized_path, images)
        model = onnx.load(quantized_path)
    avoid_rounding_ties(model)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="It is calibrated on the sets; with none, it is float."
    )
    parser.add_argument("weights", type=Path)
    parser.add_argument("out", type=Path)
    add_sets_argument(parser, nargs="*")
    parser.add_argument(
        "--threshold", type=float, default=DEFAULT_THRESHOLD, help="the score at which half of the detections are true"
    )
    args = parser.parse_args()
    model = build_model(load_network(args.weights).eval(), read_datasets(args.sets))
    convert_input_to_bytes(model)
    helper.set_model_props(model, {"layout": "edge-tracker", "threshold": str(args.threshold)})
    onnx.checker.check_model(model)
    onnx.save(model, args.out)


if __name__ == "__main__":
    main()
