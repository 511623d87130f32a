"""Makes small video files with FFmpeg. Each frame shows its index, so that a test can compare time with content."""

import math
import subprocess
from contextlib import closing
from typing import NamedTuple

import numpy as np

from edge_tracker.vision.sources.input_quality import InputQuality
from edge_tracker.vision.sources.recording_plan import plan_recording
from edge_tracker.vision.sources.recordings import open_planned_recording
from tests.support.servers import find_executable

INDEX_BIT_COUNT = 12
BIT_WIDTH_PIXELS = 16
INDEXED_FRAME_SIZE = (INDEX_BIT_COUNT * BIT_WIDTH_PIXELS, 96)
INDEX_ROW_COUNT = 16


class ReadResult(NamedTuple):
    times: list[float]
    shown_indices: list[int]
    frame_numbers: list[int]
    gaps: list[tuple[float, float]]
    duration_seconds: float
    input_quality: InputQuality


def run_ffmpeg(*arguments, input_bytes=None):
    """Return the last argument, which is the output."""
    command = [find_executable("ffmpeg", "ffmpeg"), "-v", "error", "-y", *map(str, arguments)]
    subprocess.run(command, input=input_bytes or b"", check=True)
    return arguments[-1]


def write_indexed_video(path, frame_indices, fps=10, options="-c:v libx264 -bf 0 -g 10", scene_seed=0):
    width, height = INDEXED_FRAME_SIZE
    scene = np.random.default_rng(scene_seed).integers(40, 200, (height // 16, width // 16), np.uint8)
    images = np.tile(scene.repeat(16, axis=0).repeat(16, axis=1), (len(frame_indices), 1, 1))
    bits = np.array(frame_indices)[:, None] >> np.arange(INDEX_BIT_COUNT) & 1
    images[:, :INDEX_ROW_COUNT] = (60 + 120 * bits).repeat(BIT_WIDTH_PIXELS, axis=1)[:, None]
    input_options = f"-f rawvideo -pix_fmt gray -s {width}x{height} -r {fps} -i - -pix_fmt yuv420p -threads 1"
    return run_ffmpeg(*input_options.split(), *options.split(), path, input_bytes=images.tobytes())


def read_shown_index(image):
    columns = ((np.arange(INDEX_BIT_COUNT) + 0.5) * image.shape[1] / INDEX_BIT_COUNT).astype(int)
    bits = image[INDEX_ROW_COUNT // 2, columns, 1] > 120
    return int(bits @ (1 << np.arange(INDEX_BIT_COUNT)))


def read_plan(plan, interval_seconds=-math.inf, **open_options):
    """Read the whole recording, with at least `interval_seconds` between frames."""
    frames = []
    with closing(open_planned_recording(plan, **open_options)) as recording:
        while frame := recording.read_frame(frames[-1].time + interval_seconds if frames else -math.inf):
            frames.append(frame)
    return ReadResult(
        [frame.time for frame in frames],
        [read_shown_index(frame.image) for frame in frames],
        [frame.number for frame in frames],
        [(frame.gap_start, frame.time) for frame in frames if frame.gap_start is not None],
        recording.duration_seconds,
        recording.input_quality,
    )


def read_video(path, fps=None, **options):
    return read_plan(plan_recording([str(path)], fps), **options)


def shift_timestamps(input_path, output_path, condition, seconds):
    """Copy a video, adding `seconds` to the timestamps of the packets whose index `N` meets `condition`."""
    shift = f"({condition})*{seconds}/TB".replace(",", r"\,")
    return _filter_timestamps(input_path, output_path, f"pts=PTS+{shift}:dts=DTS+{shift}")


def shift_presentation_timestamp(input_path, output_path, packet_index, seconds):
    """Copy a video with one stray timestamp. A muxer would not accept a stray decoding timestamp."""
    return _filter_timestamps(input_path, output_path, rf"pts=PTS+eq(N\,{packet_index})*{seconds}/TB:dts=DTS")


def _filter_timestamps(input_path, output_path, expressions):
    # `setts` has the right time base only if its input and output are the same kind of container.
    remuxed_path = run_ffmpeg("-i", input_path, "-c", "copy", output_path.with_stem(f".{output_path.stem}"))
    return run_ffmpeg("-i", remuxed_path, "-c", "copy", "-bsf:v", f"setts={expressions}", output_path)


def zero_bytes(path, position_fraction, byte_count):
    content = bytearray(path.read_bytes())
    start = int(position_fraction * len(content))
    content[start : start + byte_count] = bytes(byte_count)
    path.write_bytes(content)
