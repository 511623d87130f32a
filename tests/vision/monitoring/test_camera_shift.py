import math

import pytest

from edge_tracker.vision.monitoring.camera_shift import CameraShiftDetector, ViewEvidence

IN_RANGE, OUT_OF_RANGE, UNRECOGNIZED, NONE = ViewEvidence


def record_phases(*phases, is_shifted=False):
    """Return a detector after one frame per second, from time 1, for each (evidence, frame count)."""
    detector = CameraShiftDetector(is_shifted)
    frames = [evidence for evidence, frame_count in phases for _ in range(frame_count)]
    for time, evidence in enumerate(frames, start=1):
        detector.record_evidence(evidence, time)
    return detector


@pytest.mark.parametrize(
    ("phases", "expected_is_shifted", "expected_suspected_since"),
    [
        ([(OUT_OF_RANGE, 2)], False, 5),
        ([(OUT_OF_RANGE, 3)], True, None),
        ([(UNRECOGNIZED, 9)], False, 5),
        ([(UNRECOGNIZED, 11)], True, None),
        ([(UNRECOGNIZED, 9), (IN_RANGE, 1), (UNRECOGNIZED, 9)], False, 15),
        ([(UNRECOGNIZED, 6), (NONE, 5), (UNRECOGNIZED, 6)], True, None),
        ([(UNRECOGNIZED, 6), (NONE, 11)], False, None),
        ([(NONE, 1000)], False, None),
        ([(OUT_OF_RANGE, 3), (IN_RANGE, 2), (UNRECOGNIZED, 1), (IN_RANGE, 2), (NONE, 100)], True, None),
        ([(OUT_OF_RANGE, 3), (IN_RANGE, 3)], False, None),
    ],
)
def test_state_after_evidence(phases, expected_is_shifted, expected_suspected_since):
    detector = record_phases((IN_RANGE, 5), *phases)

    assert detector.is_shifted == expected_is_shifted
    assert detector.suspected_since == expected_suspected_since


def test_shift_is_backdated_to_the_last_frame_in_range():
    assert record_phases((IN_RANGE, 5), (UNRECOGNIZED, 20)).earliest_shift_time == 5
    assert record_phases((UNRECOGNIZED, 20)).earliest_shift_time == -math.inf


def test_gap_between_frames_is_not_evidence():
    detector = record_phases((IN_RANGE, 5), (UNRECOGNIZED, 1))

    detector.record_evidence(UNRECOGNIZED, 3600)

    assert not detector.is_shifted


@pytest.mark.parametrize(("frame_count", "expected_is_shifted"), [(2, False), (6, True)])
def test_end_of_the_stream_confirms_only_a_long_suspicion(frame_count, expected_is_shifted):
    detector = record_phases((IN_RANGE, 5), (UNRECOGNIZED, frame_count))

    detector.finish_stream()

    assert detector.is_shifted == expected_is_shifted
