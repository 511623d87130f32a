import json
from datetime import datetime, timezone

import jsonschema
import numpy as np
import pytest

from edge_tracker.datatypes.classes import CAR, CLASS_NAMES, PEDESTRIAN
from edge_tracker.geometry.polygons import is_inside_any_polygon
from edge_tracker.privacy.anonymizer import build_health_message
from edge_tracker.protocol import schema
from tests.support.synthetic_tracks import (
    CALIBRATION_10_PIXELS_PER_METER,
    CENTER_ZONE,
    CURB_LINE,
    FRAME_SIZE,
    INTERSECTION,
    PublishedMessages,
    anonymize_outputs,
    make_aggregator,
    make_car,
    make_config,
    make_pedestrian,
    make_predictions,
    make_rectangle,
    run_scenario,
)

GEOGRAPHIC_CALIBRATION = {
    "points": [{"image": [x, y], "latlon": [52 - y / 1000, 13 + x / 700]} for x, y in make_rectangle(0, 0, 1, 1)]
}
UNSHARED_PATHS = {"min_path_users": 0}
FULL_GEOMETRY = {
    "lines": CURB_LINE,
    "zones": CENTER_ZONE,
    "intersection": INTERSECTION,
    "calibration": GEOGRAPHIC_CALIBRATION,
}


def make_eastbound_car(start_time=0.4):
    return make_car((start_time, 103, 507), (start_time + 8, 903, 507))


def make_northbound_car(start_time=2):
    return make_car((start_time, 550, 900), (start_time + 8, 550, 100))


def publish_live_positions(*snapshots, level="live", **camera):
    """Each of `snapshots` is a list of (key, class id, x, y)."""
    config = make_config(privacy={"level": level}, **camera)
    aggregator = make_aggregator(config)
    outputs = []
    for time, objects in enumerate(snapshots):
        outputs += aggregator.capture_live_positions(make_predictions(*objects), time)
    return anonymize_outputs(config, outputs)


def make_health_message(runtime_version="1.32.0"):
    return build_health_message(
        "test",
        time=1.5,
        uptime_seconds=1,
        version="0.1.0",
        runtime_version=runtime_version,
        model=None,
        provider="cpu",
        clock_synced=True,
        clock_steps=0,
        cpu_percent=1,
        memory_mb=1,
        outbox=dict.fromkeys(schema.OutboxHealth.model_fields, 0) | {"disk_ok": True},
        cameras=[],
    )


def test_path_is_quantized_and_trimmed_at_both_ends():
    [track] = run_scenario(make_eastbound_car(), privacy=UNSHARED_PATHS).get_payloads("tracks")
    path = np.array(track["path"])

    assert np.allclose(path / 0.02, (path / 0.02).round())
    assert 0.153 <= path[0, 0] < 0.19
    assert 0.81 < path[-1, 0] <= 0.853
    assert track["start"] == "1970-01-01T00:00:01Z"
    assert track["end"] == "1970-01-01T00:00:07Z"


def test_path_is_trimmed_where_it_passes_its_start_again():
    pedestrian = make_pedestrian((0, 500, 500), (9, 700, 500), (27, 300, 500), (36, 300, 200))
    [track] = run_scenario(pedestrian, privacy=UNSHARED_PATHS).get_payloads("tracks")
    assert np.linalg.norm(np.array(track["path"]) - 0.5, axis=1).min() >= 0.05


def test_track_with_a_fully_trimmed_path_is_still_counted():
    published = run_scenario(make_pedestrian((0, 500, 470), (4, 500, 530)), lines=CURB_LINE, privacy=UNSHARED_PATHS)

    assert published.get_payloads("tracks")[0]["path"] == []
    assert published.get_totals("line", "class") == {"pedestrian": 1}
    assert published.get_totals("track", "class") == {"pedestrian": 1}


@pytest.mark.parametrize("seed", range(5))
def test_path_has_no_point_in_a_mask_or_on_its_boundary(seed):
    rng = np.random.default_rng(seed)
    masks = [make_rectangle(0.4, 0.4, 0.6, 0.6), rng.random((3, 2)).tolist()]
    pedestrians = [
        make_pedestrian(*np.column_stack([np.arange(6) * 4, rng.uniform(0, 1000, (6, 2))])) for _ in range(8)
    ]
    tracks = run_scenario(*pedestrians, masks=masks, privacy=UNSHARED_PATHS).get_payloads("tracks")
    points = np.concatenate([track["path"] for track in tracks])

    assert len(points) > 100
    assert not is_inside_any_polygon(points, masks).any()
    assert not ((points >= 0.4) & (points <= 0.6)).all(axis=1).any()


