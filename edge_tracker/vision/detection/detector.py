"""Loads a detection model on the best available provider, and runs it on single images."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from edge_tracker.config.detector import DetectorConfig
from edge_tracker.datatypes.detections import Detections
from edge_tracker.errors import ConfigError, UserError
from edge_tracker.vision.detection import providers
from edge_tracker.vision.detection.bundled_models import resolve_model_path
from edge_tracker.vision.detection.gpu_sessions import GpuSessions
from edge_tracker.vision.detection.model_adapter import ModelAdapter, create_gray_image
from edge_tracker.vision.detection.nms import suppress_duplicates
from edge_tracker.vision.frame import Size, get_image_size

BUNDLED_MODEL_PATH = resolve_model_path(None)

# On a GPU, a model that accepts any input size gets only these, smallest first, because each size needs its own plan.
# They were chosen for the least padding on the mosaics of the evaluation clips. Each side is a multiple of 64.
GPU_INPUT_SIZES = ((320, 256), (448, 320), (576, 448), (832, 512), (1024, 768), (1408, 1024))

DEFAULT_SCORE_THRESHOLD = 0.4  # for a detector whose `threshold` is None
DIGEST_BLOCK_BYTES = 1024 * 1024

logger = logging.getLogger(__name__)


class Detector:
    """An object detector. `cache_directory` stores the engine that a GPU provider builds at its first start.

    Attributes:
        path: the model file.
        digest: a short hash of the model's contents.
        adapter: the model's preprocessing and postprocessing.
        input_size: the model's only input size, or None if it accepts any.
        allowed_sizes: the input sizes that are used, smallest first; empty if there is no restriction.
        threshold: the score at which a detection is as likely true as false, or None if unknown.
        provider: "tensorrt", "cuda" or "cpu".
        runtime_version: the version of ONNX Runtime.
    """

    def __init__(self, config: DetectorConfig, cache_directory: Path | None = None) -> None:
        self.path = resolve_model_path(config.model)
        gpu_providers = providers.list_gpu_providers(config.provider)
        if not self.path.is_file():
            raise ConfigError(f"{self.path}: no such model file")
        try:
            session = providers.create_session(self.path, config.threads)
        except Exception as error:  # ONNX Runtime's errors have no common base class
            raise ConfigError(f"{self.path}: not a runnable ONNX model: {providers.summarize_error(error)}") from None
        try:
            self.adapter = ModelAdapter(session, config)
        except ConfigError as error:
            raise ConfigError(f"{self.path}: {error}") from None

        declared_threshold = self.adapter.metadata.get("threshold") if self.adapter.is_native else None
        self.threshold: float | None = config.threshold or (float(declared_threshold) if declared_threshold else None)
        self.input_size: Size | None = self.adapter.input_size
        self.digest = _compute_digest(self.path)
        self.provider = "cpu"
        self.runtime_version = providers.RUNTIME_VERSION
        self.allowed_sizes: tuple[Size, ...] = (self.input_size,) if self.input_size else ()
        self._run_model: Callable[[providers.ModelInputs], list[np.ndarray]] = partial(session.run, None)

        for provider in gpu_providers:
            try:
                self._switch_to_gpu(provider, cache_directory)
                break
            except Exception as error:
                message = f"{provider} cannot run {self.path.name}: {providers.summarize_error(error)}"
                if config.provider == provider:
                    raise UserError(f"detector.provider: {message}") from None
                logger.warning("%s", message)

    def detect_objects(self, image: np.ndarray) -> Detections:
        """Return the road users in a (height, width, 3) BGR `image`, in its pixel coordinates."""
        return suppress_duplicates(self.detect_candidates(image))

    def detect_candidates(self, image: np.ndarray) -> Detections:
        """Like `detect_objects`, but without non-maximum suppression."""
        letterboxed_image, scales = self.adapter.letterbox_image(image, self.choose_input_size(get_image_size(image)))
        output_tensors = self._run_model(self.adapter.build_inputs(letterboxed_image))
        return self.adapter.decode_detections(output_tensors, get_image_size(letterboxed_image), scales)

    def choose_input_size(self, image_size: Size) -> Size:
        """Return the size at which the model runs on an image: the smallest that holds it, or else the largest."""
        if not self.allowed_sizes:
            return self.adapter.get_padded_size(image_size)
        width, height = image_size
        sufficient_sizes = (size for size in self.allowed_sizes if size[0] >= width and size[1] >= height)
        return next(sufficient_sizes, self.allowed_sizes[-1])

    def _switch_to_gpu(self, provider: str, cache_directory: Path | None) -> None:
        sizes = self.allowed_sizes or GPU_INPUT_SIZES
        example_inputs = [self.adapter.build_inputs(create_gray_image(size)) for size in sizes]
        self._run_model = GpuSessions(provider, self.path, self.digest, example_inputs, cache_directory).run_model
        self.provider = provider
        self.allowed_sizes = sizes


def _compute_digest(model_path: Path) -> str:
    """Hash the model, including the external data file in which exporters store large weights."""
    digest = hashlib.sha256()
    for path in filter(Path.is_file, (model_path, Path(f"{model_path}.data"), Path(f"{model_path}_data"))):
        with path.open("rb") as file:
            while block := file.read(DIGEST_BLOCK_BYTES):
                digest.update(block)
    return digest.hexdigest()[: providers.DIGEST_HEX_DIGITS]
