import pickle
from typing import NamedTuple

import pytest
from pydantic import ValidationError

from edge_tracker.analytics.aggregator import TrackAggregator
from edge_tracker.analytics.camera_setup import compute_setup_digest
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.privacy.anonymizer import Anonymizer
from tests.support.synthetic_tracks import (
    CALIBRATION_10_PIXELS_PER_METER,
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
    make_rectangle,
    run_scenario,
)

NOON_UTC = 1_767_268_800  # 2026-01-01T12:00:00Z
SECONDS_PER_DAY = 86_400


class BinSummary(NamedTuple):
    start: str  # HH:MM:SS
    observed_seconds: float
    crossing_count: int


def make_crossing_car(crossing_time):
    return make_car((crossing_time - 2, 500, 300), (crossing_time + 2, 500, 700))


def summarize_bins(published):
    return [
        BinSummary(
            counts["start"][11:19],
            counts["observed_seconds"],
            sum(row["count"] for row in counts["rows"] if row["kind"] == "line"),
        )
        for counts in published.get_payloads("counts")
    ]


def get_bin_values(published, field_name):
    return [counts[field_name] for counts in published.get_payloads("counts")]


def test_bins_are_aligned_to_utc_and_published_when_empty():
    cars = [make_crossing_car(5), make_crossing_car(150)]
    published = run_scenario(*cars, duration_seconds=170, lines=CURB_LINE, bin_seconds=60, utc_offset=NOON_UTC + 40)

    expected = [("12:00:00", 20, 1), ("12:01:00", 60, 0), ("12:02:00", 60, 0), ("12:03:00", 30, 1)]
    assert summarize_bins(published) == expected
    assert get_bin_values(published, "partial") == [True, False, False, True]


def test_crossing_is_counted_in_the_bin_of_its_timestamp():
    cars = [make_crossing_car(time) for time in (59.95, 60.05, 61)]
    published = run_scenario(*cars, duration_seconds=120, lines=CURB_LINE, bin_seconds=60)
    assert summarize_bins(published) == [("00:00:00", 60, 1), ("00:01:00", 60, 2)]


def test_batch_longer_than_a_bin_is_split_across_bins():
    cars = [make_crossing_car(time) for time in (3.5, 4.5, 9.5)]
    published = run_scenario(*cars, duration_seconds=20, lines=CURB_LINE, bin_seconds=1, batch_seconds=7)

    crossing_counts = [summary.crossing_count for summary in summarize_bins(published)]
    assert crossing_counts == [1 if second in (3, 4, 9) else 0 for second in range(20)]


def test_camera_outage_is_reported_as_unobserved_time():
    config = make_config(lines=CURB_LINE, bin_seconds=60)
    aggregator = make_aggregator(config)
    outputs = []
    for time in range(1, 245):
        is_observed = time <= 70 or 200 < time <= 230
        outputs += aggregator.add_tracks(Tracks(time), TimeInterval(time - 1, time) if is_observed else None)

    assert get_bin_values(anonymize_outputs(config, outputs), "observed_seconds") == [60, 10, 0, 30]


@pytest.mark.parametrize(
    ("step_seconds", "next_bin_start"), [(21 * SECONDS_PER_DAY + 600, "12:10:00"), (-3600, "11:00:00")]
)
def test_clock_step_closes_the_bin_without_filling_the_gap(step_seconds, next_bin_start):
    config = make_config(lines=CURB_LINE, bin_seconds=60)
    aggregator = make_aggregator(config, utc_offset=NOON_UTC, is_clock_synced=False)
    outputs = aggregator.add_tracks(Tracks(0), TimeInterval(0, 120))
    for batch in generate_track_batches([make_crossing_car(time) for time in (10, 30, 45)], 120, batch_seconds=1):
        if batch.finalized_until > 30:
            outputs += aggregator.update_clock(NOON_UTC + step_seconds, is_clock_synced=True)
        else:
            outputs += aggregator.update_clock(NOON_UTC + 0.01, is_clock_synced=False)
        outputs += aggregator.add_tracks(batch)
    published = anonymize_outputs(config, outputs + aggregator.finish_stream(120))

    assert summarize_bins(published)[:2] == [("12:00:00", 29.8, 1), (next_bin_start, 30.2, 2)]
    assert get_bin_values(published, "partial") == [True, True, False]
    assert get_bin_values(published, "clock_stepped") == [True, True, False]
    assert get_bin_values(published, "clock_synced") == [False, True, True]


def test_source_clock_jump_skips_empty_bins():
    aggregator = make_aggregator(make_config(bin_seconds=60))
    outputs = aggregator.add_tracks(Tracks(3e8)) + aggregator.finish_stream(3e8 + 5)
    assert sum(len(output.closed_bins) for output in outputs) <= 3


def test_bins_are_flagged_while_the_camera_is_shifted():
    config = make_config(bin_seconds=60)
    aggregator = make_aggregator(config)
    outputs = []
    for time in range(240):
        if time in (90, 150):
            outputs += aggregator.start_view(FRAME_SIZE, time=time, is_camera_shifted=time == 90)
        outputs += aggregator.add_tracks(Tracks(time))
    published = anonymize_outputs(config, outputs + aggregator.finish_stream(240))

    assert get_bin_values(published, "camera_turned") == [False, True, True, False]


