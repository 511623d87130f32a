import logging

from edge_tracker.daemon import logs


def make_record(camera_name):
    return logging.makeLogRecord({"msg": "camera %s: down", "args": (camera_name,)})


def test_rate_limit_applies_to_each_subject_separately():
    rate_limit = logs.RateLimitFilter()
    passed_count = sum(rate_limit.filter(make_record("north")) for _ in range(999))
    assert passed_count == logs.MAX_RECORDS_PER_WINDOW
    assert rate_limit.filter(make_record("south"))


def test_first_record_of_the_next_window_reports_the_suppressed_count(monkeypatch):
    rate_limit = logs.RateLimitFilter()
    for _ in range(logs.MAX_RECORDS_PER_WINDOW + 7):
        rate_limit.filter(make_record("north"))
    monkeypatch.setattr(logs, "WINDOW_SECONDS", 0)

    record = make_record("north")
    assert rate_limit.filter(record)
    assert record.getMessage() == "camera north: down (7 similar messages were suppressed)"
