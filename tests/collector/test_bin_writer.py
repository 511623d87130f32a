import itertools
import random

from edge_tracker.report.period import ReportPeriod
from edge_tracker.report.reader import MessageReader
from tests.collector.support import make_run_messages, store_messages
from tests.support.message_factory import START_TIME, make_counts_message

TOTALS_QUERY = "SELECT c.name, sum(c.count) FROM counts c GROUP BY 1 ORDER BY 1"


def run_query(store, sql):
    return [tuple(row) for row in store.database.execute(sql)]


def test_sums_are_those_of_the_last_run_in_any_arrival_order(store):
    rng = random.Random(0)
    for trial_index in range(4):
        sensor = f"pole{trial_index}"
        runs = [
            make_run_messages(1, 100, 3000, line_name="first"),
            make_run_messages(2, 100, 3000, bin_seconds=3600, line_name="second"),
            make_run_messages(3, 100, 3000, bin_seconds=300, line_name="third"),
            make_run_messages(4, 3000, 3300, recording="b", line_name="next file"),
        ]
        messages = [
            (topic.replace("pole", sensor), payload | {"sensor": sensor}) for run in runs for topic, payload in run
        ]
        messages += rng.sample(messages, 8)  # redeliveries
        rng.shuffle(messages)
        batch_size = 1 + 3 * trial_index
        for start_index in range(0, len(messages), batch_size):
            store_messages(store, messages[start_index : start_index + batch_size])

    assert run_query(store, TOTALS_QUERY) == [("next file", 4 * 300), ("third", 4 * 2900)]
    assert run_query(store, "SELECT sum(observed_seconds) FROM bins") == [(4 * 3200,)]
    assert run_query(store, "SELECT count(*) FROM replaced_bins") == [(4 * 5,)]
    assert run_query(store, "SELECT sum(count) FROM hourly_volumes") == [(4 * 3200,)]
    assert run_query(store, "SELECT * FROM run_conflicts") == []


def test_corrected_start_time_replaces_whole_run_in_any_arrival_order(store):
    permutations = list(itertools.permutations([(1, 0, "first"), (2, 7200, "second"), (3, 3600, "third")]))
    for index, ordered_runs in enumerate(permutations):
        sensor = f"pole{index}"
        runs = [make_run_messages(number, start, start + 1800, line_name=name) for number, start, name in ordered_runs]
        for topic, payload in itertools.chain(*zip(*runs, strict=True)):
            store_messages(store, [(topic.replace("pole", sensor), payload | {"sensor": sensor})])

    assert run_query(store, TOTALS_QUERY) == [("third", len(permutations) * 1800)]
    assert run_query(store, "SELECT sum(count) FROM hourly_volumes") == [(len(permutations) * 1800,)]
    assert run_query(store, "SELECT count(*) FROM replaced_bins") == [(len(permutations) * 4,)]
    assert run_query(store, "SELECT * FROM run_conflicts") == []


def test_report_omits_run_whose_corrected_time_is_outside_the_period(store):
    corrected_start_seconds = 30 * 86400
    store_messages(store, make_run_messages(1, 0, 1800))
    store_messages(store, make_run_messages(2, corrected_start_seconds, corrected_start_seconds + 1800))

    reader = MessageReader(ReportPeriod(None, START_TIME.timestamp(), START_TIME.timestamp() + 3600))
    reader.read_store(store)
    [camera_data] = reader.finalize_cameras("store")
    assert (camera_data.bins, camera_data.replaced_bin_count) == ([], 2)


def test_different_recordings_of_one_time_are_reported_once(store, caplog):
    for message in [*make_run_messages(2, 0, 1800, recording="b", line_name="later"), *make_run_messages(1, 0, 1800)]:
        store_messages(store, [message])

    assert run_query(store, TOTALS_QUERY) == [("later", 1800)]
    assert run_query(store, "SELECT kept_run, replaced_run FROM run_conflicts") == [(f"{2:032x}", f"{1:032x}")]
    assert caplog.text.count("two different recordings") == 1


def test_bins_keep_quality_flags(store):
    flags = {"partial": True, "clock_synced": False, "camera_turned": True}
    store_messages(store, [make_counts_message(input={"damaged_frames": 3, "frozen_seconds": 4.5}, **flags)])

    columns = "partial, clock_synced, clock_stepped, camera_turned, damaged_frames, frozen_seconds"
    assert run_query(store, f"SELECT {columns} FROM bins") == [(True, False, False, True, 3, 4.5)]
    assert run_query(store, "SELECT * FROM hourly_volumes") == []
