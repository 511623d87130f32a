import contextlib

import pytest

from edge_tracker.collector.message_store import MessageStore
from edge_tracker.collector.session_leases import LEASE_TIMEOUT_SECONDS, SessionLeases

BROKER_NAME = "broker:1883"


@pytest.fixture
def database(database_url):
    with contextlib.closing(MessageStore(database_url, create=True)) as store:
        yield store.database


def test_released_lease_is_acquired_immediately(database):
    first_collector = SessionLeases(BROKER_NAME)
    client_ids = first_collector.renew_leases(database, now=0.0)
    first_collector.release_leases(database)

    second_collector = SessionLeases(BROKER_NAME)

    assert len(client_ids) == 1
    assert second_collector.renew_leases(database, now=0.0) == client_ids
    assert not second_collector.has_multiple_sessions


def test_lease_of_dead_collector_is_taken_over_after_timeout(database):
    client_ids = SessionLeases(BROKER_NAME).renew_leases(database, now=0.0)
    successor = SessionLeases(BROKER_NAME)

    assert successor.renew_leases(database, now=0.0) == set()
    assert successor.renew_leases(database, now=LEASE_TIMEOUT_SECONDS) == set()
    assert successor.renew_leases(database, now=LEASE_TIMEOUT_SECONDS + 1) == client_ids


def test_collector_restarts_do_not_accumulate_sessions(database):
    now = 0.0
    stable_collector = SessionLeases(BROKER_NAME)
    stable_collector.renew_leases(database, now)

    for _ in range(4):
        restarted_collector = SessionLeases(BROKER_NAME)
        for _ in range(2 * round(LEASE_TIMEOUT_SECONDS)):
            now += 1
            restarted_client_ids = restarted_collector.renew_leases(database, now)
            stable_client_ids = stable_collector.renew_leases(database, now)
        assert len(restarted_client_ids) == 1
        assert restarted_client_ids.isdisjoint(stable_client_ids)

        # The restarted collector dies, and the stable one takes over its session.
        now += LEASE_TIMEOUT_SECONDS + 1
        assert len(stable_collector.renew_leases(database, now)) == 2
