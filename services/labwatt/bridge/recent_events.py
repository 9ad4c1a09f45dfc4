"""Keeps recent patient updates and cancellations, for results that arrive after them."""

import sqlite3
from collections.abc import Iterable

from pydantic import TypeAdapter

from labwatt.bridge.adt import PatientUpdate
from labwatt.bridge.cancellations import Cancellation
from labwatt.bridge.identifiers import Identifiers, number_keys

_UPDATE = TypeAdapter(PatientUpdate)
_CANCELLATION = TypeAdapter(Cancellation)


def keep_update(sql: sqlite3.Connection, update: PatientUpdate, now: float) -> None:
    """Stores an update under each of the patient's current and merged numbers."""
    _keep(sql, number_keys(update.identifiers + update.merged), _UPDATE.dump_json(update), now)


def keep_cancellation(sql: sqlite3.Connection, cancellation: Cancellation, now: float) -> None:
    """Stores a cancellation under its placer and filler numbers."""
    _keep(sql, cancellation.number_keys, _CANCELLATION.dump_json(cancellation), now)


def updates_about(sql: sqlite3.Connection, identifiers: Identifiers) -> list[PatientUpdate]:
    """Returns the updates that give any of these patient numbers, in their order of arrival."""
    return [_UPDATE.validate_json(text) for text in _kept(sql, number_keys(identifiers))]


def cancellations_about(
    sql: sqlite3.Connection, order_keys: Iterable[str], task: str
) -> list[Cancellation]:
    """Returns a task's cancellations that give any of these order numbers, oldest first."""
    found = [_CANCELLATION.validate_json(text) for text in _kept(sql, order_keys)]
    of_task = [each for each in found if each.task == task]
    return sorted(of_task, key=lambda each: each.report.stamp.sent or 0)


def purge(sql: sqlite3.Connection, before: float) -> None:
    """Drops the events that arrived before this Unix time."""
    sql.execute("DELETE FROM recent_news WHERE changed < ?", [before])


def _keep(sql: sqlite3.Connection, digests: Iterable[str], event_json: bytes, now: float) -> None:
    rows = [(digest, event_json.decode(), now) for digest in digests]
    sql.executemany("INSERT INTO recent_news VALUES (?, ?, ?)", rows)


def _kept(sql: sqlite3.Connection, digests: Iterable[str]) -> list[str]:
    query = "SELECT rowid, news FROM recent_news WHERE digest = ?"
    by_rowid = {}
    for digest in digests:
        for rowid, event_json in sql.execute(query, [digest]):
            by_rowid[rowid] = event_json
    # An event is stored once under each of its numbers, and is returned only once.
    return list(dict.fromkeys(by_rowid[rowid] for rowid in sorted(by_rowid)))
