"""Runs a model on the TensorRT or CUDA execution provider, and caches what they build."""

from __future__ import annotations

import logging
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime as ort

from edge_tracker.vision.detection import providers
from edge_tracker.vision.detection.providers import EXECUTION_PROVIDERS, ModelInputs, ProviderSpec

TENSORRT_WORKSPACE_BYTES = 512 * 1024 * 1024  # a Jetson's GPU shares its memory with the rest of the system
CUDA_OPTIONS: dict[str, object] = {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}
GRAPH_FILE_NAME = "graph.onnx"
OVERFLOW_MARKER_NAME = "overflows"
OVERFLOW_MESSAGE = "the model's outputs overflow on this provider"
# ONNX Runtime's wording for an engine from another TensorRT version or GPU, and for a truncated graph.
CORRUPT_CACHE_PATTERN = re.compile("deserialize|INVALID_PROTOBUF", re.IGNORECASE)

logger = logging.getLogger(__name__)


class GpuSessions:
    """Sessions for inputs of the shapes of `example_inputs`, smallest first. Each shape is planned only once.

    The constructor completes one inference on the GPU `provider`, or raises the provider's error.
    """

    def __init__(
        self,
        provider: str,
        model_path: Path,
        digest: str,
        example_inputs: Sequence[ModelInputs],
        cache_directory: Path | None,
    ) -> None:
        self._provider = provider
        self._example_inputs = example_inputs
        self._engine_directory = (
            prepare_engine_directory(cache_directory, provider, digest) if cache_directory else None
        )
        self._sessions: dict[str, ort.InferenceSession] = {}
        try:
            self._load_model(model_path)
        except Exception as error:  # ONNX Runtime's errors have no common base class
            # Any other failure, such as a GPU that is briefly unavailable, must not delete a valid engine.
            if not (self._engine_directory and CORRUPT_CACHE_PATTERN.search(str(error))):
                raise
            for cached_path in self._engine_directory.iterdir():
                cached_path.unlink()
            self._sessions.clear()
            self._load_model(model_path)

    def run_model(self, inputs: ModelInputs) -> list[np.ndarray]:
        # cuDNN replans every layer when a session's input shape changes. One TensorRT engine serves every shape.
        key = format_shapes(inputs) if self._provider == "cuda" else ""
        if key not in self._sessions:
            self._sessions[key] = self._create_session()
        return self._sessions[key].run(None, inputs)

    def _load_model(self, model_path: Path) -> None:
        directory = self._engine_directory
        if directory and (directory / OVERFLOW_MARKER_NAME).exists():
            raise RuntimeError(OVERFLOW_MESSAGE)
        self._model = self._convert_model(model_path)
        if self._provider == "tensorrt" and not (directory and any(directory.glob("*.engine"))):
            logger.warning("building a TensorRT engine, which can take several minutes")
        if not all(np.isfinite(tensor).all() for tensor in self.run_model(self._example_inputs[0])):
            if directory:
                (directory / OVERFLOW_MARKER_NAME).touch()
            raise RuntimeError(OVERFLOW_MESSAGE)

    def _convert_model(self, model_path: Path) -> Path | bytes:
        """Return the model in a form that the provider can run. It is cached, so only the first start imports onnx."""
        cached_path = self._engine_directory / GRAPH_FILE_NAME if self._engine_directory else None
        if cached_path and cached_path.exists():
            return cached_path
        if not providers.is_quantized(model_path):
            return model_path
        from edge_tracker.vision.detection.dequantization import convert_for_gpu

        serialized_model = convert_for_gpu(model_path, keep_int8=self._provider == "tensorrt")
        if cached_path:
            with suppress(OSError):
                partial_path = cached_path.with_suffix(".partial")
                partial_path.write_bytes(serialized_model)
                # TensorRT names its engine after the model's file, so the first start must load that file too.
                return partial_path.replace(cached_path)
        return serialized_model

    def _create_session(self) -> ort.InferenceSession:
        # A node that one provider does not support runs on the next.
        provider_specs: list[ProviderSpec] = [(EXECUTION_PROVIDERS["cuda"], CUDA_OPTIONS), EXECUTION_PROVIDERS["cpu"]]
        if self._provider == "tensorrt":
            provider_specs.insert(0, (EXECUTION_PROVIDERS["tensorrt"], self._build_tensorrt_options()))
        session = providers.create_session(self._model, thread_count=1, provider_specs=provider_specs)
        if session.get_providers()[0] != EXECUTION_PROVIDERS[self._provider]:  # ONNX Runtime only warns about this
            raise RuntimeError("the provider's libraries did not load, or it found no GPU")
        return session

    def _build_tensorrt_options(self) -> dict[str, object]:
        examples = self._example_inputs
        options: dict[str, object] = {
            "trt_fp16_enable": True,
            "trt_int8_enable": providers.is_quantized(self._model),
            "trt_layer_norm_fp32_fallback": True,
            "trt_max_workspace_size": TENSORRT_WORKSPACE_BYTES,
            # Without an explicit range of shapes, each new input size would trigger an engine build.
            "trt_profile_min_shapes": format_shapes(examples[0]),
            "trt_profile_opt_shapes": format_shapes(examples[len(examples) // 2]),
            "trt_profile_max_shapes": format_shapes(examples[-1]),
        }
        if self._engine_directory:
            options["trt_engine_cache_enable"] = True
            options["trt_engine_cache_path"] = str(self._engine_directory)
        return options


def format_shapes(inputs: ModelInputs) -> str:
    """Return the shapes of `inputs` in TensorRT's syntax, such as "image:1x384x384x4"."""
    return ",".join(f"{name}:{'x'.join(map(str, tensor.shape))}" for name, tensor in inputs.items())


def prepare_engine_directory(cache_directory: Path, provider: str, digest: str) -> Path | None:
    """Create the cache for this provider, model and runtime version, and delete the provider's other caches.

    Returns None if it is not writable. A read-only disk then costs only an engine build at each start.
    """
    engine_directory = cache_directory / f"{provider}-{digest}-{providers.RUNTIME_VERSION}"
    digest_pattern = "[0-9a-f]" * providers.DIGEST_HEX_DIGITS
    with suppress(OSError):
        for existing_directory in cache_directory.glob(f"{provider}-{digest_pattern}-*"):
            if existing_directory != engine_directory:
                shutil.rmtree(existing_directory)
        engine_directory.mkdir(parents=True, exist_ok=True)
    return engine_directory if os.access(engine_directory, os.W_OK) else None
