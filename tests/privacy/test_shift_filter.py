"""A camera with masks publishes only counts for the time during which it was shifted."""

import pytest

from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.datatypes.classes import CAR
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.privacy.anonymizer import Anonymizer
from tests.support.synthetic_tracks import (
    CAMERA_NAME,
    CENTER_ZONE,
    CURB_LINE,
    FRAME_SIZE,
    INTERSECTION,
    PublishedMessages,
    anonymize_outputs,
    generate_track_batches,
    make_aggregator,
    make_car,
    make_config,
    make_predictions,
    make_rectangle,
)

MASKS = [make_rectangle(0, 0, 0.1, 0.1)]
PREDICTIONS = make_predictions((1, CAR, 500, 500))
ALL_MESSAGE_TYPES = {"counts", "tracks", "events", "activities", "live"}


def make_live_config(masks=MASKS):
    return make_config(
        privacy={"level": "live"}, lines=CURB_LINE, zones=CENTER_ZONE, intersection=INTERSECTION, masks=masks
    )


def make_car_batches(start_time, end_time):
    """Return the batches between the two times, of a car that drives through the intersection in the first 9 s."""
    car = make_car((start_time + 0.1, 550, 920), (start_time + 9, 550, 20))
    batches = generate_track_batches([car], end_time, batch_seconds=0.2)
    return [batch for batch in batches if start_time < batch.finalized_until < end_time]


def add_batches(aggregator, batches):
    return [output for batch in batches for output in aggregator.add_tracks(batch)]


@pytest.mark.parametrize(("masks", "expected_types"), [(MASKS, {"counts"}), ([], ALL_MESSAGE_TYPES)])
def test_camera_that_starts_shifted_publishes_only_counts_if_it_has_masks(masks, expected_types):
    config = make_live_config(masks)
    aggregator = make_aggregator(config, is_camera_shifted=True)
    outputs = add_batches(aggregator, make_car_batches(0, 20))
    outputs += aggregator.capture_live_positions(PREDICTIONS, 20)
    published = anonymize_outputs(config, outputs + aggregator.finish_stream(20))

    assert set(published.get_message_types()) == expected_types
    assert published.get_totals("line", "class") == {"car": 1}


def test_clock_step_during_a_shift_flushes_only_counts():
    config = make_live_config()
    aggregator = make_aggregator(config, is_camera_shifted=True)
    add_batches(aggregator, make_car_batches(0, 8))

    outputs = aggregator.update_clock(utc_offset=5, is_clock_synced=True)

    assert outputs[0].events
    assert anonymize_outputs(config, outputs).get_message_types() == ["counts"]


@pytest.mark.parametrize("final_batch_count", [1, 15, 100])
@pytest.mark.parametrize("return_time", [37, 39.5, 41, 50])
def test_output_recorded_during_a_shift_is_withheld_after_the_camera_returns(return_time, final_batch_count):
    config = make_live_config()
    aggregator = make_aggregator(config)
    outputs = aggregator.start_view(FRAME_SIZE, time=30, is_camera_shifted=True, final_tracks=[Tracks(29)])
    batches = make_car_batches(30, return_time)
    outputs += add_batches(aggregator, batches[:-final_batch_count])
    outputs += aggregator.start_view(
        FRAME_SIZE, time=return_time, is_camera_shifted=False, final_tracks=batches[-final_batch_count:]
    )
    outputs += add_batches(aggregator, [Tracks(time) for time in range(60, 400, 10)])
    published = anonymize_outputs(config, outputs + aggregator.finish_stream(400))

    assert any(output.activity_segments and not output.shift_history.is_shifted for output in outputs)
    assert published.get_message_types() == ["counts"]
    assert published.get_totals("line", "class") == {"car": 1}


