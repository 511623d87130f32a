"""Locates the evaluation data, which is outside the repository. docs/datasets.md describes it."""

import os
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).resolve().parents[1]
DATA_DIRECTORY = Path(os.environ.get("EDGE_TRACKER_DATA", PROJECT_DIRECTORY.parent / "shared" / "data"))
MOT_DIRECTORY = DATA_DIRECTORY / "mot"
VIDEO_DIRECTORY = DATA_DIRECTORY / "video"
PETS_DIRECTORY = VIDEO_DIRECTORY / "PETS09-S2L1"
DETRAC_DIRECTORY = VIDEO_DIRECTORY / "DETRAC-MVI_40852"
YOLOX_NANO_PATH = DATA_DIRECTORY / "models/yolox_nano.onnx"


def add_sets_argument(parser):
    """Add `sets_directory`, the prepared training sets, which defaults to $EDGE_TRACKER_SETS."""
    default_directory = os.environ.get("EDGE_TRACKER_SETS")
    parser.add_argument(
        "sets_directory",
        type=Path,
        nargs="?" if default_directory else None,
        default=default_directory,
        help="the output directory of training.prepare; see models/README.md (default: $EDGE_TRACKER_SETS)",
    )


def list_labeled_clips():
    directories = [path.parent.parent for path in sorted(VIDEO_DIRECTORY.glob("*/gt/gt.txt"))]
    if not directories:
        raise SystemExit(f"{VIDEO_DIRECTORY} has no labeled video; set EDGE_TRACKER_DATA as docs/datasets.md describes")
    return directories


def list_tracking_clips():
    """Return the directories of the labeled videos whose boxes have track ids."""
    return [directory for directory in list_labeled_clips() if "NGSIM" not in directory.name]
