"""Creates ONNX Runtime sessions, and lists the execution providers."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import onnxruntime as ort

from edge_tracker.errors import UserError

ModelInputs = dict[str, np.ndarray]  # by tensor name
ProviderSpec = str | tuple[str, dict[str, object]]  # an execution provider, optionally with its options

# The keys are the values of `detector.provider`.
EXECUTION_PROVIDERS = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}
GPU_PROVIDERS = ("tensorrt", "cuda")  # in order of preference
RUNTIME_VERSION: str = ort.__version__

LOG_SEVERITY_FATAL = 4
INITIAL_ARENA_BYTES = 64 * 1024 * 1024
DIGEST_HEX_DIGITS = 16
# The serialized `op_type` field of a node: tag 0x22, then the length. A tensor's name may contain the same word.
DEQUANTIZE_NODE_BYTES = b"\x22\x10DequantizeLinear"
MAX_ERROR_CHARACTERS = 300
ERROR_PREFIX_PATTERN = r"^\[ONNXRuntimeError\] : \d+ : |Load model from .* failed:"

# All sessions share one arena that starts with a large chunk; its pages are committed only when used. An arena that
# grows in small chunks cannot reuse them for a large input.
ort.create_and_register_allocator(
    ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT),
    ort.OrtArenaCfg({"initial_chunk_size_bytes": INITIAL_ARENA_BYTES}),
)


def create_session(
    model: Path | bytes, thread_count: int, provider_specs: list[ProviderSpec] | None = None
) -> ort.InferenceSession:
    """Load `model`, a file or a serialized graph, on `provider_specs`. The default is the CPU."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = LOG_SEVERITY_FATAL
    options.enable_mem_pattern = False  # it would cache an allocation plan for every input size
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.use_env_allocators", "1")
    # With fallback, the CPU would silently replace a failing GPU, and health would report the wrong provider.
    session = ort.InferenceSession(
        model, options, provider_specs or [EXECUTION_PROVIDERS["cpu"]], enable_fallback=False
    )
    session.disable_fallback()
    return session


def list_gpu_providers(requested_provider: str) -> list[str]:
    """Return the GPU providers to try for a value of `detector.provider`, in order of preference."""
    available_providers = [name for name in GPU_PROVIDERS if EXECUTION_PROVIDERS[name] in ort.get_available_providers()]
    if requested_provider not in ("auto", "cpu", *available_providers):
        raise UserError(
            f"detector.provider: this ONNX Runtime has no {requested_provider} provider; "
            "replace onnxruntime with onnxruntime-gpu"
        )
    if requested_provider != "cpu" and available_providers and hasattr(ort, "preload_dlls"):
        ort.preload_dlls()  # finds CUDA and cuDNN where pip installs them; JetPack's ONNX Runtime 1.20 lacks it
    return [name for name in available_providers if requested_provider in ("auto", name)]


def summarize_error(error: Exception) -> str:
    """Return an ONNX Runtime error as one short line, without its boilerplate."""
    message = re.sub(ERROR_PREFIX_PATTERN, "", str(error))
    return " ".join(message.split())[:MAX_ERROR_CHARACTERS]


def is_quantized(model: Path | bytes) -> bool:
    """Return whether `model` is a QDQ graph, without importing the optional onnx package."""
    serialized_model = model.read_bytes() if isinstance(model, Path) else model
    return DEQUANTIZE_NODE_BYTES in serialized_model
