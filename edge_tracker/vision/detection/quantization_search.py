"""Finds the most fully quantized variant of a model whose detections still agree with the original's."""

from __future__ import annotations

import itertools
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edge_tracker.config.detector import DetectorConfig
from edge_tracker.datatypes.classes import CLASS_GROUPS
from edge_tracker.datatypes.detections import Detections
from edge_tracker.errors import UserError
from edge_tracker.geometry import boxes
from edge_tracker.vision.detection.detector import DEFAULT_SCORE_THRESHOLD, Detector
from edge_tracker.vision.detection.quantization import write_quantized_variants
from edge_tracker.vision.detection.timing import measure_latencies
from edge_tracker.vision.sources.recordings import open_recording

MAX_SAMPLE_SIDE_PIXELS = 1280
DEFAULT_FRAME_STRIDE = 10  # for a recording of unknown length
CROP_SEED = 0
# Cycled over the samples, so that the even (calibration) and odd (validation) ones both have half of them cropped.
CROP_PATTERN = (False, False, True, True)

SCORE_TOLERANCE = 0.15  # how far below the threshold the other model's score may be
MATCH_IOU_THRESHOLD = 0.5
MIN_DETECTION_COUNT = 40  # from both models together; with fewer, the agreement is not statistically meaningful
TIMED_IMAGE_COUNT = 15


@dataclass(frozen=True)
class Agreement:
    """A comparison of two models, counted over the high-confidence detections of both."""

    matched_count: int  # those that the other model also has
    detection_count: int


@dataclass(frozen=True)
class ModelLatency:
    provider: str
    median_ms: float  # per image


class QuantizationSearch:
    """Quantizes `model_path`, using `frame_count` frames from the recordings `sources`.

    Half of the frames are for calibration and half for validation. `config` supplies the other detector settings.
    """

    def __init__(self, config: DetectorConfig, model_path: Path, sources: Sequence[str], frame_count: int) -> None:
        self._config = config
        self._original_detector = self._load_detector(model_path)
        images = sample_images(sources, frame_count)
        self._calibration_images = images[::2]
        self._validation_images = images[1::2]
        self._expected_detections = self._run_validation(self._original_detector)
        detection_count = self._compare_with_original(self._expected_detections).detection_count
        if detection_count < MIN_DETECTION_COUNT:
            raise UserError(
                "the model detects too few road users to validate a quantized copy: "
                "use footage with more traffic, or increase --frames"
            )

    def write_best_variant(
        self,
        output_path: Path,
        profile: str,
        min_agreement_percent: float,
        report_variant: Callable[[int, Agreement], None],
    ) -> None:
        """Write the first variant that reaches `min_agreement_percent`, or raise UserError and write nothing.

        `report_variant` receives the int8 convolution count and the agreement of each variant that is tried.
        """
        output_path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output_path.parent) as temporary_directory:
            variant_path = Path(temporary_directory, "int8.onnx")
            for convolution_count in write_quantized_variants(
                self._original_detector, self._calibration_images, profile, variant_path
            ):
                agreement = self._compare_with_original(self._run_validation(self._load_detector(variant_path)))
                report_variant(convolution_count, agreement)
                if 100 * agreement.matched_count >= min_agreement_percent * agreement.detection_count:
                    variant_path.replace(output_path)
                    return
        raise UserError(f"agreement stays below {min_agreement_percent:g}%, so {output_path} was not written")

    def measure_latency(self, model_path: Path, provider: str) -> ModelLatency:
        """Time `model_path` on validation images. `provider` is a value of `detector.provider`."""
        detector = self._load_detector(model_path, provider)
        latencies = measure_latencies(detector, self._validation_images[:TIMED_IMAGE_COUNT])
        return ModelLatency(detector.provider, 1000 * float(np.median(latencies)))

    def _load_detector(self, model_path: Path, provider: str = "cpu") -> Detector:
        return Detector(self._config.model_copy(update={"model": model_path, "provider": provider}))

    def _run_validation(self, detector: Detector) -> list[Detections]:
        return [detector.detect_objects(image) for image in self._validation_images]

    def _compare_with_original(self, detections: list[Detections]) -> Agreement:
        return compute_agreement(self._expected_detections, detections, self._original_detector.threshold)


def compute_agreement(first: list[Detections], second: list[Detections], threshold: float | None) -> Agreement:
    """Compare the per-image detections of two models, in both directions."""
    score_threshold = threshold or DEFAULT_SCORE_THRESHOLD
    matched_count = 0
    detection_count = 0
    for image_pair in zip(first, second, strict=True):
        for detections, other_detections in itertools.permutations(image_pair):
            confident = detections[detections.scores > score_threshold]
            candidates = other_detections[other_detections.scores > score_threshold - SCORE_TOLERANCE]
            is_same_group = CLASS_GROUPS[confident.classes][:, None] == CLASS_GROUPS[candidates.classes]
            is_overlapping = boxes.compute_iou(confident.xyxy[:, None], candidates.xyxy) > MATCH_IOU_THRESHOLD
            matched_count += int((is_same_group & is_overlapping).any(axis=1).sum())
            detection_count += len(confident)
    return Agreement(matched_count, detection_count)


def sample_images(sources: Sequence[str], image_count: int) -> list[np.ndarray]:
    """Return about `image_count` evenly spaced frames of the recordings `sources`.

    Half are cropped, because the daemon runs the detector on regions of a frame.
    """
    generator = np.random.default_rng(CROP_SEED)
    count_per_source = math.ceil(image_count / len(sources))
    crop_flags = itertools.cycle(CROP_PATTERN)
    images = []
    for source in sources:
        for image in _read_spaced_images(source, count_per_source):
            if next(crop_flags):
                image = _crop_randomly(image, generator)
            scale = min(MAX_SAMPLE_SIDE_PIXELS / max(image.shape), 1)
            images.append(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    return images


def _crop_randomly(image: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return a region of half the width and height of `image`."""
    height, width = (max(side // 2, 1) for side in image.shape[:2])
    top, left = generator.integers((height, width))
    return image[top : top + height, left : left + width]


def _read_spaced_images(source: str, image_count: int) -> Iterator[np.ndarray]:
    # Frame times are not used. Passing `fps` avoids the warning for a directory of images.
    with closing(open_recording(source, fps=1)) as recording:
        if not recording.has_pixels:
            raise UserError(f"{source}: contains recorded detections, but calibration needs images")
        total_frame_count = recording.total_frame_count
    frame_stride = max(total_frame_count // image_count, 1) if total_frame_count else DEFAULT_FRAME_STRIDE
    with closing(open_recording(source, fps=1, frame_stride=frame_stride)) as recording:
        for _ in range(image_count):
            frame = recording.read_frame(due_time=0)
            if frame is None:
                return
            yield frame.image
