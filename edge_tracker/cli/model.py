"""The `edge-tracker model` command, which describes or quantizes a detection model."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from edge_tracker.cli import options
from edge_tracker.errors import ConfigError

if TYPE_CHECKING:
    from edge_tracker.config.detector import DetectorConfig
    from edge_tracker.vision.detection.model_adapter import ModelAdapter
    from edge_tracker.vision.detection.quantization_search import Agreement

MIN_FRAME_COUNT = 4
MAX_FRAME_COUNT = 500
KEY_COLUMN_WIDTH = 11
MAX_LISTED_LABELS = 20
BYTES_PER_MEGABYTE = 1e6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    info_parser = actions.add_parser("info", help="show a model's input, output format, classes and provider")
    info_parser.add_argument(
        "model", nargs="?", type=Path, metavar="MODEL", help="default: the configured or bundled model"
    )
    options.add_config_argument(info_parser)

    quantize_parser = actions.add_parser("quantize", help="write an int8 copy, calibrated and validated on your video")
    quantize_parser.add_argument("model", type=Path, metavar="MODEL")
    quantize_parser.add_argument("footage", nargs="+", metavar="FOOTAGE", help="video files or directories of images")
    quantize_parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    quantize_parser.add_argument(
        "--profile", choices=("cpu", "tensorrt"), default="cpu", help="the target provider (default %(default)s)"
    )
    quantize_parser.add_argument(
        "--frames",
        type=options.make_int_parser(MIN_FRAME_COUNT, MAX_FRAME_COUNT),
        default=64,
        metavar="N",
        help="frames to sample, half for calibration and half for validation (default %(default)s)",
    )
    quantize_parser.add_argument(
        "--agreement",
        type=options.make_float_parser(0, 100),
        default=95,
        metavar="PERCENT",
        help="the percentage of detections that must match the original's, or nothing is written (default %(default)s)",
    )
    options.add_config_argument(quantize_parser)


def run_command(args: argparse.Namespace) -> None:
    from edge_tracker.pipeline.track_source import ENGINE_DIRECTORY_NAME

    root_config = options.load_config(args)
    config = root_config.detector
    if args.model:
        config = config.model_copy(update={"model": args.model})
    if args.action == "info":
        # Only the configured model may use the engine cache, since another model would evict its engine.
        _print_model_info(config, None if args.model else root_config.state_dir / ENGINE_DIRECTORY_NAME)
    else:
        _quantize_model(config, args)


def _print_model_info(config: DetectorConfig, cache_directory: Path | None) -> None:
    from edge_tracker.vision.detection import providers
    from edge_tracker.vision.detection.detector import Detector
    from edge_tracker.vision.frame import format_size

    detector = Detector(config, cache_directory)
    adapter = detector.adapter
    if detector.input_size:
        input_description = format_size(detector.input_size)
    else:
        input_description = f"any size, padded to a multiple of {adapter.stride}"
    properties = {
        "file": f"{detector.path} ({_format_file_size(detector.path)})",
        "digest": detector.digest,
        "layout": adapter.output_format.name,
        "input": input_description,
        "weights": "int8" if providers.is_quantized(detector.path) else "float",
        "threshold": detector.threshold or "learned from each camera's score distribution",
        "labels": "from the file" if adapter.labels else "not in the file; taken from COCO or detector.classes",
        "classes": _format_class_mapping(adapter),
        "ignored": _format_ignored_labels(adapter),
        "provider": detector.provider,
    }
    for key, value in properties.items():
        if value:
            print(f"{key:{KEY_COLUMN_WIDTH}}{value}")


def _format_class_mapping(adapter: ModelAdapter) -> str:
    """Return one line per mapped class, with continuation lines indented to the value column."""
    from edge_tracker.datatypes.classes import CLASS_NAMES

    lines = []
    for class_index, class_id in adapter.class_mapping.items():
        label = f" {adapter.labels[class_index]!r}" if class_index in adapter.labels else ""
        lines.append(f"{class_index}{label} -> {CLASS_NAMES[class_id]}")
    return ("\n" + " " * KEY_COLUMN_WIDTH).join(lines)


def _format_ignored_labels(adapter: ModelAdapter) -> str:
    labels = [repr(label) for class_index, label in adapter.labels.items() if class_index not in adapter.class_mapping]
    text = ", ".join(labels[:MAX_LISTED_LABELS])
    if len(labels) > MAX_LISTED_LABELS:
        text += f" and {len(labels) - MAX_LISTED_LABELS} more"
    return text


def _format_file_size(path: Path) -> str:
    return f"{path.stat().st_size / BYTES_PER_MEGABYTE:.1f} MB"


def _quantize_model(config: DetectorConfig, args: argparse.Namespace) -> None:
    from edge_tracker.daemon.core_dumps import disable_core_dumps
    from edge_tracker.vision.detection.quantization_search import QuantizationSearch

    disable_core_dumps()
    input_paths = [Path(path).resolve() for path in (args.model, *args.footage)]
    if args.out.is_dir() or args.out.resolve() in input_paths:
        raise ConfigError(f"--out: {args.out} is a directory or one of the inputs")
    search = QuantizationSearch(config, args.model, args.footage, args.frames)
    search.write_best_variant(args.out, args.profile, args.agreement, report_variant=_print_agreement)
    provider = "cpu" if args.profile == "cpu" else config.provider
    for path in (args.model, args.out):
        latency = search.measure_latency(path, provider)
        print(f"{path}: {_format_file_size(path)}, {latency.median_ms:.1f} ms per image on {latency.provider}")


def _print_agreement(convolution_count: int, agreement: Agreement) -> None:
    fraction = agreement.matched_count / agreement.detection_count
    print(
        f"{convolution_count} convolutions in int8: {fraction:.1%} of {agreement.detection_count} detections agree",
        flush=True,
    )
