"""Keeps recent patient updates and cancellations, for results that arrive after them."""

import sqlite3
from collections.abc import Iterable
from functools import cache

from pydantic import TypeAdapter

from labwatt.bridge.adt import PatientUpdate
from labwatt.bridge.cancellations import Cancellation
from labwatt.bridge.identifiers import Identifiers, number_keys

_UPDATE = TypeAdapter(PatientUpdate)
_CANCELLATION = TypeAdapter(Cancellation)


class RecentEvents:
    """The kept events, within one transaction, in which each is read only once."""

    def __init__(self, sql: sqlite3.Connection, now: float) -> None:
        self._sql = sql
        self._now = now
        # For each digest that has been looked up: the JSON of its events, by row id.
        self._by_digest: dict[str, dict[int, str]] = {}
        self._read_update = cache(_UPDATE.validate_json)
        self._read_cancellation = cache(_CANCELLATION.validate_json)

    def keep_update(self, update: PatientUpdate) -> None:
        """Stores an update under each of the patient's current and merged numbers."""
        self._keep(update.number_keys, _UPDATE.dump_json(update).decode())

    def keep_cancellation(self, cancellation: Cancellation) -> None:
        """Stores a cancellation under its placer and filler numbers."""
        self._keep(cancellation.number_keys, _CANCELLATION.dump_json(cancellation).decode())

    def updates_about(self, identifiers: Identifiers) -> list[PatientUpdate]:
        """Returns the updates that give any of these patient numbers, in their order of arrival."""
        return list(map(self._read_update, self._kept(number_keys(identifiers))))

    def cancellations_about(self, order_keys: Iterable[str], task: str) -> list[Cancellation]:
        """Returns a task's cancellations that give any of these order numbers, oldest first."""
        found = map(self._read_cancellation, self._kept(order_keys))
        of_task = [each for each in found if each.task == task]
        return sorted(of_task, key=lambda each: each.report.stamp.sent or 0)

    def _keep(self, digests: Iterable[str], event_json: str) -> None:
        for digest in digests:
            row = digest, event_json, self._now
            rowid = self._sql.execute("INSERT INTO recent_news VALUES (?, ?, ?)", row).lastrowid
            if rowid and digest in self._by_digest:
                self._by_digest[digest][rowid] = event_json

    def _kept(self, digests: Iterable[str]) -> Iterable[str]:
        query = "SELECT rowid, news FROM recent_news WHERE digest = ?"
        by_rowid: dict[int, str] = {}
        for digest in digests:
            if digest not in self._by_digest:
                self._by_digest[digest] = dict(self._sql.execute(query, [digest]))
            by_rowid |= self._by_digest[digest]
        # An event is stored once under each of its numbers, and is returned only once.
        return dict.fromkeys(by_rowid[rowid] for rowid in sorted(by_rowid))


def purge(sql: sqlite3.Connection, before: float) -> None:
    """Drops the events that arrived before this Unix time."""
    sql.execute("DELETE FROM recent_news WHERE changed < ?", [before])