def test_all_timestamps_are_rounded_down_to_time_step():
    cars = [make_eastbound_car(70.4), make_northbound_car(72)]
    published = run_scenario(*cars, privacy={"time_step": 60}, **FULL_GEOMETRY)
    expected = {"1970-01-01T00:01:00Z"}

    assert {track[name] for track in published.get_payloads("tracks") for name in ("start", "end")} == expected
    assert {event["time"] for payload in published.get_payloads("events") for event in payload["events"]} == expected
    assert {activity.start for activity in published.get_activities("segments")} == {60}
    assert {activity.start for activity in published.get_activities("clips")} == {60}


def test_message_ids_are_unique_across_two_runs_of_one_scenario():
    runs = [run_scenario(make_eastbound_car(), make_northbound_car(), **FULL_GEOMETRY) for _ in range(2)]
    message_ids = [message.id for published in runs for message in published.messages]

    assert len(message_ids) > 8
    assert len(set(message_ids)) == len(message_ids)


def test_level_counts_publishes_nothing_about_an_individual():
    published = run_scenario(make_northbound_car(), privacy={"level": "counts"}, **FULL_GEOMETRY)

    assert published.get_message_types() == ["counts"]
    assert published.get_totals("line", "class") == {"car": 1}
    assert published.get_payloads("counts")[0]["speeds"] == []
    [zone_row] = published.get_rows("zone")
    assert zone_row["dwell_seconds"] is None
    assert zone_row["occupied_seconds"] is None


def test_level_counts_payload_is_independent_of_arrival_times_and_order():
    def get_counts_without_id(car_times, pedestrian_time):
        tracks = [make_northbound_car(time) for time in car_times]
        tracks.append(make_pedestrian((pedestrian_time, 350, 650), (pedestrian_time + 20, 350, 350)))
        published = run_scenario(*tracks, duration_seconds=100, privacy={"level": "counts"}, **FULL_GEOMETRY)
        return published.get_payloads("counts")[0] | {"id": None}

    counts = get_counts_without_id(car_times=(0, 10, 24), pedestrian_time=60)
    assert counts == get_counts_without_id(car_times=(30, 70, 88), pedestrian_time=0)
    assert counts["speeds"][0]["n"] == 3


def test_min_count_suppresses_smaller_counts():
    published = run_scenario(
        *(make_car((time, 500, 300), (time + 4, 500, 700)) for time in range(5)),
        make_pedestrian((0, 300, 400), (9, 300, 600)),
        lines=CURB_LINE,
        calibration=CALIBRATION_10_PIXELS_PER_METER,
        privacy={"level": "counts", "min_count": 5},
    )

    [counts] = published.get_payloads("counts")
    assert counts["suppressed_below"] == 5
    assert "pedestrian" not in json.dumps(counts)
    assert published.get_totals("line", "class") == {"car": 5}


@pytest.mark.parametrize("level", ["counts", "tracks"])
def test_live_positions_are_withheld_below_level_live(level):
    assert publish_live_positions([(1, CAR, 500, 500)], level=level).messages == []


def test_live_positions_are_quantized_and_exclude_masks_and_unmoved_pedestrians():
    stationary_objects = [(1, PEDESTRIAN, 700, 700), (2, CAR, 100, 100), (3, CAR, 503, 507)]
    first_payload, second_payload = publish_live_positions(
        [*stationary_objects, (4, PEDESTRIAN, 300, 300)],
        [*stationary_objects, (4, PEDESTRIAN, 340, 300)],
        masks=[make_rectangle(0, 0, 0.2, 0.2)],
    ).get_payloads("live")

    positions = [(position["class"], position["point"]) for position in second_payload["positions"]]
    assert positions == [("car", [0.5, 0.5]), ("pedestrian", [0.34, 0.3])]
    assert first_payload["positions"] == second_payload["positions"][:1]


