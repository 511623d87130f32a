"""Times `run FILE.tracks` on a simulated day of a busy intersection. An argument sets the number of hours."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.results import print_results
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.formats.track_file import RecordingInfo, TrackFileWriter
from edge_tracker.pipeline.output_batcher import LONG_BATCH_INTERVAL_SECONDS, OutputBatcher
from edge_tracker.pipeline.output_records import encode_output
from edge_tracker.pipeline.outputs import TrackerReset
from tests.support import synthetic_tracks as synthetic

VEHICLES_PER_HOUR = 1500
PEDESTRIANS_PER_HOUR = 150
PASSES_PER_SECOND = 4
CYCLE_SECONDS = 90
DISCHARGE_FRACTION = 0.35  # of the cycle, for each pair of opposite arms
DRIVE_SECONDS = 3.0  # between two waypoints
MAX_WAIT_SECONDS = 30
WALK_SECONDS = 20
JITTER_PIXELS = 1.0
TURN_PROBABILITIES = (0.15, 0.7, 0.15)
# Complex pixels relative to the center, for an approach from the bottom. Multiplying by 1j rotates to the next arm.
CENTER = 500 + 500j
APPROACH = (50 + 470j, 50 + 130j)
EXITS = ((50 + 50j, 470 + 50j), (50 - 50j, 50 - 470j), (0 - 50j, -470 - 50j))
CROSSWALK = (-150 + 150j, 150 + 150j)
CAMERA = {
    "view": "overhead",
    "lines": {"south": [[0.4, 0.8], [0.6, 0.8]], "east": [[0.8, 0.4], [0.8, 0.6]]},
    "zones": synthetic.CENTER_ZONE,
    "intersection": synthetic.INTERSECTION,
    "calibration": synthetic.CALIBRATION_10_PIXELS_PER_METER,
}


def make_waypoints(times, offsets, arm_index):
    points = CENTER + np.array(offsets) * 1j**arm_index
    return zip(times, points.real, points.imag, strict=True)


def generate_road_users(hour_count):
    rng = np.random.default_rng(0)
    cycle_count = hour_count * 3600 // CYCLE_SECONDS
    for _ in range(hour_count * VEHICLES_PER_HOUR):
        arm_index = rng.integers(4)
        cycle_position = rng.integers(1, cycle_count - 1) + arm_index % 2 / 2 + rng.uniform(0, DISCHARGE_FRACTION)
        departure_time = cycle_position * CYCLE_SECONDS
        stop_time = departure_time - rng.uniform(0, MAX_WAIT_SECONDS)
        times = [stop_time - DRIVE_SECONDS, stop_time, *(departure_time + DRIVE_SECONDS * np.arange(3))]
        offsets = [*APPROACH, APPROACH[-1], *EXITS[rng.choice(len(EXITS), p=TURN_PROBABILITIES)]]
        yield synthetic.make_car(*make_waypoints(times, offsets, arm_index), jitter_pixels=JITTER_PIXELS)
    for start_time in rng.uniform(0, hour_count * 3600 - CYCLE_SECONDS, hour_count * PEDESTRIANS_PER_HOUR):
        waypoints = make_waypoints([start_time, start_time + WALK_SECONDS], CROSSWALK, rng.integers(4))
        yield synthetic.make_pedestrian(*waypoints, jitter_pixels=JITTER_PIXELS)


def generate_outputs(hour_count):
    rng = np.random.default_rng(0)
    waiting = sorted(enumerate(generate_road_users(hour_count), 1), key=lambda item: -item[1].start_time)
    active = []
    yield TrackerReset(synthetic.FRAME_SIZE, 0.0, is_shifted=False, final_tracks=())
    for start in np.arange(0, hour_count * 3600, LONG_BATCH_INTERVAL_SECONDS).tolist():
        end = start + LONG_BATCH_INTERVAL_SECONDS
        while waiting and waiting[-1][1].start_time < end:
            active.append(waiting.pop())
        times = np.arange(start, end, 1 / PASSES_PER_SECOND)
        parts = [track.sample_tracks(track_id, times, rng) for track_id, track in active]
        ended_ids = tuple(track_id for track_id, track in active if track.end_time < end)
        active = [(track_id, track) for track_id, track in active if track.end_time >= end]
        yield TimeInterval(start, end)
        yield Tracks.concatenate_batches([*parts, Tracks(end, ended=ended_ids)], end)


def write_track_file(path, hour_count):
    info = RecordingInfo(0.0, "option", "0" * 16, None, hour_count * 3600, (), None, None, [])
    with closing(TrackFileWriter(path, info)) as writer:
        for output in OutputBatcher(info.duration_seconds).add_outputs(generate_outputs(hour_count)):
            writer.write_record(encode_output(output))
        writer.commit_file()


def main():
    hour_count = int(sys.argv[1]) if sys.argv[1:] else 24
    with tempfile.TemporaryDirectory() as directory:
        track_path = Path(directory, "day.tracks")
        config_path = Path(directory, "config.yaml")
        output_path = Path(directory, "messages.jsonl")
        write_track_file(track_path, hour_count)
        config_path.write_text(json.dumps({"cameras": {"mast": CAMERA}}))
        start_time = time.monotonic()
        with output_path.open("w") as output_file:
            command = [sys.executable, "-m", "edge_tracker", "run", track_path, "--config", config_path]
            subprocess.run(command, stdout=output_file, check=True)
        wall_seconds = time.monotonic() - start_time
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        with output_path.open() as output_file:
            bins = [json.loads(line)["payload"] for line in output_file if '/counts"' in line]
        rows = [row for counts in bins for row in counts["rows"] if row["kind"] == "movement"]
        print_results(
            {
                "road users": hour_count * (VEHICLES_PER_HOUR + PEDESTRIANS_PER_HOUR),
                "complete movements": sum(row["count"] for row in rows if row["turn"] != "incomplete"),
                "track file MB": track_path.stat().st_size / 1e6,
                "wall seconds": wall_seconds,
                "CPU seconds": usage.ru_utime + usage.ru_stime,
            }
        )


if __name__ == "__main__":
    main()
