"""Brings a queue of an older format up to date, without changing what it holds."""

from dataclasses import replace

from labwatt.bridge.cases import Case
from labwatt.bridge.database import ADDED_IN_VERSION_2, FORMAT_VERSION, Database
from labwatt.bridge.digests import order_number_key, placer_number_key
from labwatt.bridge.hl7 import sender_of, unless_erased
from labwatt.bridge.identifiers import read_identifiers
from labwatt.bridge.stored_accessions import as_json, digests_in, index_accession, read_accession


def migrate(database: Database) -> None:
    """Updates the queue in one transaction. The caller must hold the queue's lock."""
    with database.transaction() as sql:
        if sql.execute("PRAGMA user_version").fetchone()[0] == FORMAT_VERSION:
            return
        for statement in ADDED_IN_VERSION_2:
            sql.execute(statement)
        # A purged accession no longer names its patient, so there is nothing in it to index.
        for (key,) in sql.execute("SELECT key FROM accessions WHERE NOT purged").fetchall():
            row = sql.execute("SELECT * FROM accessions WHERE key = ?", [key]).fetchone()
            cases = tuple(map(_with_keys, read_accession(row).cases))
            sql.execute("UPDATE accessions SET cases = ? WHERE key = ?", [as_json(cases), key])
            index_accession(sql, key, digests_in(cases))


def _with_keys(case: Case) -> Case:
    """Returns the case with the keys that version 2 adds, read from its last report's segments."""
    if case.echo is None:
        return case
    sender, panels = sender_of(case.echo.header), dict(case.panels)
    if placer_key := placer_number_key(unless_erased(case.echo.order.text(2))):
        last = max(reversed(panels), key=lambda order: panels[order].stamp.sent or 0)
        panels[last] = replace(panels[last], placer_keys=(placer_key,))
    return replace(
        case,
        panels=panels,
        identifiers=read_identifiers(sender, case.echo.patient),
        sender=sender,
        filler_key=order_number_key(case.echo.order.text(3)),
    )
