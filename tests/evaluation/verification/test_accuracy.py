from dataclasses import replace

import pytest

from edge_tracker.evaluation.verification.accuracy import compute_accuracy
from edge_tracker.formats.verification import LineDirection, Sample, SampleInterval, TallyMark, Verification

FORWARD = LineDirection("Rue d'Été", "forward")
TALLY = """start,end,line,direction,origin,destination,car,truck
07:00,07:15,Rue d'Été,forward,,,12,0
07:00,07:15,Rue d'Été,backward,,,0,0
07:15,07:30,Rue d'Été,forward,,,3,0
07:00,07:15,,,south,west,2,0
"""


def make_verification(**tallies):
    return Verification(sensor="s", camera="c", setup="setup", recording_id="r", start_time=0, end_time=1, **tallies)


def make_sample(*intervals, targets=(FORWARD,)):
    return Sample("id", seed=7, interval_seconds=60, targets=targets, classes=("car",), intervals=intervals)


def make_marks(count):
    return tuple(TallyMark(str(index), 0, FORWARD, "car") for index in range(count))


def test_rows_compare_each_line_movement_and_class(recording, import_content):
    accuracy = compute_accuracy(make_verification(imported_tally=import_content(TALLY)), recording)

    assert [(row.kind, row.label, row.manual_count, row.automatic_count) for row in accuracy.rows] == [
        ("total", "Line crossings", 15, 13),
        ("total", "Movements", 2, 1),  # The incomplete movement is an undercount.
        ("line", "Rue d'Été, forward", 15, 12),
        ("line", "Rue d'Été, backward", 0, 1),
        ("line", "Rue d'Été, both directions", 15, 13),
        ("movement", "south to west (left)", 2, 1),
        ("class", "car", 17, 13),
        ("class", "truck", 0, 1),
    ]
    lines_total = accuracy.rows[0]
    assert lines_total.error == pytest.approx(-2 / 15)
    assert lines_total.absolute_error == pytest.approx(4 / 15)
    assert lines_total.geh == pytest.approx((2 * 4**2 / 56) ** 0.5)
    assert "imported manual tally of 2 intervals (30 min of 1 h 50 min observed)" in accuracy.statement
    assert "13 automatic against 15 manual, an error of -13.3% (95% confidence interval" in accuracy.statement
    assert "not tallied are unverified. The tally covers only: car, truck." in accuracy.statement


def test_unfinished_interval_is_left_out(recording):
    unfinished_interval = SampleInterval(60, 120, make_marks(9))
    assert compute_accuracy(make_verification(sample=make_sample(unfinished_interval)), recording) is None

    sample = make_sample(SampleInterval(0, 60, make_marks(5), "setup"), unfinished_interval)
    accuracy = compute_accuracy(make_verification(sample=sample), recording)

    assert (accuracy.rows[0].manual_count, accuracy.rows[0].automatic_count) == (5, 6)
    assert "seed 7" in accuracy.statement
    assert "Only 1 of the 2 intervals" in accuracy.statement
    assert "revised" not in accuracy.statement
    assert "was changed" not in accuracy.statement


def test_statement_discloses_revisions_and_changed_geometry(recording):
    targets = (FORWARD, LineDirection("deleted", "forward"))
    sample = make_sample(SampleInterval(0, 60, make_marks(6), "setup", is_revised=True), targets=targets)
    accuracy = compute_accuracy(make_verification(sample=sample), replace(recording, setup="new setup"))

    assert accuracy.rows[0].error == 0
    assert "The tally of 1 interval was reopened and revised." in accuracy.statement
    assert "The geometry or the model was changed after tallying" in accuracy.statement
