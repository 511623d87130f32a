import pytest

from edge_tracker.errors import UserError
from edge_tracker.formats.verification import (
    LineDirection,
    encode_verification,
    find_verification_files,
    read_verification,
)

VERSION_1_FILE = (
    b'{"format":"edge-tracker-verification","version":1,"sensor":"s","camera":"c","setup":"a","recording_id":"b",'
    b'"start_time":10.0,"end_time":70.0,"sample":{"id":"c","seed":3,"interval_seconds":60,'
    b'"targets":[{"kind":"line","line":"gate","direction":"forward"}],"classes":["car"],'
    b'"intervals":[{"start_seconds":0.0,"end_seconds":60.0,"marks":[{"id":"d","time_seconds":1.5,'
    b'"target":{"kind":"line","line":"gate","direction":"forward"},"class_name":"car"}],'
    b'"finished_setup":null,"is_revised":false}]},"imported_tally":null,"accuracy":null}\n'
)


def test_version_1_file_is_found_read_and_written_unchanged(tmp_path):
    path = tmp_path / "card.verification.json"
    path.write_bytes(VERSION_1_FILE)
    (tmp_path / "._card.verification.json").write_bytes(b"macOS metadata")

    verification = read_verification(path)

    assert find_verification_files(tmp_path) == [path]
    assert verification.sample.intervals[0].marks[0].target == LineDirection("gate", "forward")
    assert encode_verification(verification) == VERSION_1_FILE


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (VERSION_1_FILE[:100], "not a valid verification file"),
        (b'{"format":"other","version":1}', "not a verification file"),
        (b'{"format":"edge-tracker-verification","version":2}', "version 2 is not supported"),
        (VERSION_1_FILE.replace(b'"car"]', b'"tram"]'), r"sample\.classes"),
    ],
)
def test_invalid_file_is_refused(tmp_path, content, expected_message):
    path = tmp_path / "card.verification.json"
    path.write_bytes(content)

    with pytest.raises(UserError, match=expected_message):
        read_verification(path)
