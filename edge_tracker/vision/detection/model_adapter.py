"""Preprocessing and postprocessing for one ONNX detection model."""

from __future__ import annotations

import math

import cv2
import numpy as np
import onnxruntime as ort

from edge_tracker.config.detector import DetectorConfig
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.datatypes.detections import Detections
from edge_tracker.errors import ConfigError
from edge_tracker.vision.detection.class_mapping import build_class_mapping, parse_labels
from edge_tracker.vision.detection.output_decoders import ModelOutputs
from edge_tracker.vision.detection.output_formats import NATIVE_FORMAT, OutputFormat, identify_output_format
from edge_tracker.vision.detection.providers import ModelInputs, summarize_error
from edge_tracker.vision.frame import Size, format_size, get_image_size
from edge_tracker.vision.resizing import resize_image

PADDING_GRAY = 114  # the level that YOLO-style models are trained with
PADDING_COLOR = (PADDING_GRAY, PADDING_GRAY, PADDING_GRAY)

DEFAULT_STRIDE_PIXELS = 32  # of the coarsest feature map; each input side must be a multiple of it
LARGE_STRIDE_PIXELS = 64
MIN_NATIVE_SIDE_PIXELS = 32
MIN_THIRD_PARTY_SIDE_PIXELS = 128  # an end-to-end YOLO selects its top 300 anchor points, so it needs as many
MAX_SIDE_PIXELS = 4096
DEFAULT_PROBE_SIZE = (640, 640)
PROBE_PIXEL_VALUE = 0.5
# A transformer that accepts any input size is still accurate only near its training size.
TRAINING_SIZES = {"detr": (800, 800), "rf-detr": (800, 800), "rt-detr": (640, 640)}
# These formats are trained on images stretched to their input size. A stronger stretch than that of a wide frame is
# outside their training data, so the rest is padded.
STRETCHED_FORMATS = ("rf-detr", "rt-detr")
MAX_STRETCH_FACTOR = 2.0

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)
INPUT_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(int64)": np.int64}
AUXILIARY_INPUT_NAMES = {"pixel_mask", "orig_target_sizes"}
UNMAPPED_CLASS = -1

Scales = tuple[float, float]  # horizontal and vertical


def create_gray_image(size: Size) -> np.ndarray:
    """Return a BGR image of `size` that is filled with the padding color."""
    width, height = size
    return np.full((height, width, 3), PADDING_GRAY, np.uint8)