def test_live_pseudonym_changes_when_a_new_view_reuses_a_key():
    config = make_config(privacy={"level": "live"})
    aggregator = make_aggregator(config)
    predictions = make_predictions((1, CAR, 500, 500))
    outputs = aggregator.capture_live_positions(predictions, 0)
    outputs += aggregator.start_view(FRAME_SIZE, time=1, is_camera_shifted=False)
    outputs += aggregator.capture_live_positions(predictions, 1)

    first_payload, second_payload = anonymize_outputs(config, outputs).get_payloads("live")
    assert first_payload["positions"][0]["track"] != second_payload["positions"][0]["track"]


def test_health_message_drops_version_suffix():
    assert make_health_message(runtime_version="1.32.0+built.in/home/someone").runtime_version == "1.32.0"


def test_geographic_calibration_adds_longitude_and_latitude():
    published = run_scenario(make_eastbound_car(), make_northbound_car(), privacy=UNSHARED_PATHS, **FULL_GEOMETRY)

    assert published.get_events("conflict")[0]["lonlat"] == pytest.approx([13 + 0.55 / 700, 52 - 0.5 / 1000], abs=1e-5)
    track = published.get_payloads("tracks")[0]
    assert len(track["path_lonlat"]) == len(track["path"])


def publish_conflict(*earlier_tracks, start_time):
    """Return the conflict event of a car that passes just behind a pedestrian, at the pixel (550, 507)."""
    pedestrian = make_pedestrian((start_time, 450, 507), (start_time + 10, 650, 507))
    tracks = [*earlier_tracks, pedestrian, make_northbound_car(start_time + 2.5)]
    [conflict] = run_scenario(*tracks, calibration=GEOGRAPHIC_CALIBRATION).get_events("conflict")
    return conflict


@pytest.mark.parametrize(
    ("pedestrian_count", "car_count", "expected_position"),
    [(0, 0, None), (4, 5, None), (5, 4, None), (5, 5, [0.55, 0.5])],
)
def test_conflict_has_a_position_only_where_both_paths_are_shared(pedestrian_count, car_count, expected_position):
    pedestrians = [
        make_pedestrian((5 * index, 450, 507), (5 * index + 10, 650, 507)) for index in range(pedestrian_count)
    ]
    cars = [make_northbound_car(40 + 5 * index) for index in range(car_count)]

    conflict = publish_conflict(*pedestrians, *cars, start_time=80)

    assert conflict["place"] == expected_position
    assert (conflict["lonlat"] is None) == (expected_position is None)


def test_every_message_type_matches_the_json_schema_and_round_trips():
    messages = run_scenario(make_eastbound_car(), make_northbound_car(), **FULL_GEOMETRY).messages
    messages += publish_live_positions([(1, CAR, 500, 500)]).messages
    messages.append(make_health_message())
    assert set(PublishedMessages(messages).get_message_types()) == schema.MESSAGE_MODELS.keys()

    validator = jsonschema.Draft202012Validator(schema.build_json_schema())
    for message in messages:
        validator.validate(json.loads(message.to_json()))
        assert schema.MESSAGE_MODELS[message.kind].model_validate_json(message.to_json()) == message


def test_counts_payload_of_the_largest_configuration_is_within_the_size_limit():
    four_byte_letter = "\U00020000"
    names = [four_byte_letter * 60 + f"{index:04}" for index in range(200)]
    count = 10**9
    rows = []
    for class_name in CLASS_NAMES:
        for name in names:
            rows.append(schema.LineRow(name=name, direction="forward", class_=class_name, count=count))
            rows.append(schema.LineRow(name=name, direction="backward", class_=class_name, count=count))
            rows.append(
                schema.ZoneRow(
                    name=name, class_=class_name, count=count, dwell_seconds=1e11, occupied_seconds=1e11, peak=9999
                )
            )
        rows += [
            schema.MovementRow(from_=origin, to=destination, turn="incomplete", class_=class_name, count=count)
            for origin in names[:12]
            for destination in names[:12]
        ]
    longest_point = (1 / 3, 1 / 3)
    lines = [schema.Line(name=name, ends=(longest_point, longest_point)) for name in names]
    counts = schema.Counts(
        id="0" * 32,
        sensor=names[0],
        camera=names[0],
        start=datetime(2026, 1, 1, tzinfo=timezone.utc),
        seconds=1,
        observed_seconds=1,
        setup="0" * 16,
        rows=rows,
        layout=schema.Layout(lines=lines, zones=names),
    )
    assert len(counts.to_json().encode()) < schema.MAX_PAYLOAD_BYTES
