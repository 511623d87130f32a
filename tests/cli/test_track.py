import codecs
import subprocess

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edge_tracker.datatypes.classes import PEDESTRIAN
from edge_tracker.formats.mot_columns import CLASS_COLUMN, FRAME_COLUMN, ID_COLUMN, SIZE_COLUMNS, TOP_LEFT_COLUMNS

TIMEOUT_SECONDS = 100

# A pedestrian who moves right by 10 pixels per frame, in frames 1 to 40.
WALKING_DETECTIONS = [(frame, 100 + 10 * frame, 200, 30, 80, 0.9, PEDESTRIAN) for frame in range(1, 41)]

REPLACEMENT_BYTES = [b",", b"\n", b"-", b"e", b".", b"\0", b"\xff", b'"', b"9", b"nan", b"1e8", b"1e99", b"0,0"]


@pytest.fixture
def run_track(run_cli, tmp_path):
    """A function that runs `track` on a source, and returns the rows that it wrote."""

    def track_source(source, *options):
        result = run_cli("track", source, "--mot", tmp_path / "out.txt", *options)
        assert result.exit_code == 0, result.stderr
        return np.loadtxt(tmp_path / "out.txt", delimiter=",", ndmin=2)

    return track_source


def convert_video(input_path, output_path, ffmpeg_options):
    """Convert the first 4 seconds, and return `output_path`."""
    command = ["ffmpeg", "-v", "error", "-t", "4", "-i", input_path, *ffmpeg_options.split(), output_path]
    subprocess.run(command, check=True, timeout=TIMEOUT_SECONDS)
    return output_path


def select_pedestrians(rows):
    return rows[rows[:, CLASS_COLUMN] == PEDESTRIAN]


def count_pedestrian_tracks(rows):
    return len(set(select_pedestrians(rows)[:, ID_COLUMN]))


@pytest.mark.parametrize("options", [(), ("--every", 3), ("--every", 3, "--delay", 0)])
def test_track_interpolates_skipped_frames(run_track, write_sequence, options):
    rows = run_track(write_sequence(WALKING_DETECTIONS), *options)
    frame_numbers = rows[:, FRAME_COLUMN]
    left_edges, _ = rows[:, TOP_LEFT_COLUMNS].T
    assert frame_numbers[0] <= 4
    assert frame_numbers.tolist() == list(range(int(frame_numbers[0]), 41))
    assert set(rows[:, ID_COLUMN]) == {1}
    assert left_edges == pytest.approx(100 + 10 * frame_numbers, abs=3)


def test_track_accepts_bom_comments_crlf_and_spaces(run_track, write_sequence):
    directory = write_sequence(WALKING_DETECTIONS)
    expected_rows = run_track(directory)
    for path in (directory / "seqinfo.ini", directory / "det/det.txt"):
        content = path.read_bytes().replace(b"\n", b"\r\n\r\n").replace(b",", b", ")
        path.write_bytes(codecs.BOM_UTF8 + b"# saved\r\n" + content)
    assert (run_track(directory) == expected_rows).all()


@settings(max_examples=120, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    position=st.integers(0, 250),
    replacement=st.sampled_from(REPLACEMENT_BYTES),
    file_name=st.sampled_from(["det/det.txt", "seqinfo.ini"]),
)
def test_track_succeeds_or_names_the_file_on_mutated_input(
    run_cli, write_sequence, tmp_path, position, replacement, file_name
):
    unique_name = f"sequence{len(list(tmp_path.iterdir()))}"
    directory = write_sequence(WALKING_DETECTIONS[:10], name=unique_name)
    content = (directory / file_name).read_bytes()
    index = position % len(content)
    (directory / file_name).write_bytes(content[:index] + replacement + content[index + 1 :])
    result = run_cli("track", directory, "--mot", tmp_path / "out")
    assert result.exit_code == 0 or str(directory) in result.stderr


def test_track_refuses_to_overwrite_its_input(run_cli, write_sequence):
    detections_path = write_sequence(WALKING_DETECTIONS) / "det" / "det.txt"
    original_content = detections_path.read_bytes()
    result = run_cli("track", detections_path.parents[1], "--mot", detections_path)
    assert result.exit_code == 1
    assert detections_path.read_bytes() == original_content


@pytest.mark.parametrize(
    "ffmpeg_options",
    [
        pytest.param("-vf scale=767:575 -c:v mjpeg", id="odd-size"),
        pytest.param("-vf format=gray -c:v ffv1", id="grayscale"),
        pytest.param("-vf select=not(mod(n\\,3))+lt(n\\,20) -vsync vfr -c:v mjpeg", id="variable-frame-rate"),
    ],
)
def test_track_finds_the_pedestrians_in_unusual_video(run_track, short_clip, tmp_path, ffmpeg_options):
    rows = run_track(convert_video(short_clip, tmp_path / "clip.mkv", f"{ffmpeg_options} -q:v 3"))
    assert 3 <= count_pedestrian_tracks(rows) <= 7


def test_track_applies_the_rotation_tag(run_track, short_clip, tmp_path):
    sideways_clip = convert_video(short_clip, tmp_path / "sideways.mp4", "-vf transpose=1 -c:v mpeg4 -q:v 3")
    tagged_clip = convert_video(sideways_clip, tmp_path / "tagged.mp4", "-c copy -metadata:s:v rotate=90")
    widths, heights = select_pedestrians(run_track(tagged_clip))[:, SIZE_COLUMNS].T
    assert len(heights) > 90
    assert np.median(heights / widths) > 2


@pytest.mark.xfail(cv2.__version__ < "4.13", reason="OpenCV corrupts the frames; the installer selects a later version")
def test_track_handles_a_truncated_video_that_changes_size(run_track, short_clip, tmp_path):
    segment_paths = [
        convert_video(short_clip, tmp_path / f"{width}.ts", f"-vf scale={width}:-2 -c:v libx264")
        for width in (768, 384)
    ]
    content = b"".join(path.read_bytes() for path in segment_paths)
    (tmp_path / "joined.ts").write_bytes(content[:-3000])

    rows = run_track(tmp_path / "joined.ts")

    pedestrians = select_pedestrians(rows)
    _, heights = pedestrians[:, SIZE_COLUMNS].T
    height_before_change = np.median(heights[pedestrians[:, FRAME_COLUMN] < 40])
    height_after_change = np.median(heights[pedestrians[:, FRAME_COLUMN] > 45])
    assert rows[-1, FRAME_COLUMN] > 65
    assert height_after_change == pytest.approx(height_before_change, rel=0.2)


def test_track_reads_an_image_directory_in_natural_order(run_track, street_images, tmp_path):
    for index, image in enumerate(street_images):
        cv2.imwrite(str(tmp_path / f"frame{index}.jpg"), image)
    rows = run_track(tmp_path)
    assert rows[-1, FRAME_COLUMN] == 60
    assert 3 <= count_pedestrian_tracks(rows) <= 8


def test_track_writes_no_box_for_blank_frames_and_keeps_the_frame_numbers(run_track, street_images, tmp_path):
    blank_images = [np.zeros_like(street_images[0])] * 40
    for index, image in enumerate(street_images[:30] + blank_images + street_images[30:]):
        cv2.imwrite(str(tmp_path / f"frame{index}.jpg"), image)
    frame_numbers = set(run_track(tmp_path)[:, FRAME_COLUMN])
    assert frame_numbers.isdisjoint(range(31, 71))
    assert frame_numbers >= {10, 90, 100}