class ModelAdapter:
    """Inspects the model of `session`, and raises ConfigError if it is unsupported or contradicts `config`.

    Attributes:
        metadata: the model's custom metadata.
        output_format: how its outputs are decoded.
        input_size: the only input size used, or None if it accepts any multiple of `stride`.
        stride: of its coarsest feature map, in pixels.
        labels: its labels by class index; empty if it has none.
        class_mapping: the road user class id for each class index that has one.
    """

    def __init__(self, session: ort.InferenceSession, config: DetectorConfig) -> None:
        self.metadata: dict[str, str] = session.get_modelmeta().custom_metadata_map
        self.input_size: Size | None = config.size
        self.stride = DEFAULT_STRIDE_PIXELS
        # The image comes first, since it has the highest rank.
        self._input_specs = sorted(session.get_inputs(), key=lambda spec: len(spec.shape), reverse=True)
        self._output_names = [spec.name for spec in session.get_outputs()]

        if self.metadata.get("layout") == NATIVE_FORMAT.name:
            if config.layout:
                raise ConfigError(f"the model declares the {NATIVE_FORMAT.name} layout, so remove detector.layout")
            self.output_format = NATIVE_FORMAT
            self.labels: dict[int, str] = dict(enumerate(CLASS_NAMES))
            self._min_side = MIN_NATIVE_SIDE_PIXELS
        else:
            _validate_input_specs(self._input_specs)
            self.input_size = _resolve_input_size(self._input_specs[0], config.size)
            self.output_format = self._probe_output_format(session, config.layout)
            self.input_size = self.input_size or TRAINING_SIZES.get(self.output_format.name)
            self.labels = parse_labels(self.metadata.get("names"))
            self._min_side = MIN_THIRD_PARTY_SIDE_PIXELS
            if self.metadata.get("stride") == str(LARGE_STRIDE_PIXELS):
                self.stride = LARGE_STRIDE_PIXELS

        self.class_mapping = build_class_mapping(self.labels, self.output_format.class_count, config.classes)
        # Higher class indices are clipped to the last entry, which is unmapped.
        self._class_lookup = np.full(max(self.class_mapping) + 2, UNMAPPED_CLASS)
        self._class_lookup[list(self.class_mapping)] = list(self.class_mapping.values())

    @property
    def is_native(self) -> bool:
        """Whether the model was exported by this project's training code."""
        return self.output_format is NATIVE_FORMAT

    def get_padded_size(self, image_size: Size) -> Size:
        """Return the smallest input size that the model accepts for an image."""
        width, height = (max(math.ceil(side / self.stride) * self.stride, self._min_side) for side in image_size)
        return self.input_size or (width, height)

    def letterbox_image(self, image: np.ndarray, padded_size: Size | None = None) -> tuple[np.ndarray, Scales]:
        """Scale a BGR `image`, and pad it on the right and bottom to `padded_size`. Also return the scale factors.

        The image is enlarged only for a model with one input size.
        """
        image_width, image_height = get_image_size(image)
        padded_width, padded_height = padded_size or self.get_padded_size((image_width, image_height))
        max_scale = min(padded_width / image_width, padded_height / image_height, math.inf if self.input_size else 1)
        if self.output_format.name in STRETCHED_FORMATS:
            max_scale *= MAX_STRETCH_FACTOR
        width = min(max(round(image_width * max_scale), 1), padded_width)
        height = min(max(round(image_height * max_scale), 1), padded_height)
        if (width, height) != (image_width, image_height):
            image = resize_image(image, (width, height))
        if (padded_width, padded_height) != (width, height):
            image = cv2.copyMakeBorder(
                image,
                top=0,
                bottom=padded_height - height,
                left=0,
                right=padded_width - width,
                borderType=cv2.BORDER_CONSTANT,
                value=PADDING_COLOR,
            )
        return image, (width / image_width, height / image_height)

    def build_inputs(self, letterboxed_image: np.ndarray) -> ModelInputs:
        """Return the model's input tensors for an image from `letterbox_image`."""
        if self.is_native:  # (1, height, width, 4) uint8
            return {"image": cv2.cvtColor(letterboxed_image, cv2.COLOR_BGR2BGRA)[None]}
        if self.output_format.name == "yolox":  # BGR in [0, 255]
            return self._bind_inputs(cv2.dnn.blobFromImage(letterboxed_image))
        image_tensor = cv2.dnn.blobFromImage(letterboxed_image, scalefactor=1 / 255, swapRB=True)  # RGB in [0, 1]
        if self.output_format.name in ("detr", "rf-detr"):
            image_tensor = (image_tensor - IMAGENET_MEAN) / IMAGENET_STD
        return self._bind_inputs(image_tensor)

    def decode_detections(self, output_tensors: list[np.ndarray], letterboxed_size: Size, scales: Scales) -> Detections:
        """Return every road user candidate in `output_tensors`, in the pixels of the image before letterboxing."""
        candidates = self.output_format.decode_outputs(self._name_outputs(output_tensors), letterboxed_size)
        classes = self._class_lookup.take(candidates.class_indices, mode="clip")
        is_valid = (classes != UNMAPPED_CLASS) & np.isfinite(candidates.xyxy).all(axis=1)
        return Detections(candidates.xyxy / (*scales, *scales), candidates.scores, classes)[is_valid]

    def _probe_output_format(self, session: ort.InferenceSession, configured_name: str | None) -> OutputFormat:
        """Run the model on a uniform image, and identify the format of its outputs."""
        probe_size = self.input_size or DEFAULT_PROBE_SIZE
        if max(probe_size) > MAX_SIDE_PIXELS:
            raise ConfigError(
                f"the model's input size is {format_size(probe_size)}; the limit is {MAX_SIDE_PIXELS} pixels per side"
            )
        width, height = probe_size
        image_tensor = np.full((1, 3, height, width), PROBE_PIXEL_VALUE, np.float32)
        try:
            output_tensors = session.run(None, self._bind_inputs(image_tensor))
        except Exception as error:  # ONNX Runtime's errors have no common base class
            raise ConfigError(
                f"the model fails on a {format_size(probe_size)} input (see detector.size): {summarize_error(error)}"
            ) from None
        if not all(isinstance(tensor, np.ndarray) and tensor.shape[:1] == (1,) for tensor in output_tensors):
            raise ConfigError("the model's outputs have no batch axis; export it without non-maximum suppression")
        return identify_output_format(self._name_outputs(output_tensors), probe_size, configured_name)

    def _bind_inputs(self, image_tensor: np.ndarray) -> ModelInputs:
        """Return the (1, 3, height, width) `image_tensor` and any auxiliary inputs by name, in the model's dtypes."""
        tensors = [image_tensor, *(_build_auxiliary_input(spec, image_tensor) for spec in self._input_specs[1:])]
        return {
            spec.name: tensor.astype(INPUT_DTYPES[spec.type], copy=False)
            for spec, tensor in zip(self._input_specs, tensors, strict=True)
        }

    def _name_outputs(self, output_tensors: list[np.ndarray]) -> ModelOutputs:
        return {name: tensor[0] for name, tensor in zip(self._output_names, output_tensors, strict=True)}


