import pytest

from edge_tracker.errors import UserError
from edge_tracker.formats.mot_reader import read_mot_table


def read_text_as_table(directory, text):
    path = directory / "det.txt"
    path.write_bytes(text.encode())
    return read_mot_table(path, frame_count=10).tolist()


@pytest.mark.parametrize(
    ("text", "expected_rows"),
    [
        ("", []),
        ("1,7,2,3,4,5", [[1, 7, 2, 3, 4, 5, 1, -1]]),
        ("1,7,2,3,4,5,0.5,,", [[1, 7, 2, 3, 4, 5, 0.5, -1]]),
        ("1,7,2,3,4,5,0.5,3,-1,-1", [[1, 7, 2, 3, 4, 5, 0.5, 3]]),
        ('\ufeff# comment\r\n\r\n,,,\r\n"1", 7,2,3,4,5\r\n', [[1, 7, 2, 3, 4, 5, 1, -1]]),
        ("2,7,2,3,4,5\n1,8,2,3,4,5", [[1, 8, 2, 3, 4, 5, 1, -1], [2, 7, 2, 3, 4, 5, 1, -1]]),
    ],
)
def test_read_mot_table_returns_eight_columns_sorted_by_frame(tmp_path, text, expected_rows):
    assert read_text_as_table(tmp_path, text) == expected_rows


@pytest.mark.parametrize("row", ["0,7,2,3,4,5", "11,7,2,3,4,5", "1.5,7,2,3,4,5", "1,7,nan,3,4,5"])
def test_read_mot_table_names_invalid_row(tmp_path, row):
    with pytest.raises(UserError, match="row 2"):
        read_text_as_table(tmp_path, f"1,7,2,3,4,5\n{row}\n")


def test_read_mot_table_rejects_other_delimiters(tmp_path):
    with pytest.raises(UserError, match="comma-separated"):
        read_text_as_table(tmp_path, "1;7;2;3;4;5\n")
