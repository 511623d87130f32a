import json

import pytest

from edge_tracker.protocol.parsing import parse_message
from edge_tracker.protocol.run_precedence import describe_bin, resolve_precedence
from tests.collector.support import make_run_messages
from tests.support.message_factory import START_TIME, make_counts_message


def resolve_messages(messages):
    """Return the Precedence and the total of the bins that it keeps."""
    bins = [parse_message(topic, json.dumps(payload).encode()) for topic, payload in messages]
    precedence = resolve_precedence(map(describe_bin, bins))
    kept_bins = [counts for counts in bins if counts.id not in precedence.replaced_ids]
    return precedence, sum(row.count for counts in kept_bins for row in counts.rows)


LIVE = {"recording": None}
OTHER = {"recording": "b"}


@pytest.mark.parametrize(
    ("first_run", "second_run", "expected_total", "expected_conflict_count"),
    [
        pytest.param((0, 1800, {}), (0, 1800, {}), 1800, 0, id="rerun"),
        pytest.param((100, 1800, {}), (100, 1800, {"bin_seconds": 2}), 1700, 0, id="shorter bins"),
        pytest.param((100, 1800, {"bin_seconds": 7}), (100, 1800, {"bin_seconds": 3600}), 1700, 0, id="longer bins"),
        pytest.param((0, 1000, {}), (0, 1800, {}), 1800, 0, id="first run interrupted"),
        pytest.param((0, 2700, {}), (0, 900, {}), 2700, 0, id="second run interrupted"),
        pytest.param((0, 600, {}), (60, 660, {}), 600, 0, id="corrected start time"),
        pytest.param((0, 300, {}), (400, 700, {}), 300, 0, id="corrected start time without overlap"),
        pytest.param((0, 7200, {}), (3600, 10800, {}), 7200, 0, id="corrected time zone"),
        pytest.param((0, 300, {}), (300, 600, OTHER), 600, 0, id="consecutive recordings"),
        pytest.param((0, 301, {}), (300, 600, OTHER), 601, 0, id="rounded start time"),
        pytest.param((0, 1800, {}), (0, 901, OTHER), 1801, 1, id="one second into the next bin"),
        pytest.param((0, 3, {}), (0, 2, OTHER), 2, 1, id="different short recordings"),
        pytest.param((0, 1800, {}), (0, 1800, OTHER), 1800, 1, id="different recordings"),
        pytest.param((0, 400, LIVE), (430, 900, LIVE), 870, 0, id="live restart"),
        pytest.param((0, 1800, LIVE), (900, 1800, {}), 1800, 1, id="recording over live"),
    ],
)
def test_totals_and_conflicts_of_two_runs(first_run, second_run, expected_total, expected_conflict_count):
    messages = [
        message
        for run_number, (start_seconds, end_seconds, options) in enumerate([first_run, second_run], start=1)
        for message in make_run_messages(run_number, start_seconds, end_seconds, **options)
    ]
    for ordered_messages in (messages, messages[::-1]):
        precedence, total = resolve_messages(ordered_messages)
        assert (total, len(precedence.conflicts)) == (expected_total, expected_conflict_count)


def test_unobserved_bin_does_not_replace_another_recording():
    [(topic, payload)] = make_run_messages(2, 0, 900, recording="b")
    unobserved_message = (topic, payload | {"observed_seconds": 0, "rows": []})
    precedence, total = resolve_messages([*make_run_messages(1, 0, 900), unobserved_message])
    assert (total, precedence.conflicts) == (900, [])


def test_recording_replaces_bins_without_run_and_reports_it():
    precedence, total = resolve_messages(
        [make_counts_message(0), make_counts_message(1), *make_run_messages(1, 0, 900)]
    )
    assert total == 901
    assert [conflict.replaced_run_id for conflict in precedence.conflicts] == [None]
    assert precedence.is_replaced(None, START_TIME.timestamp() + 10)
    assert not precedence.is_replaced(None, START_TIME.timestamp() + 910)
    assert not precedence.is_replaced(None, START_TIME.timestamp() - 10)


def test_individual_messages_follow_their_bin():
    precedence, _ = resolve_messages([*make_run_messages(1, 0, 1800), *make_run_messages(2, 0, 900)])
    start = START_TIME.timestamp()
    assert precedence.is_replaced(f"{1:032x}", start + 899)
    assert precedence.is_replaced(f"{1:032x}", start - 1800)  # rounded down by privacy.time_step
    assert not precedence.is_replaced(f"{1:032x}", start + 900)
    assert not precedence.is_replaced(f"{2:032x}", start)
