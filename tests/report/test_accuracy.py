from edge_tracker.formats.verification import Accuracy, AccuracyRow, Verification, encode_verification
from tests.report.factories import make_run
from tests.support.message_factory import START_TIME, format_json_lines, make_counts_message

STATEMENT = "Ten intervals were tallied."


def write_verification(directory, setup="0" * 16, recording_id="a" * 16):
    row = AccuracyRow("line", "<kerb>", 100, 97, -0.03, -0.05, -0.01, 0.04, 0.6)
    verification = Verification(
        sensor="pole",
        camera="north",
        setup=setup,
        recording_id=recording_id,
        start_time=START_TIME.timestamp(),
        end_time=START_TIME.timestamp() + 900,
        accuracy=Accuracy(STATEMENT, 0.95, 10, 600, (row,)),
    )
    path = directory / "clip.verification.json"
    path.write_bytes(encode_verification(verification))
    return path


def test_counts_without_verification_are_unverified(make_report):
    assert "unverified" in make_report([make_counts_message(run=make_run(1))]).get_section_text("Accuracy")


def test_verification_beside_input_is_printed(make_report, tmp_path):
    write_verification(tmp_path)
    report = make_report([make_counts_message(run=make_run(1))])
    assert STATEMENT in report.text
    assert "unverified" not in report.text
    assert report.get_section_rows("Accuracy") == [["<kerb>", "100", "97", "-3.0%", "-5.0%", "-1.0%", "0.6"]]


def test_statement_names_its_recording_in_longer_period(make_report, tmp_path):
    write_verification(tmp_path)
    report = make_report([make_counts_message(run=make_run(1)), make_counts_message(5)])
    assert "covers only the recording from Sat 28 Mar 2026, 00:00 to" in report.get_section_text("Accuracy")


def test_verification_of_other_geometry_leaves_counts_unverified(make_report, tmp_path):
    write_verification(tmp_path, setup="1" * 16)
    report = make_report([make_counts_message(run=make_run(1))])
    assert "unverified: the geometry or the detector differs" in report.text
    assert STATEMENT not in report.text


def test_requested_verification_of_other_recording_is_refused(run_cli, tmp_path, output_directory):
    path = write_verification(tmp_path, recording_id="b" * 16)
    input_path = tmp_path / "messages.jsonl"
    input_path.write_text(format_json_lines([make_counts_message(run=make_run(1))]))
    result = run_cli("report", input_path, "--out", output_directory, "--verification", path)
    assert result.exit_code != 0
    assert "is for a recording that has no counts in this report" in result.stderr
