"""The stored state of every accession, and when each must be judged again."""

import sqlite3
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import TypeAdapter

from labwatt.bridge.accession import Accession, Kind, digest, purged, receive
from labwatt.bridge.database import Database
from labwatt.bridge.oru import Report

_CASES: TypeAdapter[Accession] = TypeAdapter(Accession)
_PURGED_AT_ONCE = 1000


@dataclass(frozen=True)
class Feed:
    """A report, and the task that it feeds as this order."""

    task: str
    order: str
    report: Report


@dataclass(frozen=True)
class Pending:
    key: str
    task: str
    cases: Accession
    revision: int


class Inbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.changed = threading.Event()

    def add(self, message_digest: str, feeds: Sequence[Feed], now: float) -> bool:
        """All of a message or none of it. False for a resend, which changes nothing.

        What was refused is then judged again, since the configuration may have been mended.
        """
        with self._database.transaction() as sql:
            first = sql.execute("INSERT OR IGNORE INTO received VALUES (?)", [message_digest])
            is_new = bool(first.rowcount)
            for feed in feeds:
                key = digest(feed.report.sender, feed.report.accession, feed.task)
                row = sql.execute("SELECT * FROM accessions WHERE key = ?", [key]).fetchone()
                old = _pending(row) if row else Pending(key, feed.task, (), 0)
                cases = receive(old.cases, feed.order, feed.report, now) if is_new else old.cases
                if cases != old.cases:
                    sql.execute(
                        "REPLACE INTO accessions VALUES (?, ?, ?, ?, ?, ?, 0, 0)",
                        [key, feed.task, _json(cases), old.revision + 1, now, now],
                    )
                elif any(case.told and case.told.kind is not Kind.PREDICTION for case in cases):
                    sql.execute("UPDATE accessions SET due = ? WHERE key = ?", [now, key])
        self.changed.set()
        return is_new

    def next(
        self, tasks: Collection[str], reachable: Collection[str], now: float
    ) -> Pending | None:
        """The one longest due; else the one that has waited longest for a `reachable` task."""
        marks = ", ".join("?" * len(tasks))
        due = f"SELECT * FROM accessions WHERE due <= ? AND task IN ({marks}) ORDER BY due LIMIT 1"
        parked = (
            "SELECT * FROM accessions WHERE awaits_gateway AND task = ? ORDER BY changed LIMIT 1"
        )
        with self._database.transaction() as sql:
            row = sql.execute(due, [now, *tasks]).fetchone()
            for task in reachable:
                row = row or sql.execute(parked, [task]).fetchone()
        return _pending(row) if row else None

    @contextmanager
    def settling(
        self, pending: Pending, cases: Accession, due: float | None, awaits_gateway: bool
    ) -> Iterator[sqlite3.Connection | None]:
        """The transaction that stores a judgement, or None if a message has overtaken it."""
        with self._database.transaction() as sql:
            updated = sql.execute(
                "UPDATE accessions SET cases = ?, due = ?, awaits_gateway = ?"
                " WHERE key = ? AND revision = ?",
                [_json(cases), due, awaits_gateway, pending.key, pending.revision],
            )
            yield sql if updated.rowcount else None

    def waiting(self) -> dict[str, tuple[int, float | None]]:
        """By reason: how many accessions wait, and since when the oldest has."""
        count = "SELECT count(*), min(changed) FROM accessions WHERE "
        conditions = {
            "awaiting_gateway": "awaits_gateway",
            "incomplete": "due IS NOT NULL AND NOT awaits_gateway",
        }
        with self._database.transaction() as sql:
            return {name: sql.execute(count + c).fetchone()[:] for name, c in conditions.items()}

    def purge(self, before: float) -> None:
        """Drops the values and identifiers of accessions that are settled and unchanged since."""
        settled = (
            "SELECT * FROM accessions WHERE NOT purged AND changed < ?"
            " AND due IS NULL AND NOT awaits_gateway LIMIT ?"
        )
        while True:
            with self._database.transaction() as sql:
                rows = sql.execute(settled, [before, _PURGED_AT_ONCE]).fetchall()
                sql.executemany(
                    "UPDATE accessions SET cases = ?, purged = 1 WHERE key = ?",
                    [(_json(purged(_pending(row).cases)), row["key"]) for row in rows],
                )
            if len(rows) < _PURGED_AT_ONCE:
                return


def _pending(row: sqlite3.Row) -> Pending:
    return Pending(row["key"], row["task"], _CASES.validate_json(row["cases"]), row["revision"])


def _json(cases: Accession) -> str:
    return _CASES.dump_json(cases).decode()