def test_checkpoint_and_next_run_are_distinct_parts_of_one_bin():
    config = make_config(lines=CURB_LINE)
    aggregator = make_aggregator(config, utc_offset=NOON_UTC)
    anonymizer = Anonymizer(config, CAMERA_NAME)
    unfinished_car = make_car(*make_crossing_car(20).waypoints, (99, 500, 800))
    for batch in generate_track_batches([make_crossing_car(5), unfinished_car], 30, batch_seconds=2.2):
        aggregator.add_tracks(batch, TimeInterval(0, batch.finalized_until))

    [checkpoint] = anonymizer.build_checkpoints(aggregator.snapshot_open_bins())
    assert anonymizer.build_checkpoints(aggregator.snapshot_open_bins()) == [checkpoint]

    next_run = run_scenario(make_crossing_car(5), duration_seconds=60, lines=CURB_LINE, utc_offset=NOON_UTC + 45)
    both_runs = PublishedMessages([checkpoint, *next_run.messages])
    assert summarize_bins(both_runs) == [("12:00:00", pytest.approx(29, abs=1), 2), ("12:00:00", 60, 1)]
    assert len(set(get_bin_values(both_runs, "id"))) == 2

    closed = PublishedMessages(anonymizer.build_messages(aggregator.finish_stream(30)))
    assert get_bin_values(closed, "id") == [checkpoint.id]
    assert summarize_bins(closed)[0].crossing_count == 2


def test_bin_snapshot_is_not_changed_by_later_tracks():
    config = make_config(lines=CURB_LINE, zones=CENTER_ZONE, calibration=CALIBRATION_10_PIXELS_PER_METER)
    aggregator = make_aggregator(config)
    anonymizer = Anonymizer(config, CAMERA_NAME)
    batches = list(generate_track_batches([make_crossing_car(5), make_crossing_car(25)], 40, batch_seconds=20))
    aggregator.add_tracks(batches[0])
    snapshot = aggregator.snapshot_open_bins()
    expected = anonymizer.build_checkpoints(snapshot)

    aggregator.add_tracks(batches[1])

    assert anonymizer.build_checkpoints(snapshot) == expected
    assert anonymizer.build_checkpoints(aggregator.snapshot_open_bins()) != expected


def test_new_view_can_reuse_track_ids_with_another_frame_size():
    config = make_config(lines=CURB_LINE)
    aggregator = make_aggregator(config)
    final_tracks = list(generate_track_batches([make_car((0, 500, 300), (9, 500, 450))], 5))
    outputs = aggregator.start_view((1000, 500), time=5.5, is_camera_shifted=False, final_tracks=final_tracks)
    for batch in generate_track_batches([make_car((6, 500, 100), (9, 500, 400))], 10):
        outputs += aggregator.add_tracks(batch)
    published = anonymize_outputs(config, outputs + aggregator.finish_stream(10))

    assert published.get_totals("line", "direction") == {"forward": 1}
    assert published.get_totals("track", "class") == {"car": 2}


def test_bins_close_before_the_first_frame_but_tracks_require_a_frame_size():
    config = make_config(bin_seconds=60, intersection=INTERSECTION)
    aggregator = TrackAggregator(config, CAMERA_NAME)

    [counts] = anonymize_outputs(config, aggregator.add_tracks(Tracks(70))).get_payloads("counts")
    assert counts["layout"]["aspect"] is None
    assert len(counts["layout"]["arms"]) == 4
    with pytest.raises(ValueError, match="frame_size"):
        aggregator.add_tracks(next(generate_track_batches([make_crossing_car(2)], 5)))


def test_aggregator_rejects_input_after_finish_stream():
    aggregator = make_aggregator(make_config())
    aggregator.finish_stream(10)
    with pytest.raises(ValueError, match="finish_stream"):
        aggregator.add_tracks(Tracks(20))


def test_setup_digest_depends_on_geometry_and_model_but_not_on_source():
    def get_digest(model_digest=None, **camera):
        return compute_setup_digest(make_config(**camera).cameras[CAMERA_NAME], model_digest)

    assert get_digest(lines=CURB_LINE) == get_digest(lines=CURB_LINE, source="rtsp://admin:secret@192.0.2.1/")
    digests = {
        get_digest(),
        get_digest(lines=CURB_LINE),
        get_digest(masks=[make_rectangle(0, 0, 0.1, 0.1)]),
        get_digest(model_digest="ab" * 8),
    }
    assert len(digests) == 4


def test_bin_seconds_must_divide_a_day():
    with pytest.raises(ValidationError, match="bin_seconds"):
        make_config(bin_seconds=700)


@pytest.mark.parametrize("jitter_pixels", [2, 12])
def test_analyzer_state_is_bounded_with_a_parked_car_and_passing_traffic(jitter_pixels):
    config = make_config(
        lines=CURB_LINE,
        zones={"all": make_rectangle(0, 0, 1, 1)},
        intersection=INTERSECTION,
        calibration=CALIBRATION_10_PIXELS_PER_METER,
        bin_seconds=60,
    )
    aggregator = make_aggregator(config)
    parked_car = make_car((0, 450, 900), (4, 450, 500), (1e6, 450, 500), jitter_pixels=jitter_pixels)
    passing_cars = [make_car((time, 550, 700), (time + 4, 550, 300)) for time in range(0, 3000, 20)]
    state_sizes = []
    for batch in generate_track_batches([parked_car, *passing_cars], 3000, batch_seconds=10):
        aggregator.add_tracks(batch)
        state_sizes.append(len(pickle.dumps(aggregator._analyzer)))

    assert max(state_sizes[200:]) < 1.1 * max(state_sizes[:100])
