import pytest

from tests.support.daemon_process import DaemonProcess


@pytest.mark.parametrize(
    ("content", "expected_reason"),
    [
        pytest.param(None, "no such file", id="missing"),
        pytest.param(b"", "not a video", id="empty"),
        pytest.param(b"junk" * 999, "not a video", id="invalid"),
    ],
)
def test_run_reports_an_unreadable_source_in_one_line(tmp_path, content, expected_reason):
    clip_path = tmp_path / "clip.mp4"
    if content is not None:
        clip_path.write_bytes(content)
    with DaemonProcess(tmp_path, clip_path) as daemon:
        assert daemon.wait_for_exit() == 1
    [error_line] = daemon.read_log().splitlines()
    assert expected_reason in error_line


def test_run_places_a_recording_in_bins_by_its_start_time(tmp_path, write_sequence):
    four_second_sequence = write_sequence([(1, 100, 200, 30, 80, 0.9, 0)], length=40)
    with DaemonProcess(tmp_path, four_second_sequence, "--start", "2026-05-14T07:14:58+02:00") as daemon:
        assert daemon.wait_for_exit() == 0
    assert [(counts["start"], counts["observed_seconds"]) for counts in daemon.read_payloads("/counts")] == [
        ("2026-05-14T05:00:00Z", 2),
        ("2026-05-14T05:15:00Z", 2),
    ]
