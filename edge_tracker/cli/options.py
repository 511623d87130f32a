"""Arguments that several commands share, and argparse `type=` functions for numeric ranges."""

from __future__ import annotations

import argparse
import contextlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from edge_tracker.errors import ConfigError

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    from edge_tracker.config import Config
    from edge_tracker.config.mqtt import MqttConfig
    from edge_tracker.pipeline.track_source import RecordingOptions, TrackSource

MAX_JOB_COUNT = 256
MAX_PORT = 65_535

Number = TypeVar("Number", int, float)


def add_config_argument(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        action="append",
        default=[],
        required=required,
        metavar="FILE",
        help="a YAML configuration file; if repeated, later files override earlier ones",
    )


def add_source_arguments(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument(
        "source",
        nargs=None if required else "?",
        metavar="SOURCE",
        help="a video file, stream URL, camera device, directory of images or MOTChallenge sequence directory",
    )
    _add_camera_arguments(parser)


def add_recording_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """Add SOURCE..., which may be the files of one recording, and the options that apply to a recording."""
    parser.add_argument(
        "sources",
        nargs="+" if required else "*",
        metavar="SOURCE",
        help="the video files or directories of one recording, a .tracks file, a directory of images or a "
        "MOTChallenge sequence directory" + ("" if required else "; or a stream URL or camera device"),
    )
    _add_camera_arguments(parser)
    parser.add_argument(
        "--start",
        metavar="TIME",
        help="the start time of the first file, such as 2025-05-14T07:00+02:00 "
        "(default: the time in its name, else in its container)",
    )
    parser.add_argument(
        "--timezone",
        type=_parse_timezone,
        metavar="ZONE",
        help="the zone of the times in file names and --start, such as Europe/Paris (default: the system's)",
    )
    parser.add_argument(
        "--jobs",
        type=make_int_parser(1, MAX_JOB_COUNT),
        metavar="N",
        help="the number of processes that track a long recording (default: one per core)",
    )


def add_page_arguments(
    parser: argparse.ArgumentParser, default_port: int, default_idle_minutes: float, max_idle_minutes: float
) -> None:
    """Add the options of a command that shows a recording on a loopback page."""
    parser.add_argument(
        "--video", nargs="+", default=[], metavar="PATH", help="the recording of a .tracks SOURCE, if it has moved"
    )
    parser.add_argument(
        "--port",
        type=make_int_parser(0, MAX_PORT),
        default=default_port,
        help="the TCP port; 0 selects a free one (default: %(default)s)",
    )
    parser.add_argument(
        "--idle-minutes",
        type=make_float_parser(0, max_idle_minutes, exclude_minimum=True),
        default=default_idle_minutes,
        metavar="MINUTES",
        help="exit after this time without user input (default: %(default)s)",
    )


def add_broker_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--broker",
        metavar="URL",
        help="such as mqtt://localhost; for a password or certificates, pass a --config with an mqtt section",
    )
    add_config_argument(parser)


def load_config(args: argparse.Namespace) -> Config:
    """Load the --config files. If SOURCE is given, the result has one camera, with that source."""
    from edge_tracker.config import loader

    config = loader.load_config(*args.config)
    source = args.sources[0] if getattr(args, "sources", None) else getattr(args, "source", None)
    return config.override_source(source, args.camera) if source else config


def parse_recording_options(args: argparse.Namespace) -> RecordingOptions:
    """Convert the arguments that `add_recording_arguments` added."""
    from edge_tracker.pipeline.track_source import RecordingOptions
    from edge_tracker.vision.sources.start_times import parse_start_time

    try:
        start_time = None if args.start is None else parse_start_time(args.start, args.timezone)
    except ValueError as error:
        raise ConfigError(f"--start: {error}") from None
    return RecordingOptions(tuple(args.sources), start_time, args.timezone, args.jobs)


def open_track_source(args: argparse.Namespace, config: Config) -> contextlib.AbstractContextManager[TrackSource]:
    """Open SOURCE... for the only camera of `config`, which is the result of `load_config`."""
    from edge_tracker.pipeline import track_source

    [camera_name] = config.cameras
    return track_source.open_track_source(config, camera_name, parse_recording_options(args))


def load_mqtt_config(args: argparse.Namespace) -> MqttConfig:
    """Load the mqtt section of the --config files. --broker overrides its URL."""
    from edge_tracker.config import loader

    overrides = {"mqtt": {"url": args.broker}} if args.broker else {}
    mqtt_config = loader.load_config(*args.config, overrides=overrides).mqtt
    if mqtt_config is None:
        raise ConfigError("no broker is configured: pass --broker URL, or a --config with an mqtt section")
    return mqtt_config


def make_int_parser(minimum: int, maximum: float = math.inf) -> Callable[[str], int]:
    """Return a `type=` function that accepts an integer from `minimum` to `maximum`, inclusive."""
    return _make_range_parser(int, minimum, maximum, exclude_minimum=False)


def make_float_parser(
    minimum: float, maximum: float = math.inf, *, exclude_minimum: bool = False
) -> Callable[[str], float]:
    """Return a `type=` function that accepts a number from `minimum` to `maximum`, inclusive. NaN is rejected."""
    return _make_range_parser(float, minimum, maximum, exclude_minimum=exclude_minimum)


def _add_camera_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--camera", metavar="NAME", help="the configured camera whose settings apply to SOURCE")
    add_config_argument(parser)


def _parse_timezone(name: str) -> ZoneInfo:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise argparse.ArgumentTypeError(f"expected a zone such as Europe/Paris, got {name!r}") from None


def _make_range_parser(
    number_type: type[Number], minimum: float, maximum: float, *, exclude_minimum: bool
) -> Callable[[str], Number]:
    type_name = "an integer" if number_type is int else "a number"
    lower_bound = f"above {minimum:g}" if exclude_minimum else f"of at least {minimum:g}"
    upper_bound = "" if maximum == math.inf else f" and at most {maximum:g}"

    def parse_number(text: str) -> Number:
        with contextlib.suppress(ValueError):
            value = number_type(text)
            satisfies_minimum = value > minimum if exclude_minimum else value >= minimum
            if satisfies_minimum and value <= maximum:
                return value
        raise argparse.ArgumentTypeError(f"expected {type_name} {lower_bound}{upper_bound}, got {text!r}")

    return parse_number
