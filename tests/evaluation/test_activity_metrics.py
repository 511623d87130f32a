import json

import pytest

from edge_tracker.evaluation.activity_labels import ActivitySegment, convert_published_activities
from edge_tracker.evaluation.activity_metrics import CLIP_CLASSES, FRAME_CLASSES, score_activities

ATARS_HEADER = "video,split,class_index,class,start_frame,end_frame_exclusive"


def test_evaluate_reports_frame_and_clip_map(run_evaluate, tmp_path):
    truth_path = tmp_path / "truth.csv"
    truth_path.write_text(f"{ATARS_HEADER}\r\n\r\né,val,0,12v,0,100\r\né,val,25,12p+,90,180\r\n", "utf-8-sig")
    result_path = tmp_path / "result.csv"
    result_path.write_text("video,class,start_frame,end_frame_exclusive,confidence\né,12v,0,50,0.9\né,12p,90,180,1\n")

    scores = run_evaluate(truth_path, result_path)

    assert scores["frame mAP"] == pytest.approx({"v": 0.5 + 0.5 * 100 / 180, "p": 1, "all": 8 / 9})
    # 12v covers only 10 frames of the second clip, so that clip does not have its label.
    assert scores["clip mAP"] == {"v": 1, "p+": 0.5, "all": 0.75}


def test_published_activities_are_converted_to_frames_from_origin():
    segments = convert_published_activities([(1002.0, 1.5, "13v", 0.8)], video="north", origin_time=1000.0)
    assert segments == [ActivitySegment("north", "13v", start_frame=60, end_frame=105, confidence=0.8)]


def test_video_without_predictions_scores_the_class_prevalence():
    truth = [ActivitySegment("north", "13v", start_frame=0, end_frame=45)]
    scores = score_activities(truth, predictions=[], videos={"north"})
    assert scores["frame mAP"]["all"] == 0.5


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("a,b,0,car,0,9", "line 2: class must be"),
        ("a,b,0,12v,9,0", "line 2: expected 0 <= start_frame"),
        ("a,b,0,12v,x,9", "line 2: start_frame and end_frame_exclusive must be integers"),
        ("a,b", "line 2: no value in column 'class'"),
    ],
)
def test_invalid_row_error_names_line_and_column(run_cli, tmp_path, row, expected_message):
    path = tmp_path / "labels.csv"
    path.write_text(f"{ATARS_HEADER}\n{row}\n")

    result = run_cli("evaluate", path, path)

    assert result.exit_code == 1
    assert expected_message in result.stderr


def test_class_order_matches_atars(shared_data_directory):
    atars_classes = json.loads((shared_data_directory / "intersections/ATARS/classes.json").read_text())
    assert atars_classes["classes40"] == CLIP_CLASSES
    assert atars_classes["classes32"] == FRAME_CLASSES


def test_atars_labels_score_one_against_themselves(run_evaluate, shared_data_directory):
    labels_path = shared_data_directory / "intersections/ATARS/segments_40class.csv.gz"
    scores = run_evaluate(labels_path, labels_path)
    assert scores["frame mAP"] == pytest.approx({"all": 1, "v": 1, "v+": 1, "p": 1})
    assert scores["clip mAP"] == pytest.approx({"all": 1, "v": 1, "v+": 1, "p": 1, "p+": 1})
