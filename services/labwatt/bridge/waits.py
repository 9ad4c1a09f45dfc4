"""Finds what waits in the queue and why, for the metrics and for `--status`."""

import sqlite3
from typing import NamedTuple

from labwatt.bridge.stored_accessions import read_accession

# For each state: the table, which of its rows are in it, and the column that says since when.
_STATES = {
    "incomplete": ("accessions", "due IS NOT NULL AND NOT awaits_gateway", "changed"),
    "awaiting_gateway": ("accessions", "awaits_gateway", "changed"),
    "queued": ("answers", "state = 'queued'", "changed"),
    "held": ("answers", "state = 'held'", "changed"),
    "rejected": ("answers", "state = 'rejected'", "changed"),
    "unaudited": ("notes", "NOT audited", "created"),
}


class WaitCount(NamedTuple):
    """How many wait in one state, and the Unix time since which the oldest has."""

    size: int
    since: float | None


class WaitingItem(NamedTuple):
    """An accession or an answer that waits."""

    since: float
    accession: str
    task: str
    why: str


def count_waiting(sql: sqlite3.Connection) -> dict[str, WaitCount]:
    """Returns the count for every state, including those in which nothing waits."""
    counts = {}
    for state, (table, condition, since) in _STATES.items():
        query = f"SELECT count(*), min({since}) FROM {table} WHERE {condition}"
        counts[state] = WaitCount(*sql.execute(query).fetchone())
    return counts


def oldest_waiting(sql: sqlite3.Connection, state: str, most: int) -> list[WaitingItem]:
    """Returns the accessions or answers that have been in a state for longest."""
    table, condition, since = _STATES[state]
    if table == "notes":
        return []
    rows = sql.execute(f"SELECT * FROM {table} WHERE {condition} ORDER BY {since} LIMIT ?", [most])
    return [_answer(row) if table == "answers" else _accession(row) for row in rows]


def why_accession_waits(row: sqlite3.Row) -> str:
    """Returns a sentence for a row of the table `accessions`, or none if it waits for nothing."""
    if row["due"] is None and not row["awaits_gateway"]:
        return ""
    return row["waits_for"] or "The bridge has yet to look at its last change."


def _accession(row: sqlite3.Row) -> WaitingItem:
    numbers = [case.echo.order.text(3) for case in read_accession(row).cases if case.echo]
    number = numbers[-1] if numbers else "(purged)"
    return WaitingItem(row["changed"], number, row["task"], why_accession_waits(row))


def _answer(row: sqlite3.Row) -> WaitingItem:
    why = f"{row['kind']} {row['control_id']}"
    if row["state"] == "rejected":
        why += f": {row['rejection']}" + (" (it will be tried again)" if row["setbacks"] else "")
    return WaitingItem(row["changed"], row["accession"], row["task"], why)