def _get_static_shape(spec: ort.NodeArg) -> list[int | None]:
    """Return the shape of an input, with None for each dynamic dimension."""
    return [dimension if isinstance(dimension, int) and dimension > 0 else None for dimension in spec.shape]


def _is_image_input(spec: ort.NodeArg) -> bool:
    shape = _get_static_shape(spec)
    return len(shape) == 4 and shape[0] in (1, None) and shape[1] in (3, None)


def _validate_input_specs(specs: list[ort.NodeArg]) -> None:
    """Raise ConfigError unless `specs` are one NCHW image, followed only by known auxiliary inputs."""
    has_image = bool(specs) and _is_image_input(specs[0])
    has_known_names = all(spec.name in AUXILIARY_INPUT_NAMES for spec in specs[1:])
    has_known_types = all(spec.type in INPUT_DTYPES for spec in specs)
    if not (has_image and has_known_names and has_known_types):
        description = ", ".join(f"{spec.name} {spec.type} {spec.shape}" for spec in specs) or "none"
        raise ConfigError(
            f"the model's inputs ({description}) are not supported; export it with one float image input, 1x3xHxW"
        )


def _resolve_input_size(image_spec: ort.NodeArg, configured_size: Size | None) -> Size | None:
    """Return the model's static input size, or `configured_size` if its size is dynamic."""
    _, _, height, width = _get_static_shape(image_spec)
    if height is None or width is None:
        return configured_size
    static_size = (width, height)
    if configured_size not in (None, static_size):
        raise ConfigError(f"the model accepts only {format_size(static_size)} images, so remove detector.size")
    return static_size


def _build_auxiliary_input(spec: ort.NodeArg, image_tensor: np.ndarray) -> np.ndarray:
    _, _, height, width = image_tensor.shape
    if spec.name == "orig_target_sizes":
        return np.array([[width, height]])
    # `pixel_mask` marks every pixel as valid. Some exporters give it a static size that differs from the image's.
    mask_shape = [
        dimension if isinstance(dimension, int) else image_side
        for dimension, image_side in zip(spec.shape[1:], (height, width), strict=True)
    ]
    return np.ones((1, *mask_shape))
