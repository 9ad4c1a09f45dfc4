"""Reads and writes the queue's accessions, and the index that finds them by other numbers."""

import sqlite3
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from labwatt.bridge.cases import Accession
from labwatt.bridge.digests import accession_key
from labwatt.bridge.identifiers import number_keys
from labwatt.bridge.oru import Report

_CASES: TypeAdapter[Accession] = TypeAdapter(Accession)


@dataclass(frozen=True)
class StoredAccession:
    """An accession as it was read from the queue. Each change to it raises its revision."""

    key: str
    task: str
    cases: Accession
    revision: int


class AccessionChanges:
    """The accessions that one message touches, within its transaction.

    Each is read once and written once, however many of the message's orders are about it.
    """

    def __init__(self, sql: sqlite3.Connection, now: float) -> None:
        self._sql = sql
        self._now = now
        self._by_key: dict[str, StoredAccession] = {}
        self._changed: dict[str, StoredAccession] = {}
        self._indexed: dict[str, set[str]] = {}
        self._concerned: set[str] = set()

    def of(self, report: Report, task: str) -> StoredAccession:
        """Returns the report's accession, which has no cases if it is new."""
        key = accession_key(report.sender, report.pool_number, task)
        return self.find(key) or StoredAccession(key, task, (), 0)

    def indexed_under(
        self, digests: Iterable[str], tasks: Collection[str]
    ) -> list[StoredAccession]:
        """Returns the tasks' accessions that have any of these patient or order numbers."""
        found = {}
        for digest in digests:
            for (key,) in self._sql.execute("SELECT key FROM mentions WHERE digest = ?", [digest]):
                if (stored := self.find(key)) and stored.task in tasks:
                    found[key] = stored
        return list(found.values())

    def put(self, old: StoredAccession, cases: Accession) -> None:
        """Replaces an accession's cases, if they have changed."""
        self._concerned.add(old.key)
        if cases == old.cases:
            return
        self._by_key[old.key] = self._changed[old.key] = replace(old, cases=cases)
        indexed = self._indexed.setdefault(old.key, set())
        digests = digests_in(cases) - indexed
        index_accession(self._sql, old.key, digests)
        indexed |= digests

    def concerned(self) -> set[str]:
        """Returns the keys that were put, changed or not, except those that are still purged."""
        found = [stored for stored in map(self.find, self._concerned) if stored]
        return {stored.key for stored in found if any(case.echo for case in stored.cases)}

    def make_due(self, stored: StoredAccession) -> None:
        """Has the scorer look at an accession again, although it has not changed."""
        self._sql.execute("UPDATE accessions SET due = ? WHERE key = ?", [self._now, stored.key])

    def write(self) -> None:
        """Stores the accessions that have changed, and makes them due for the scorer."""
        for each in self._changed.values():
            # An update that changes no input must not put off the purge.
            changed = max(case.changed_at for case in each.cases)
            self._sql.execute(
                "REPLACE INTO accessions VALUES (?, ?, ?, ?, ?, ?, 0, 0, '')",
                [each.key, each.task, as_json(each.cases), each.revision + 1, changed, self._now],
            )

    def find(self, key: str) -> StoredAccession | None:
        """Returns the accession that has this key, if there is one."""
        if key not in self._by_key:
            row = self._sql.execute("SELECT * FROM accessions WHERE key = ?", [key]).fetchone()
            if row is None:
                return None
            self._by_key[key] = read_accession(row)
        return self._by_key[key]


def read_accession(row: sqlite3.Row) -> StoredAccession:
    """Returns the accession in a row of the table `accessions`."""
    return StoredAccession(
        row["key"], row["task"], _CASES.validate_json(row["cases"]), row["revision"]
    )


def as_json(cases: Accession) -> str:
    """Returns the cases as the table `accessions` holds them."""
    return _CASES.dump_json(cases, exclude_defaults=True).decode()


def digests_in(cases: Accession) -> set[str]:
    """Returns the digests of an accession's patient, placer and filler numbers."""
    digests = set()
    for case in cases:
        digests |= {case.filler_key, *number_keys(case.identifiers)}
        for panel in case.panels.values():
            digests.update(panel.placer_keys, [case.filler_key_of(panel)])
    return digests - {""}


def index_accession(sql: sqlite3.Connection, key: str, digests: Iterable[str]) -> None:
    """Indexes an accession under these digests."""
    rows = [(digest, key) for digest in digests]
    sql.executemany("INSERT OR IGNORE INTO mentions VALUES (?, ?)", rows)
