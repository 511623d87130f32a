"""`run` on several files, with --save-tracks, and on a track file."""

import json
import subprocess

import pytest

from edge_tracker.formats.track_file import FORMAT_VERSION
from tests.support.daemon_process import COUNTING_LINES, build_command

START_ARGUMENTS = ("--start", "2026-05-14T07:14:55", "--timezone", "Europe/Paris")


def run_study(directory, *arguments, lines=COUNTING_LINES, **camera):
    config_path = directory / "config.yaml"
    config = {"state_dir": str(directory / "state"), "cameras": {"north": {"lines": lines, **camera}}}
    config_path.write_text(json.dumps(config))
    command = build_command("run", *arguments, "--config", config_path)
    return subprocess.run(command, capture_output=True, text=True, check=False)


def read_bins(result):
    assert result.returncode == 0, result.stderr
    messages = map(json.loads, result.stdout.splitlines())
    return [message["payload"] for message in messages if message["topic"].endswith("/counts")]


def get_counts(bins):
    return [(counts["start"], counts["observed_seconds"], counts["setup"], counts["rows"]) for counts in bins]


def count_crossings(bins):
    return sum(row["count"] for counts in bins for row in counts["rows"] if row["kind"] == "line")


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory, sample_clip):
    """Has 14 s of video as whole.mp4, and as seven files in card/."""
    directory = tmp_path_factory.mktemp("study")
    ffmpeg = ["ffmpeg", "-nostdin", "-v", "error", "-i"]
    encoding = ["-t", "14", "-vf", "scale=384:288", "-c:v", "libx264", "-preset", "ultrafast", "-g", "20"]
    subprocess.run([*ffmpeg, sample_clip, *encoding, directory / "whole.mp4"], check=True)
    splitting = ["-c", "copy", "-f", "segment", "-segment_time", "2", "-reset_timestamps", "1"]
    subprocess.run([*ffmpeg, directory / "whole.mp4", *splitting, directory / "%d.mp4"], check=True)
    (directory / "card").mkdir()
    for index in range(7):
        minute, second = divmod(14 * 60 + 55 + 2 * index, 60)
        (directory / f"{index}.mp4").rename(directory / "card" / f"CAM01_2026-05-14_07-{minute}-{second:02}.mp4")
    return directory


@pytest.fixture(scope="module")
def first_bins(study_directory):
    """The bins of whole.mp4, whose tracks are saved as whole.tracks."""
    save_arguments = ("--save-tracks", study_directory / "whole.tracks")
    return read_bins(run_study(study_directory, study_directory / "whole.mp4", *START_ARGUMENTS, *save_arguments))


def test_bins_identify_their_run(first_bins):
    run = first_bins[-1]["run"]
    assert (run["source"], run["start"], run["end"]) == ("recording", "2026-05-14T05:14:55Z", "2026-05-14T05:15:09Z")
    assert first_bins[0]["run"]["id"] == run["id"]
    assert first_bins[0]["input"]["start_time_source"] == "option"


def test_seven_files_give_the_counts_of_the_whole_clip(study_directory, first_bins):
    bins = read_bins(run_study(study_directory, study_directory / "card", "--timezone", "Europe/Paris"))
    assert count_crossings(first_bins) > 0
    assert get_counts(bins) == get_counts(first_bins)
    assert bins[0]["input"]["start_time_source"] == "file_name"


def test_missing_file_is_reported_as_a_gap(study_directory):
    paths = sorted((study_directory / "card").iterdir())
    bins = read_bins(run_study(study_directory, paths[0], paths[3], "--timezone", "Europe/Paris"))
    assert [(counts["observed_seconds"], counts["input"]["gap_seconds"]) for counts in bins] == [(2, 3), (2, 1)]


def test_recount_equals_the_first_count(study_directory, first_bins):
    bins = read_bins(run_study(study_directory, study_directory / "whole.tracks"))
    assert get_counts(bins) == get_counts(first_bins)
    assert bins[0]["run"]["recording"] == first_bins[0]["run"]["recording"]
    assert bins[0]["run"]["began"] > first_bins[0]["run"]["began"]


def test_recount_uses_the_current_lines_and_masks(study_directory, first_bins):
    track_path = study_directory / "whole.tracks"
    lines = COUNTING_LINES | {f"{name} copy": endpoints for name, endpoints in COUNTING_LINES.items()}
    doubled_bins = read_bins(run_study(study_directory, track_path, lines=lines))
    masked_bins = read_bins(run_study(study_directory, track_path, masks=[[[0, 0], [1, 0], [1, 1], [0, 1]]]))
    assert (count_crossings(doubled_bins), count_crossings(masked_bins)) == (2 * count_crossings(first_bins), 0)


@pytest.mark.usefixtures("first_bins")
@pytest.mark.parametrize(
    ("modify_content", "expected_error"),
    [
        (lambda content: content[:-20], "damaged or truncated"),
        (lambda content: content[:-200] + bytes(8) + content[-192:], "damaged or truncated"),
        (lambda content: content.replace(b'"version": %d' % FORMAT_VERSION, b'"version": 99'), "newer edge-tracker"),
        (lambda content: content[1:], "not a track file"),
    ],
)
def test_invalid_track_file_is_refused_before_anything_is_published(
    study_directory, tmp_path, modify_content, expected_error
):
    track_path = tmp_path / "invalid.tracks"
    track_path.write_bytes(modify_content((study_directory / "whole.tracks").read_bytes()))
    result = run_study(tmp_path, track_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert expected_error in result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["clip.mp4", "--save-tracks", "clip.mp4"], "ends in .tracks"),
        (["clip.mp4", "--timezone", "Paris"], "such as Europe/Paris"),
        (["clip.mp4", "--timezone", "Europe/Paris", "--start", "2026-10-25T02:30"], "add the UTC offset"),
        (["clip.mp4", "day.tracks"], "must be the only source"),
        (["/dev/video99", "--save-tracks", "live.tracks"], "applies only to a recording"),
    ],
)
def test_invalid_arguments_are_refused(tmp_path, arguments, expected_error):
    result = run_study(tmp_path, *arguments)
    assert result.returncode == 2
    assert expected_error in result.stderr
