"""The inputs of the compatibility tests. Stored files depend on them, so add a scenario instead of editing one."""

import itertools
import math
import random
from dataclasses import dataclass
from pathlib import Path

RELEASE_DIRECTORY = Path(__file__).with_name("release-0.1.0")
RECORDING_START = "2026-05-14T07:00:00Z"

FRAME_SIDE_PIXELS = 1000
FRAMES_PER_SECOND = 5
SIGNAL_CYCLE_SECONDS = 30
SIGNAL_CYCLE_COUNT = 3
DURATION_SECONDS = 100
POSITION_NOISE_PIXELS = 1.0
MISS_RATE = 0.05

PEDESTRIAN = 0
BICYCLE = 1
MOTORCYCLE = 2
CAR = 3
BUS = 4
TRUCK = 5
BOX_SIDE_PIXELS = {PEDESTRIAN: 18, BICYCLE: 24, MOTORCYCLE: 28, CAR: 44, BUS: 70, TRUCK: 60}


def make_rectangle(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


# An intersection seen from above, 100 m across. It uses every kind of geometry.
INTERSECTION_CAMERA = {
    "view": "overhead",
    "masks": [make_rectangle(0, 0, 0.1, 0.1)],
    "exclude": [make_rectangle(0.9, 0, 1, 0.1)],
    "lines": {"south": [[0.4, 0.75], [0.6, 0.75]], "east": [[0.75, 0.4], [0.75, 0.6]]},
    "zones": {"center": make_rectangle(0.4, 0.4, 0.6, 0.6)},
    "intersection": {
        "arms": {
            "z1": make_rectangle(0.4, 0.7, 0.6, 1),
            "z2": make_rectangle(0.7, 0.4, 1, 0.6),
            "z3": make_rectangle(0.4, 0, 0.6, 0.3),
            "z4": make_rectangle(0, 0.4, 0.3, 0.6),
        },
        "corners": {
            "c1": make_rectangle(0.25, 0.62, 0.38, 0.75),
            "c2": make_rectangle(0.62, 0.62, 0.75, 0.75),
            "c3": make_rectangle(0.62, 0.25, 0.75, 0.38),
            "c4": make_rectangle(0.25, 0.25, 0.38, 0.38),
        },
    },
    "calibration": {
        "points": [
            {"image": [0, 0], "latlon": [48.0009, 11.0]},
            {"image": [1, 0], "latlon": [48.0009, 11.00134]},
            {"image": [1, 1], "latlon": [48.0, 11.00134]},
            {"image": [0, 1], "latlon": [48.0, 11.0]},
        ]
    },
}


@dataclass(frozen=True)
class Route:
    """A road user that appears once per signal cycle, and moves at a constant speed."""

    class_id: int
    start_seconds: float
    pixels_per_second: float
    waypoints: tuple


ROUTES = (
    Route(CAR, 0, 100, ((550, 990), (550, 10))),
    Route(CAR, 2, 100, ((550, 990), (550, 10))),
    Route(TRUCK, 1, 90, ((450, 10), (450, 990))),
    Route(CAR, 5, 80, ((550, 990), (550, 620), (620, 550), (990, 550))),  # right turn
    Route(MOTORCYCLE, 8, 90, ((550, 990), (550, 520), (480, 450), (10, 450))),  # left turn
    Route(BUS, 15, 80, ((10, 550), (990, 550))),
    Route(BICYCLE, 17, 60, ((450, 10), (450, 990))),
    Route(CAR, 20, 100, ((990, 450), (10, 450))),  # passes just behind the bicycle: a near miss
    Route(PEDESTRIAN, 12, 18, ((320, 660), (680, 660))),
)


def interpolate_position(route, elapsed_seconds):
    """Return the route's (x, y) in pixels, or None before its start and after its end."""
    distance = elapsed_seconds * route.pixels_per_second
    for start, end in itertools.pairwise(route.waypoints):
        segment_length = math.dist(start, end)
        if 0 <= distance <= segment_length:
            fraction = distance / segment_length
            return start[0] + fraction * (end[0] - start[0]), start[1] + fraction * (end[1] - start[1])
        distance -= segment_length
    return None


def write_intersection_sequence(directory):
    """Write ROUTES as a MOTChallenge sequence with noise and missed detections, and return `directory`."""
    generator = random.Random(0)  # Unlike numpy's, its output is the same in every version.
    frame_count = DURATION_SECONDS * FRAMES_PER_SECOND
    rows = []
    for frame_index, cycle_index, route in itertools.product(range(frame_count), range(SIGNAL_CYCLE_COUNT), ROUTES):
        start_seconds = cycle_index * SIGNAL_CYCLE_SECONDS + route.start_seconds
        position = interpolate_position(route, frame_index / FRAMES_PER_SECOND - start_seconds)
        if position is None or generator.random() < MISS_RATE:
            continue
        side = BOX_SIDE_PIXELS[route.class_id]
        left = position[0] - side / 2 + generator.uniform(-POSITION_NOISE_PIXELS, POSITION_NOISE_PIXELS)
        top = position[1] - side / 2 + generator.uniform(-POSITION_NOISE_PIXELS, POSITION_NOISE_PIXELS)
        score = generator.uniform(0.75, 0.95)
        rows.append(f"{frame_index + 1},-1,{left:.1f},{top:.1f},{side},{side},{score:.2f},{route.class_id}\n")

    (directory / "det").mkdir(parents=True)
    (directory / "det" / "det.txt").write_text("".join(rows))
    (directory / "seqinfo.ini").write_text(
        f"[Sequence]\nname=intersection\nframeRate={FRAMES_PER_SECOND}\nseqLength={frame_count}\n"
        f"imWidth={FRAME_SIDE_PIXELS}\nimHeight={FRAME_SIDE_PIXELS}\n"
    )
    return directory


def make_live_settings(capture_command):
    """Return the settings of a sensor whose camera, `north`, is a command that writes 384x288 I420 frames.

    The view file's hash includes a `source`, but not a `command`, so it depends on no port or path.
    """
    camera = {**INTERSECTION_CAMERA, "command": capture_command, "size": [384, 288]}
    return {"health_seconds": 1, "outbox": {"flush_seconds": 0.2}, "cameras": {"north": camera}}


def build_capture_command(clip_path, shift_seconds):
    """Return a command that plays the sample clip in real time, and pans abruptly after `shift_seconds`."""
    video_filter = f"crop=640:480:'if(gte(t,{shift_seconds}),128,0)':48,scale=384:288"
    input_options = ["-nostdin", "-v", "fatal", "-re", "-i", str(clip_path)]
    return ["ffmpeg", *input_options, "-vf", video_filter, "-pix_fmt", "yuv420p", "-f", "rawvideo", "-"]
