import numpy as np
import pytest

from edge_tracker.analytics.events import ActivityInterval
from edge_tracker.analytics.signal_cycle import estimate_signal_cycle
from tests.support.synthetic_tracks import INTERSECTION, make_car, run_scenario

MAIN_STREET_LABELS = ("13v", "31v")
SIDE_STREET_LABELS = ("24v", "42v")


def generate_random_segments(seed, duration_seconds, headway_seconds):
    rng = np.random.default_rng(seed)
    return [
        ActivityInterval(label, time, time + 2.5, confidence=1)
        for label in MAIN_STREET_LABELS + SIDE_STREET_LABELS
        for time in rng.uniform(0, duration_seconds, int(duration_seconds / headway_seconds))
    ]


@pytest.mark.parametrize("headway_seconds", [3, 12])
@pytest.mark.parametrize("period_seconds", [37.5, 60, 90, 143])
def test_estimate_recovers_period_and_phases_of_a_fixed_time_signal(period_seconds, headway_seconds):
    def has_green_light(segment):
        is_main_phase = segment.start % period_seconds < 0.6 * period_seconds
        return segment.label in (MAIN_STREET_LABELS if is_main_phase else SIDE_STREET_LABELS)

    cycle = estimate_signal_cycle(filter(has_green_light, generate_random_segments(0, 1800, headway_seconds)))

    assert cycle.period_seconds == pytest.approx(period_seconds, abs=1)
    cycle_fractions = {phase.label: phase.cycle_fraction for phase in cycle.phases}
    assert cycle_fractions == pytest.approx({"13v": 0.6, "31v": 0.6, "24v": 0.4, "42v": 0.4}, abs=0.08)


@pytest.mark.parametrize("duration_seconds", [30, 300, 1800])
@pytest.mark.parametrize("headway_seconds", [2, 10, 100])
def test_estimate_finds_no_period_in_random_traffic(duration_seconds, headway_seconds):
    for seed in range(20):
        segments = generate_random_segments(seed, duration_seconds, headway_seconds)
        assert estimate_signal_cycle(segments).period_seconds is None


def test_counts_message_has_the_period_only_for_periodic_traffic():
    def get_period_seconds(cars):
        [counts] = run_scenario(*cars, intersection=INTERSECTION).get_payloads("counts")
        return counts["cycle"]["period_seconds"]

    start_times = [cycle_start + offset for cycle_start in range(0, 600, 50) for offset in range(0, 15, 3)]
    cars = [make_car((time, 550, 700), (time + 4, 550, 300)) for time in start_times]
    assert get_period_seconds(cars) == pytest.approx(50, abs=0.5)
    assert get_period_seconds(cars[:1]) is None
