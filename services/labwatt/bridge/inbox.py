"""Stores the state of every accession, and when the scorer must next look at each."""

import sqlite3
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from labwatt.bridge import recent_events
from labwatt.bridge.cases import Accession, Arrival, purged
from labwatt.bridge.clock import Clock
from labwatt.bridge.database import Database
from labwatt.bridge.events import Event
from labwatt.bridge.intake import Intake
from labwatt.bridge.stored_accessions import StoredAccession, as_json, read_accession

_PURGED_AT_ONCE = 1000


class Inbox:
    """The inbound half of the queue. It is thread-safe, and sets `changed` when a message comes."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self.started = clock.now()
        self.changed = threading.Event()

    def add(self, message_digest: str, events: Sequence[Event], data: bytes) -> bool:
        """Stores a message and all of its events, or nothing, and returns False for a resend.

        A resend changes no case. It does make a refused case due again, because the configuration
        that refused it may have been corrected.
        """
        now = self._clock.now()
        # A clock that is set back must not make this run's own messages look older than it.
        self.started = min(self.started, now)
        arrival = Arrival(now, self.started)
        with self._database.transaction() as sql:
            first = sql.execute("INSERT OR IGNORE INTO received VALUES (?)", [message_digest])
            is_new = bool(first.rowcount)
            if keys := Intake(sql, arrival).add(events, is_new):
                kept = sql.execute("INSERT INTO messages VALUES (NULL, ?, ?)", [now, data])
                rows = [(kept.lastrowid, key) for key in keys]
                sql.executemany("INSERT INTO message_keys VALUES (?, ?)", rows)
        self.changed.set()
        return is_new

    def next(
        self, tasks: Collection[str], reachable: Collection[str], now: float
    ) -> StoredAccession | None:
        """Returns the accession that has been due for longest, or None if there is nothing to do.

        If none is due, it returns one that waits for the gateway, of a task that is `reachable`.
        """
        marks = ", ".join("?" * len(tasks))
        due = f"SELECT * FROM accessions WHERE due <= ? AND task IN ({marks}) ORDER BY due LIMIT 1"
        parked = (
            "SELECT * FROM accessions WHERE awaits_gateway AND task = ? ORDER BY changed LIMIT 1"
        )
        with self._database.transaction() as sql:
            row = sql.execute(due, [now, *tasks]).fetchone()
            for task in reachable:
                row = row or sql.execute(parked, [task]).fetchone()
        return read_accession(row) if row else None

    @contextmanager
    def storing_decision(
        self,
        stored: StoredAccession,
        cases: Accession,
        due: float | None,
        awaits_gateway: bool,
        waits_for: str,
    ) -> Iterator[tuple[sqlite3.Connection, bool]]:
        """Stores the decided cases, and yields the transaction so that their answers can join it.

        It also yields whether they were stored. They are not if a message or an operator has
        changed the accession since it was read.
        """
        with self._database.transaction() as sql:
            updated = sql.execute(
                "UPDATE accessions SET cases = ?, due = ?, awaits_gateway = ?, waits_for = ?"
                " WHERE key = ? AND revision = ?",
                [as_json(cases), due, awaits_gateway, waits_for, stored.key, stored.revision],
            )
            yield sql, bool(updated.rowcount)

    def last_results(self) -> dict[str, float]:
        """Returns, for each task, the Unix time at which any of its accessions last changed."""
        with self._database.transaction() as sql:
            return dict(sql.execute("SELECT task, max(changed) FROM accessions GROUP BY task"))

    def reconsider(self) -> None:
        """Makes every accession that waits due now, since a new configuration may end its wait."""
        with self._database.transaction() as sql:
            sql.execute(
                "UPDATE accessions SET due = min(due, ?), revision = revision + 1"
                " WHERE due IS NOT NULL",
                [self._clock.now()],
            )
        self.changed.set()

    def purge(self, before: float) -> None:
        """Drops the values and patient details of finished accessions older than `before`."""
        settled = (
            "SELECT * FROM accessions WHERE NOT purged AND changed < ?"
            " AND due IS NULL AND NOT awaits_gateway LIMIT ?"
        )
        with self._database.transaction() as sql:
            recent_events.purge(sql, before)
            old_messages = "SELECT number FROM messages WHERE received < ?"
            sql.execute(f"DELETE FROM message_keys WHERE number IN ({old_messages})", [before])
            sql.execute("DELETE FROM messages WHERE received < ?", [before])
        while True:
            with self._database.transaction() as sql:
                rows = sql.execute(settled, [before, _PURGED_AT_ONCE]).fetchall()
                sql.executemany(
                    "UPDATE accessions SET cases = ?, purged = 1 WHERE key = ?",
                    [(as_json(purged(read_accession(row).cases)), row["key"]) for row in rows],
                )
            if len(rows) < _PURGED_AT_ONCE:
                return