def test_output_recorded_between_a_shift_and_its_detection_is_withheld():
    config = make_live_config()
    aggregator = make_aggregator(config)
    batches = make_car_batches(30, 42)
    aggregator.set_shift_suspicion(30)
    outputs = add_batches(aggregator, batches[:40])
    outputs += aggregator.start_view(FRAME_SIZE, time=30, is_camera_shifted=True, final_tracks=batches[40:])
    outputs += aggregator.start_view(FRAME_SIZE, time=60, is_camera_shifted=False, final_tracks=[Tracks(59)])
    published = anonymize_outputs(config, outputs + aggregator.finish_stream(100))

    assert published.get_message_types() == ["counts"]
    assert published.get_totals("line", "class") == {"car": 1}


def test_shifted_tracks_are_withheld_even_if_the_view_times_exclude_them():
    config = make_live_config()
    aggregator = make_aggregator(config)
    outputs = aggregator.start_view(FRAME_SIZE, time=100, is_camera_shifted=True)
    outputs += aggregator.start_view(FRAME_SIZE, time=0, is_camera_shifted=False, final_tracks=make_car_batches(30, 50))

    assert anonymize_outputs(config, outputs + aggregator.finish_stream(100)).get_message_types() == ["counts"]


def test_output_recorded_after_the_camera_returns_is_published():
    config = make_live_config()
    aggregator = make_aggregator(config, is_camera_shifted=True)
    outputs = aggregator.start_view(FRAME_SIZE, time=30, is_camera_shifted=False, final_tracks=make_car_batches(10, 30))
    outputs += aggregator.capture_live_positions(PREDICTIONS, 30)
    outputs += add_batches(aggregator, make_car_batches(30, 50))
    published = anonymize_outputs(config, outputs + aggregator.finish_stream(50))

    assert set(published.get_message_types()) == ALL_MESSAGE_TYPES
    assert published.get_totals("line", "class") == {"car": 2}
    assert [event["time"] for event in published.get_events("crossing")] == ["1970-01-01T00:00:34Z"]
    assert len(published.get_payloads("tracks")) == 1
    assert len(published.get_activities()) == 1


@pytest.mark.parametrize(("masks", "expected_types"), [(MASKS, set()), ([], {"tracks", "events", "live"})])
def test_output_is_held_during_a_suspected_shift_and_released_when_it_is_dismissed(masks, expected_types):
    config = make_live_config(masks)
    aggregator = make_aggregator(config)
    anonymizer = Anonymizer(config, CAMERA_NAME)
    aggregator.set_shift_suspicion(30)
    outputs = add_batches(aggregator, make_car_batches(30, 45)) + aggregator.capture_live_positions(PREDICTIONS, 45)
    early_messages = anonymizer.build_messages(outputs)
    aggregator.set_shift_suspicion(None)
    published = PublishedMessages(early_messages + anonymizer.build_messages(aggregator.add_tracks(Tracks(48))))

    assert {message.kind for message in early_messages} == expected_types
    assert len(published.get_payloads("tracks")) == 1
    assert len(published.get_events("crossing")) == 1


def test_held_output_is_discarded_if_the_stream_ends_during_the_suspicion():
    config = make_live_config()
    aggregator = make_aggregator(config)
    aggregator.set_shift_suspicion(30)
    outputs = add_batches(aggregator, make_car_batches(30, 45)) + aggregator.finish_stream(45)
    assert anonymize_outputs(config, outputs).get_message_types() == ["counts"]


def test_bins_that_overlap_the_estimated_time_of_a_shift_are_flagged():
    config = make_config(bin_seconds=5)
    aggregator = make_aggregator(config)
    outputs = aggregator.add_tracks(Tracks(8), TimeInterval(0, 30))
    aggregator.set_shift_suspicion(8)
    outputs += add_batches(aggregator, [Tracks(time) for time in range(9, 20)])
    outputs += aggregator.start_view(FRAME_SIZE, time=8, is_camera_shifted=True)
    bins = anonymize_outputs(config, outputs + aggregator.finish_stream(25)).get_payloads("counts")
    assert [counts["camera_turned"] for counts in bins] == [False, True, True, True, True]
