"""Stores the state of every accession, and when the scorer must next look at each."""

import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import TypeAdapter

from labwatt.bridge import recent_events
from labwatt.bridge.accession import apply_report
from labwatt.bridge.adt import PatientUpdate
from labwatt.bridge.cancellations import Cancellation, cancel, matching_orders, opens_a_case
from labwatt.bridge.cases import Accession, AnswerKind, Arrival, purged
from labwatt.bridge.clock import Clock
from labwatt.bridge.database import Database
from labwatt.bridge.digests import accession_key
from labwatt.bridge.events import Event, TaskReport
from labwatt.bridge.identifiers import number_keys, same_patient
from labwatt.bridge.oru import Report
from labwatt.bridge.patient_updates import apply_update, check_unambiguous, is_earlier_merge_of

_CASES: TypeAdapter[Accession] = TypeAdapter(Accession)
_PURGED_AT_ONCE = 1000


@dataclass(frozen=True)
class StoredAccession:
    """An accession as it was read from the queue. Each change to it raises its revision."""

    key: str
    task: str
    cases: Accession
    revision: int


class Inbox:
    """The inbound half of the queue. It is thread-safe, and sets `changed` when a message comes."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._started = clock.now()
        self.changed = threading.Event()

    def add(self, message_digest: str, events: Sequence[Event]) -> bool:
        """Stores all of a message's events or none of them, and returns False for a resend.

        A resend changes no case. It does make a refused case due again, because the configuration
        that refused it may have been corrected.
        """
        now = self._clock.now()
        # A clock that is set back must not make this run's own messages look older than it.
        self._started = min(self._started, now)
        arrival = Arrival(now, self._started)
        with self._database.transaction() as sql:
            first = sql.execute("INSERT OR IGNORE INTO received VALUES (?)", [message_digest])
            is_new = bool(first.rowcount)
            for event in events:
                match event:
                    case TaskReport():
                        _add_report(sql, event, arrival, is_new)
                    case Cancellation() if is_new:
                        _add_cancellation(sql, event, arrival)
                    case PatientUpdate() if is_new:
                        _add_update(sql, event, now)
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
        self, stored: StoredAccession, cases: Accession, due: float | None, awaits_gateway: bool
    ) -> Iterator[sqlite3.Connection | None]:
        """Stores the decided cases, and yields the transaction so that their answers can join it.

        It yields None, and stores nothing, if a message has changed the accession since it was
        read.
        """
        with self._database.transaction() as sql:
            updated = sql.execute(
                "UPDATE accessions SET cases = ?, due = ?, awaits_gateway = ?"
                " WHERE key = ? AND revision = ?",
                [as_json(cases), due, awaits_gateway, stored.key, stored.revision],
            )
            yield sql if updated.rowcount else None

    def waiting(self) -> dict[str, tuple[int, float | None]]:
        """Returns, for each reason, how many accessions wait and when the oldest last changed."""
        count = "SELECT count(*), min(changed) FROM accessions WHERE "
        conditions = {
            "awaiting_gateway": "awaits_gateway",
            "incomplete": "due IS NOT NULL AND NOT awaits_gateway",
        }
        waiting = {}
        with self._database.transaction() as sql:
            for reason, condition in conditions.items():
                waiting[reason] = tuple(sql.execute(count + condition).fetchone())
        return waiting

    def purge(self, before: float) -> None:
        """Drops the values and patient details of finished accessions older than `before`."""
        settled = (
            "SELECT * FROM accessions WHERE NOT purged AND changed < ?"
            " AND due IS NULL AND NOT awaits_gateway LIMIT ?"
        )
        with self._database.transaction() as sql:
            recent_events.purge(sql, before)
        while True:
            with self._database.transaction() as sql:
                rows = sql.execute(settled, [before, _PURGED_AT_ONCE]).fetchall()
                sql.executemany(
                    "UPDATE accessions SET cases = ?, purged = 1 WHERE key = ?",
                    [(as_json(purged(read_accession(row).cases)), row["key"]) for row in rows],
                )
            if len(rows) < _PURGED_AT_ONCE:
                return


def read_accession(row: sqlite3.Row) -> StoredAccession:
    """Returns the accession in a row of the table `accessions`."""
    return StoredAccession(
        row["key"], row["task"], _CASES.validate_json(row["cases"]), row["revision"]
    )


def as_json(cases: Accession) -> str:
    """Returns the cases as the table `accessions` holds them."""
    return _CASES.dump_json(cases, exclude_defaults=True).decode()


def index_accession(sql: sqlite3.Connection, key: str, cases: Accession) -> None:
    """Indexes an accession under its patient, placer and filler numbers."""
    digests = set()
    for case in cases:
        digests |= {case.filler_key, *number_keys(case.identifiers)}
        for panel in case.panels.values():
            digests.update(panel.placer_keys)
    rows = [(digest, key) for digest in digests if digest]
    sql.executemany("INSERT OR IGNORE INTO mentions VALUES (?, ?)", rows)


def _add_report(sql: sqlite3.Connection, event: TaskReport, arrival: Arrival, is_new: bool) -> None:
    """Applies a report, and then any updates and cancellations that arrived ahead of it."""
    report, task = event.report, event.task
    old = _accession_of(sql, report, task)
    cases = apply_report(old.cases, event.order, report, arrival) if is_new else old.cases
    if cases != old.cases:
        for update in _updates_for(sql, report, cases):
            if task in update.tasks:
                cases = apply_update(cases, update, arrival.now)
        _store(sql, old, _with_later_cancellations(sql, cases, report, task, arrival), arrival.now)
    elif any(case.told and case.told.kind is not AnswerKind.PREDICTION for case in cases):
        sql.execute("UPDATE accessions SET due = ? WHERE key = ?", [arrival.now, old.key])


def _add_cancellation(
    sql: sqlite3.Connection, cancellation: Cancellation, arrival: Arrival
) -> None:
    """Applies a cancellation, and keeps it for results that may still be on their way."""
    report, task, order = cancellation.report, cancellation.task, cancellation.order
    own = _accession_of(sql, report, task)
    found = {own.key: own}
    for each in _accessions_indexed_under(sql, cancellation.number_keys, [task]):
        found[each.key] = each
    changes = []
    for old in found.values():
        if matching_orders(old.cases, cancellation):
            changes.append((old, cancel(old.cases, cancellation, arrival)))
    if not changes and order and opens_a_case(own.cases, cancellation):
        changes.append((own, apply_report(own.cases, order, report, arrival)))
    for old, cases in changes:
        _store(sql, old, _with_later_cancellations(sql, cases, report, task, arrival), arrival.now)
    recent_events.keep_cancellation(sql, cancellation, arrival.now)


def _with_later_cancellations(
    sql: sqlite3.Connection, cases: Accession, report: Report, task: str, arrival: Arrival
) -> Accession:
    """Returns the cases after the cancellations that were sent after the report but came first."""
    order_keys = {report.placer_key, report.filler_key}
    for later in recent_events.cancellations_about(sql, order_keys, task):
        if report.stamp.before(later.report.stamp):
            cases = cancel(cases, later, arrival, only_older=True)
    return cases


def _add_update(sql: sqlite3.Connection, update: PatientUpdate, now: float) -> None:
    found = _accessions_indexed_under(
        sql, number_keys(update.identifiers + update.merged), update.tasks
    )
    check_unambiguous(update, [case for each in found for case in each.cases])
    recent_events.keep_update(sql, update, now)
    for old in found:
        _store(sql, old, apply_update(old.cases, update, now), now)


def _updates_for(sql: sqlite3.Connection, report: Report, cases: Accession) -> list[PatientUpdate]:
    """Returns the updates that arrived before the report and apply to its patient, oldest first."""
    updates: list[PatientUpdate] = []
    # The list grows with each patient that this one was merged into, and the time of that merge.
    patients = [(report.identifiers, report.stamp)]
    for patient, since in patients:
        for update in recent_events.updates_about(sql, patient):
            if update in updates or not same_patient(patient, update.identifiers + update.merged):
                continue
            if since.before(update.stamp) or is_earlier_merge_of(update, report, cases):
                updates.append(update)
                if same_patient(patient, update.merged):
                    first = update.stamp if update.stamp.before(since) else since
                    patients.append((update.identifiers, first))
    return sorted(updates, key=lambda update: update.stamp.sent or 0)


def _accession_of(sql: sqlite3.Connection, report: Report, task: str) -> StoredAccession:
    """Returns the report's accession, which has no cases if it is new."""
    key = accession_key(report.sender, report.accession, task)
    row = sql.execute("SELECT * FROM accessions WHERE key = ?", [key]).fetchone()
    return read_accession(row) if row else StoredAccession(key, task, (), 0)


def _accessions_indexed_under(
    sql: sqlite3.Connection, digests: Iterable[str], tasks: Collection[str]
) -> list[StoredAccession]:
    query = "SELECT accessions.* FROM mentions JOIN accessions USING (key) WHERE digest = ?"
    found = {}
    for digest in digests:
        for row in sql.execute(query, [digest]):
            if row["task"] in tasks:
                found[row["key"]] = read_accession(row)
    return list(found.values())


def _store(sql: sqlite3.Connection, old: StoredAccession, cases: Accession, now: float) -> None:
    """Stores the cases if they have changed, and makes them due for the scorer."""
    if cases == old.cases:
        return
    # An update that changes no input must not put off the purge.
    changed = max(case.changed_at for case in cases)
    sql.execute(
        "REPLACE INTO accessions VALUES (?, ?, ?, ?, ?, ?, 0, 0)",
        [old.key, old.task, as_json(cases), old.revision + 1, changed, now],
    )
    index_accession(sql, old.key, cases)
