import json
import socket
from pathlib import Path

import pytest

from edge_tracker.formats.verification import read_verification

TALLY = """start;end;line;direction;car
08:00:00;08:00:10;gate;eastbound;1
08:00:10;08:00:20;gate;eastbound;3
"""
VERIFICATION_PATH = Path("junction.verification.json")


@pytest.fixture
def tally_arguments(study_directory):
    Path("tally.csv").write_text(TALLY)
    return ["--tally", "tally.csv"]


def test_imported_tally_verifies_the_counts_that_run_publishes(run_cli, study_arguments, tally_arguments):
    messages = run_cli("run", *study_arguments, "--save-tracks", "day.tracks").stdout
    Path("counts.jsonl").write_text(messages)
    (counts,) = [
        message["payload"] for message in map(json.loads, messages.splitlines()) if "rows" in message["payload"]
    ]

    result = run_cli("review", *study_arguments, *tally_arguments)

    verification = read_verification(VERIFICATION_PATH)
    assert "2 automatic against 4 manual, an error of -50.0%" in result.stdout
    assert (verification.setup, verification.recording_id) == (counts["setup"], counts["run"]["recording"])
    assert run_cli("report", "counts.jsonl", "--out", "report").exit_code == 0
    assert "2 automatic against 4 manual" in next(Path("report").glob("*.html")).read_text()

    # The tracks file gives the same result, in the same verification file.
    assert run_cli("review", "day.tracks", "--config", "site.yaml", *tally_arguments).stdout == result.stdout


def test_invalid_tally_keeps_the_earlier_one(run_cli, study_arguments, tally_arguments):
    run_cli("review", *study_arguments, *tally_arguments)
    saved_content = VERIFICATION_PATH.read_bytes()
    Path("tally.csv").write_text(TALLY.replace(";3", ";three"))

    result = run_cli("review", *study_arguments, *tally_arguments)

    assert result.exit_code == 1
    assert "tally.csv: row 3: expected a non-negative number in column 'car', got 'three'" in result.stderr
    assert VERIFICATION_PATH.read_bytes() == saved_content


def test_tallies_of_another_recording_are_never_overwritten(run_cli, study_arguments, tally_arguments):
    run_cli("review", *study_arguments, *tally_arguments)
    saved_content = VERIFICATION_PATH.read_bytes()
    detections_path = Path("junction/det/det.txt")
    detections_path.write_text(detections_path.read_text().replace("0.9", "0.8"))

    refused_result = run_cli("review", *study_arguments, *tally_arguments, "--verification", VERIFICATION_PATH)
    default_result = run_cli("review", *study_arguments, *tally_arguments)

    assert "has the tallies of another recording" in refused_result.stderr
    assert default_result.exit_code == 0
    assert len(list(Path().glob("*.verification.json"))) == 2
    assert VERIFICATION_PATH.read_bytes() == saved_content


def test_moved_video_of_a_tracks_file_must_be_named(run_cli, study_arguments):
    run_cli("run", *study_arguments, "--save-tracks", "day.tracks")
    Path("junction").rename("moved")
    arguments = ["review", "day.tracks", "--config", "site.yaml", "--port", 0, "--idle-minutes", 0.001]

    assert "pass its location with --video" in run_cli(*arguments).stderr
    assert "Open this link" in run_cli(*arguments, "--video", "moved").stdout
    Path("moved/det/det.txt").write_text("1,-1,0,0,9,9,0.9,3\n")
    assert "not the recording that the tracks file was made from" in run_cli(*arguments, "--video", "moved").stderr


@pytest.mark.parametrize("argument_template", ["{url}", "junction {url}", "junction --video {url}"])
def test_live_camera_is_refused_without_connecting(run_cli, study_directory, argument_template):
    with socket.create_server(("127.0.0.1", 0)) as camera_socket:
        url = f"rtsp://127.0.0.1:{camera_socket.getsockname()[1]}/stream"

        result = run_cli("review", *argument_template.format(url=url).split(), "--config", "site.yaml")

        assert result.exit_code == 2
        assert "live camera" in result.stderr
        camera_socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            camera_socket.accept()
