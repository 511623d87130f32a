import math

import pytest

FRAME_COUNT = 10
PERFECT_SCORES = {"HOTA": 100, "IDF1": 100, "MOTA": 100}


def format_rows(track_id, frame_numbers=range(1, FRAME_COUNT + 1), top=0, score=1, class_id=1):
    return "".join(f"{frame},{track_id},{frame},{top},9,9,{score},{class_id}\r\n" for frame in frame_numbers)


@pytest.fixture
def write_truth(write_sequence):
    def write_sequence_with_truth(truth_text, name="sequence"):
        directory = write_sequence([], length=FRAME_COUNT, name=name)
        (directory / "gt").mkdir()
        (directory / "gt/gt.txt").write_text(truth_text, "utf-8-sig")
        return directory

    return write_sequence_with_truth


def test_identity_switch_halves_idf1(run_evaluate, write_truth, tmp_path):
    result_path = tmp_path / "result.txt"
    result_path.write_text(format_rows(0, range(1, 6)) + format_rows(1, range(6, 11)))

    scores = run_evaluate(write_truth(format_rows(1)), result_path)

    assert scores["sequence"] == pytest.approx({"HOTA": 100 * math.sqrt(0.5), "IDF1": 50, "MOTA": 90})


@pytest.mark.parametrize(("class_id", "expected_mota"), [(8, 100), (3, 0)], ids=["distractor", "other-class"])
def test_result_is_ignored_only_if_it_matches_a_distractor(
    run_evaluate, write_truth, tmp_path, class_id, expected_mota
):
    truth_directory = write_truth(format_rows(1) + format_rows(2, top=100, score=0, class_id=class_id))
    result_path = tmp_path / "result.txt"
    result_path.write_text(format_rows(1) + format_rows(2, top=100))

    assert run_evaluate(truth_directory, result_path)["sequence"]["MOTA"] == expected_mota


def test_directory_of_sequences_is_scored_separately_and_combined(run_evaluate, write_truth, tmp_path):
    write_truth(format_rows(1), name="tracked")
    write_truth(format_rows(1), name="missed")
    (tmp_path / "tracked.txt").write_text(format_rows(5))
    (tmp_path / "missed.txt").write_text("")

    scores = run_evaluate(tmp_path, tmp_path)

    assert scores["tracked"] == pytest.approx(PERFECT_SCORES)
    assert scores["missed"]["MOTA"] == 0
    assert scores["all"]["MOTA"] == 50
