"""Reads and encodes video, and measures the CPU time of decoding and tracking it in this process."""

import contextlib
import subprocess
import time
from typing import NamedTuple

import cv2

from edge_tracker.config import CameraConfig, Config
from edge_tracker.pipeline.mot_export import write_mot_tracks
from edge_tracker.vision.detection.timing import TimedDetector
from edge_tracker.vision.sources.recordings import open_recording

MAX_BITS_PER_PIXEL_PER_SECOND = 2
RATE_BUFFER_SECONDS = 2
KEYFRAME_INTERVAL_SECONDS = 2


class VideoInfo(NamedTuple):
    width: float
    frame_count: float
    fps: float

    @property
    def duration_seconds(self):
        return self.frame_count / self.fps


class TrackingCost(NamedTuple):
    cpu_seconds: float  # excludes start-up
    detector_megapixels: float


def read_video_info(path):
    capture = cv2.VideoCapture(str(path))
    return VideoInfo(
        width=capture.get(cv2.CAP_PROP_FRAME_WIDTH),
        frame_count=capture.get(cv2.CAP_PROP_FRAME_COUNT),
        fps=capture.get(cv2.CAP_PROP_FPS),
    )


def read_images(path):
    """Yield each frame of the video as a BGR array."""
    capture = cv2.VideoCapture(str(path))
    while True:
        has_frame, image = capture.read()
        if not has_frame:
            return
        yield image


def encode_video(path, images, frame_size, fps):
    """Encode BGR `images` as H.264 with the settings of a typical IP camera, and return `path`."""
    width, height = frame_size
    max_bit_rate = MAX_BITS_PER_PIXEL_PER_SECOND * width * height
    input_options = f"-f rawvideo -pix_fmt bgr24 -s {width}x{height} -r {fps} -i -"
    output_options = (
        f"-pix_fmt yuv420p -c:v libx264 -preset veryfast -crf 21 -bf 0 -g {round(KEYFRAME_INTERVAL_SECONDS * fps)}"
        f" -maxrate {max_bit_rate} -bufsize {RATE_BUFFER_SECONDS * max_bit_rate}"
    )
    command = ["ffmpeg", "-v", "error", "-y", *input_options.split(), *output_options.split(), path]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as encoder:
        for image in images:
            encoder.stdin.write(image.tobytes())
    return path


def track_video(video_path, output_path, **settings):
    """Write the MOT rows of the video to `output_path`. `settings` are top-level configuration keys."""
    config = Config(**settings)
    detector = TimedDetector(config.detector)
    recording = open_recording(str(video_path), skip_non_reference_frames=True)  # as in `edge-tracker track`
    with contextlib.closing(recording), output_path.open("w") as output_file:
        start_cpu_seconds = time.process_time()
        write_mot_tracks(recording, config, CameraConfig(), detector, output_file)
        return TrackingCost(time.process_time() - start_cpu_seconds, detector.pixel_count / 1e6)


def measure_decoding_cpu_seconds(video_path, convert_to_bgr):
    capture = cv2.VideoCapture(str(video_path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    start_cpu_seconds = time.process_time()
    while capture.grab():
        if convert_to_bgr:
            capture.retrieve()
    return time.process_time() - start_cpu_seconds
