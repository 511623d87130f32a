import itertools

import pytest

from edge_tracker.privacy.anonymizer import Anonymizer
from tests.support.synthetic_tracks import (
    CAMERA_NAME,
    CENTER_ZONE,
    CURB_LINE,
    INTERSECTION,
    PublishedMessages,
    generate_track_batches,
    make_aggregator,
    make_car,
    make_config,
    make_rectangle,
)

CAR_COUNT = 20
CARS = [make_car((1.7 * index, 550, 900), (1.7 * index + 12, 550, 100)) for index in range(CAR_COUNT)]
DURATION_SECONDS = 50
BASE_GEOMETRY = {"lines": CURB_LINE, "zones": CENTER_ZONE, "intersection": INTERSECTION}


def run_with_reloads(configs):
    """Apply the next of `configs` after each batch."""
    configs = iter(configs)
    config = next(configs)
    aggregator = make_aggregator(config)
    anonymizer = Anonymizer(config, CAMERA_NAME)
    messages = []
    for batch in generate_track_batches(CARS, DURATION_SECONDS, batch_seconds=0.4):
        messages += anonymizer.build_messages(aggregator.add_tracks(batch))
        config = next(configs, config)
        anonymizer.reconfigure(config)
        messages += anonymizer.build_messages(aggregator.reconfigure(config, None, batch.finalized_until))
    return PublishedMessages(messages + anonymizer.build_messages(aggregator.finish_stream(DURATION_SECONDS)))


@pytest.mark.parametrize(
    "changes",
    [
        {"lines": {"added": [[0, 0.3], [1, 0.3]], **CURB_LINE}},
        {"zones": {"added": make_rectangle(0.5, 0.7, 0.6, 1), **CENTER_ZONE}},
        {"masks": [make_rectangle(0, 0, 0.1, 0.1)]},
        {"bin_seconds": 10},
    ],
)
def test_reloads_lose_nothing_on_unchanged_shapes(changes):
    published = run_with_reloads(
        itertools.cycle([make_config(**BASE_GEOMETRY), make_config(**BASE_GEOMETRY | changes)])
    )

    assert len(published.get_payloads("counts")) > 100
    assert published.get_totals("line", "name")["curb"] == CAR_COUNT
    assert published.get_totals("zone", "name")["bay"] == CAR_COUNT
    assert published.get_totals("movement", "turn") == {"through": CAR_COUNT}
    assert sum(event["name"] == "curb" for event in published.get_events("crossing")) == CAR_COUNT


def test_new_label_does_not_close_the_bin():
    labeled_config = make_config(**BASE_GEOMETRY, site={"title": "High St / Mill Rd"})
    [counts] = run_with_reloads([make_config(**BASE_GEOMETRY), labeled_config]).get_payloads("counts")
    assert counts["layout"]["site"]["title"] == "High St / Mill Rd"


def test_lowered_privacy_level_applies_to_held_output():
    held_config = make_config(**BASE_GEOMETRY, privacy={"time_step": 900})
    published = run_with_reloads([held_config] * 100 + [make_config(**BASE_GEOMETRY, privacy={"level": "counts"})])
    assert published.get_message_types() == ["counts"]
