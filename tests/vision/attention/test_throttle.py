import math

from edge_tracker.datatypes.detections import EMPTY_DETECTIONS
from edge_tracker.vision.attention.throttle import BudgetThrottle
from edge_tracker.vision.frame import Frame

REQUESTED_INTERVAL_SECONDS = 0.3


def simulate_minute(throttle, fps, full_budget_pass_seconds, start_time=0.0):
    """Simulate a minute of inference passes on a live camera, and return the last interval between two of them."""
    time = start_time
    due_time = start_time
    while time < start_time + 60:
        pass_end_time = time + full_budget_pass_seconds * throttle.budget_fraction
        frame_number = math.floor(max(due_time, pass_end_time) * fps) + 1
        interval_seconds = frame_number / fps - time
        time = frame_number / fps
        throttle.update_fraction(Frame(time, frame_number, (1, 1), EMPTY_DETECTIONS), due_time)
        due_time = time + REQUESTED_INTERVAL_SECONDS
    return interval_seconds


def test_throttle_reduces_budget_under_overload_and_recovers():
    throttle = BudgetThrottle()
    interval_seconds = simulate_minute(throttle, fps=15, full_budget_pass_seconds=1.5)
    assert interval_seconds < 0.6
    assert throttle.budget_fraction < 0.4

    simulate_minute(throttle, fps=15, full_budget_pass_seconds=0.05, start_time=61)
    assert throttle.budget_fraction == 1


def test_throttle_keeps_full_budget_at_low_frame_rate():
    throttle = BudgetThrottle()
    simulate_minute(throttle, fps=1, full_budget_pass_seconds=0.05)
    assert throttle.budget_fraction == 1
