"""Measures the cost of each processing stage for one camera on this device.

A "load" is the seconds spent per second of video, so a load of 1 occupies one core.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from edge_tracker.config import Config
from edge_tracker.errors import UserError
from edge_tracker.pipeline.camera_pipeline import CameraPipeline
from edge_tracker.pipeline.stages import Stage
from edge_tracker.vision.detection.timing import TimedDetector
from edge_tracker.vision.frame import Size
from edge_tracker.vision.sources.reader import open_frame_reader

LOOP_TO_DETECTOR_TIME_RATIO = 1.4  # The main loop's total time, relative to the time in the detector.
MAX_UTILIZATION = 0.8
MIN_LOAD = 1e-6  # Prevents a division by zero.
MIN_INFERENCE_COUNT = 2
PIXELS_PER_MEGAPIXEL = 1e6


@dataclass(frozen=True)
class StageTimings:
    video_seconds: float
    frame_size: Size
    inference_count: int
    megapixels: float  # The total input of the detector.
    load_by_stage: dict[Stage, float]

    @property
    def total_load(self) -> float:
        return sum(self.load_by_stage.values())

    @property
    def decoding_load(self) -> float:
        return self.load_by_stage[Stage.DECODING]

    @property
    def loop_load(self) -> float:
        """The load on the main loop, which runs every stage but decoding."""
        return self.total_load - self.decoding_load


class _StageCpuTimer:
    """Accumulates the CPU time that the calling thread spends in each stage."""

    def __init__(self) -> None:
        self.seconds_by_stage = dict.fromkeys(Stage, 0.0)

    @contextmanager
    def time_stage(self, stage: Stage) -> Iterator[None]:
        start_seconds = time.thread_time()
        yield
        self.seconds_by_stage[stage] += time.thread_time() - start_seconds


def estimate_camera_capacity(loop_load: float, decoding_load: float, core_count: int) -> int:
    """Return how many cameras with these loads fit. Each decodes in its own thread, but all share one main loop."""
    loop_capacity = 1 / max(loop_load, MIN_LOAD)
    cpu_capacity = core_count / max(loop_load + decoding_load, MIN_LOAD)
    return int(MAX_UTILIZATION * min(loop_capacity, cpu_capacity))


def profile_camera(config: Config, camera_name: str, detector: TimedDetector, duration_seconds: float) -> StageTimings:
    """Process `duration_seconds` of a camera's video as the daemon does, and discard the messages."""
    timer = _StageCpuTimer()
    detector.reset_counters()
    with open_frame_reader(camera_name, config.cameras[camera_name]) as read_frame:
        frame = read_frame(-math.inf)
        if frame is None:
            raise UserError(f"camera {camera_name}: no frame was received; `check --live` shows the reason")
        frame_size = frame.size
        start_time = frame.time
        video_seconds = 0.0
        pipeline = CameraPipeline(config, camera_name, detector, start_time=start_time, stage_timer=timer.time_stage)
        start_cpu_seconds = time.process_time()
        while frame and frame.time < start_time + duration_seconds:
            pipeline.process_frame(frame)
            video_seconds = frame.time - start_time
            frame = read_frame(pipeline.due_time)
        process_cpu_seconds = time.process_time() - start_cpu_seconds
    if pipeline.inference_count < MIN_INFERENCE_COUNT:
        raise UserError(f"camera {camera_name}: the video is too short to time, or is blank")

    seconds_by_stage = timer.seconds_by_stage
    # Decoding may run in other threads, so it is the process's CPU time that nothing else accounts for.
    detector_worker_seconds = detector.cpu_seconds * (config.detector.threads - 1)
    seconds_by_stage[Stage.DECODING] = process_cpu_seconds - sum(seconds_by_stage.values()) - detector_worker_seconds
    # The attention stage calls the detector. The detector's cost is wall time, because it may wait for a GPU.
    seconds_by_stage[Stage.ATTENTION] -= detector.cpu_seconds
    seconds_by_stage[Stage.DETECTOR] = detector.wall_seconds
    return StageTimings(
        video_seconds=video_seconds,
        frame_size=frame_size,
        inference_count=pipeline.inference_count,
        megapixels=detector.pixel_count / PIXELS_PER_MEGAPIXEL,
        load_by_stage={stage: max(seconds, 0) / video_seconds for stage, seconds in seconds_by_stage.items()},
    )
