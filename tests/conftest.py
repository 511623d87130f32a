"""Shared fixtures. Each imports its own dependencies, so that a test loads only what it uses."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

pytest_plugins = ["tests.support.database_fixtures"]

SHORT_CLIP_FRAME_COUNT = 150
STREET_IMAGE_COUNT = 60


class CliResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session", autouse=True)
def enable_ffmpeg_log():
    """The product's first capture does this, but a test may open a capture or a writer of its own before that."""
    from edge_tracker.vision.sources.ffmpeg import enable_log

    enable_log()


@pytest.fixture(scope="session")
def sample_clip():
    """The path of a video of real pedestrians: 795 frames of 768x576, tagged as 10 fps."""
    from scripts.sample_clip import fetch_sample_clip

    return fetch_sample_clip()


@pytest.fixture(scope="session")
def short_clip(sample_clip, tmp_path_factory):
    """The path of the first 15 seconds of the sample clip."""
    import cv2

    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    capture = cv2.VideoCapture(str(sample_clip))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (768, 576))
    for _ in range(SHORT_CLIP_FRAME_COUNT):
        _, image = capture.read()
        writer.write(image)
    writer.release()
    return path


@pytest.fixture(scope="session")
def stream_clip(sample_clip, tmp_path_factory):
    """The path of an H.264 version of the sample clip, for an RtspCamera."""
    from tests.support.cameras import encode_h264

    return encode_h264(sample_clip, tmp_path_factory.mktemp("stream") / "clip.mp4")


@pytest.fixture(scope="session")
def street_images(sample_clip):
    """The first 6 seconds of the sample clip, as BGR images of 384x288."""
    import cv2

    capture = cv2.VideoCapture(str(sample_clip))
    images = []
    for _ in range(STREET_IMAGE_COUNT):
        _, image = capture.read()
        images.append(cv2.resize(image, (384, 288)))
    return images


@pytest.fixture(scope="session")
def shared_data_directory():
    """The directory of the labeled evaluation data, which may not be redistributed."""
    default_directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    directory = Path(os.environ.get("EDGE_TRACKER_DATA", default_directory))
    if not directory.is_dir():
        pytest.skip("no labeled data: set EDGE_TRACKER_DATA")
    return directory


@pytest.fixture
def write_sequence(tmp_path):
    """A function that writes a MOTChallenge directory from rows of (frame, left, top, width, height, score, class)."""

    def write_directory(rows, *, fps=10, size=(1000, 600), length=None, name="sequence"):
        directory = tmp_path / name
        (directory / "det").mkdir(parents=True)
        table = np.array(rows, float).reshape(-1, 7)
        frame_count = length or int(table[:, 0].max())
        width, height = size
        (directory / "seqinfo.ini").write_text(
            f"[Sequence]\nname={name}\nframeRate={fps}\nseqLength={frame_count}\nimWidth={width}\nimHeight={height}\n"
        )
        table_with_ids = np.insert(table, 1, -1, axis=1)  # The id column of a detection is -1.
        np.savetxt(directory / "det" / "det.txt", table_with_ids, fmt="%.10g", delimiter=",")
        return directory

    return write_directory


@pytest.fixture
def run_cli(capsys):
    """A function that runs a command in this process and returns a CliResult."""
    from edge_tracker.cli import main

    def run_in_process(*arguments):
        try:
            exit_code = main([str(argument) for argument in arguments])
        except SystemExit as argparse_exit:
            exit_code = argparse_exit.code
        captured = capsys.readouterr()
        return CliResult(exit_code, captured.out, captured.err)

    return run_in_process


@pytest.fixture
def broker():
    from tests.support.servers import Mosquitto

    with Mosquitto() as server:
        yield server


@pytest.fixture(scope="session")
def browser():
    """Chromium, which can resolve no host but 127.0.0.1."""
    from playwright.sync_api import sync_playwright

    from tests.support.servers import find_executable

    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=find_executable("chromium", "chromium"), args=[loopback_only])
