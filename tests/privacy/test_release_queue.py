"""With `privacy.time_step`, the time and order of publication reveal no finer time."""

import json

import pytest

from edge_tracker.config.models import CountsConfig
from edge_tracker.privacy.anonymizer import Anonymizer
from tests.support.synthetic_tracks import (
    CAMERA_NAME,
    CURB_LINE,
    INTERSECTION,
    generate_track_batches,
    make_aggregator,
    make_car,
    make_config,
    make_pedestrian,
    run_scenario,
)

TIME_STEP_SECONDS = 120


def make_northbound_car(start_time):
    return make_car((start_time, 550, 900), (start_time + 8, 550, 100))


def record_publications(car_time, pedestrian_time):
    """Return the sorted (time of publication, payload without its id) of all messages."""
    tracks = [
        make_northbound_car(car_time),
        make_pedestrian((pedestrian_time, 350, 650), (pedestrian_time + 20, 350, 350)),
    ]
    config = make_config(privacy={"time_step": TIME_STEP_SECONDS}, lines=CURB_LINE, intersection=INTERSECTION)
    aggregator = make_aggregator(config)
    anonymizer = Anonymizer(config, CAMERA_NAME)
    return sorted(
        (batch.finalized_until, json.dumps(json.loads(message.to_json()) | {"id": None}))
        for batch in generate_track_batches(tracks, 450, batch_seconds=2)
        for message in anonymizer.build_messages(aggregator.add_tracks(batch))
    )


def test_publications_are_independent_of_the_times_within_a_step():
    publications = record_publications(car_time=3, pedestrian_time=96)

    assert publications == record_publications(car_time=111, pedestrian_time=0)
    assert [time for time, _ in publications] == pytest.approx([180, 180, 180, 420], abs=4)


def test_tracks_of_a_step_are_published_in_random_order():
    cars = [make_northbound_car(1)] * 10
    pedestrians = [make_pedestrian((20, 350, 650), (40, 350, 350))] * 10
    orders = set()
    for _ in range(3):
        tracks = run_scenario(*cars, *pedestrians, privacy={"time_step": TIME_STEP_SECONDS}).get_payloads("tracks")
        orders.add(tuple(track["class"] for track in tracks))
    assert len(orders) > 1


def test_short_track_does_not_show_that_it_spans_two_steps():
    published = run_scenario(make_northbound_car(116), privacy={"time_step": TIME_STEP_SECONDS})
    [track] = published.get_payloads("tracks")
    assert track["start"] == track["end"] == "1970-01-01T00:02:00Z"
    assert track["time_step"] == TIME_STEP_SECONDS


def test_live_positions_are_withheld():
    config = make_config(privacy={"level": "live", "time_step": TIME_STEP_SECONDS})
    assert not Anonymizer(config, CAMERA_NAME).publishes_live_positions


def make_binned_config(bin_seconds, time_step):
    return make_config(privacy={"time_step": time_step}).model_copy(
        update={"counts": CountsConfig(bin_seconds=bin_seconds)}
    )


def collect_bin_lengths(aggregator, time):
    """Return the lengths of the bins that close up to `time`."""
    return [report.count_bin.bin_seconds for output in aggregator.finish_stream(time) for report in output.closed_bins]


@pytest.mark.parametrize(
    ("bin_seconds", "time_step", "expected_seconds"),
    [(10, 120, 120), (900, 3600, 3600), (60, 1000, 1080), (900, 7, 900)],
)
def test_bin_is_at_least_one_time_step_long(bin_seconds, time_step, expected_seconds, caplog):
    aggregator = make_aggregator(make_binned_config(bin_seconds, time_step))

    assert collect_bin_lengths(aggregator, time=100) == [expected_seconds]
    assert (f"using bins of {expected_seconds} s" in caplog.text) == (expected_seconds != bin_seconds)


def test_reload_that_raises_the_time_step_lengthens_the_bins():
    aggregator = make_aggregator(make_binned_config(bin_seconds=10, time_step=1))
    aggregator.reconfigure(make_binned_config(bin_seconds=10, time_step=120), model_digest=None, time=0)
    assert collect_bin_lengths(aggregator, time=100) == [120]
