"""Assigns the broker's persistent sessions to collectors, through leases in the `sessions` table.

A broker keeps queuing a share of the messages for a session whose collector has died, so another collector must take
that session over. The database is the only state that all collectors share. Each collector increments the heartbeat
(the `beat` column) of its leases, and takes over any lease whose heartbeat has stopped.

A new collector takes a free lease, or one from a collector that holds several, before it creates a session. There are
therefore never more sessions than there have been concurrent collectors.
"""

from __future__ import annotations

import secrets
from collections import Counter
from typing import NamedTuple

from edge_tracker.collector.database import Database
from edge_tracker.transport.connection import generate_client_id

LEASE_TIMEOUT_SECONDS = 6.0  # a premature takeover causes only duplicate messages, which the store ignores
OWNER_ID_BYTES = 8
NO_OWNER = ""


class _Lease(NamedTuple):
    client_id: str
    owner_id: str
    heartbeat: int


class _ObservedHeartbeat(NamedTuple):
    value: int
    first_seen_time: float  # on this collector's monotonic clock, so the collectors' clocks need not agree


class SessionLeases:
    """One collector's leases on the sessions of the broker `broker_name`."""

    def __init__(self, broker_name: str) -> None:
        self.has_multiple_sessions = False  # sessions are never deleted, so it stays true once it is
        self.created_client_ids: set[str] = set()  # sessions that the broker cannot have yet
        self._broker_name = broker_name
        self._owner_id = secrets.token_hex(OWNER_ID_BYTES)
        self._heartbeats: dict[str, _ObservedHeartbeat] = {}  # by client id
        self._wait_start_time: float | None = None  # set while this collector holds no lease

    def renew_leases(self, database: Database, now: float) -> set[str]:
        """Renew and acquire leases, and return the client ids with which this collector must connect.

        Call it at least once a second, with the monotonic time. The result may be empty for the first
        LEASE_TIMEOUT_SECONDS, during which a new collector waits to see whether an existing lease expires.
        """
        with database.open_transaction(exclusive=True):
            query = "SELECT id, owner, beat FROM sessions WHERE broker = :broker"
            leases = [_Lease(*row) for row in database.execute(query, broker=self._broker_name)]
            self._heartbeats = {lease.client_id: self._observe_heartbeat(lease, now) for lease in leases}

            client_ids = self._select_leases(leases, now)
            if client_ids:
                self._wait_start_time = None
            else:
                if self._wait_start_time is None:
                    self._wait_start_time = now
                if not leases or now > self._wait_start_time + LEASE_TIMEOUT_SECONDS:
                    client_ids = {self._create_session(database)}

            self.has_multiple_sessions = len(client_ids | self._heartbeats.keys()) > 1
            for client_id in client_ids:
                statement = "UPDATE sessions SET owner = :owner, beat = beat + 1 WHERE id = :id"
                database.execute(statement, owner=self._owner_id, id=client_id)
        return client_ids

    def release_leases(self, database: Database) -> None:
        """Free this collector's leases, so that another can take them without waiting for the timeout."""
        statement = "UPDATE sessions SET owner = :no_owner WHERE owner = :owner"
        database.execute(statement, no_owner=NO_OWNER, owner=self._owner_id)

    def _observe_heartbeat(self, lease: _Lease, now: float) -> _ObservedHeartbeat:
        previous = self._heartbeats.get(lease.client_id)
        if previous is not None and previous.value == lease.heartbeat:
            return previous
        return _ObservedHeartbeat(lease.heartbeat, now)

    def _select_leases(self, leases: list[_Lease], now: float) -> set[str]:
        """Return the client ids of all own, free and expired leases, or else of one whose owner holds several."""
        client_ids = {lease.client_id for lease in leases if self._is_available(lease, now)}
        if client_ids:
            return client_ids
        lease_counts = Counter(lease.owner_id for lease in leases)
        for lease in leases:
            if lease_counts[lease.owner_id] > 1:
                return {lease.client_id}
        return set()

    def _is_available(self, lease: _Lease, now: float) -> bool:
        is_expired = now > self._heartbeats[lease.client_id].first_seen_time + LEASE_TIMEOUT_SECONDS
        return is_expired or lease.owner_id in (self._owner_id, NO_OWNER)

    def _create_session(self, database: Database) -> str:
        client_id = generate_client_id()
        row = {"id": client_id, "broker": self._broker_name, "owner": self._owner_id, "beat": 0}
        database.insert_rows("sessions", [row])
        self.created_client_ids.add(client_id)
        return client_id
