"""Brings a queue of an older format up to date, without changing what it holds."""

from dataclasses import replace

from labwatt.bridge.cases import Case
from labwatt.bridge.database import ADDED_IN_VERSION_2, FORMAT_VERSION, Database
from labwatt.bridge.digests import placer_key
from labwatt.bridge.hl7 import sender_of, unless_erased
from labwatt.bridge.inbox import as_json, note_mentions, read_pending
from labwatt.bridge.patients import patient_key


def migrate(database: Database) -> None:
    """Migrates in one transaction. The caller makes sure that no older bridge is running."""
    with database.transaction() as sql:
        if sql.execute("PRAGMA user_version").fetchone()[0] == FORMAT_VERSION:
            return
        for statement in ADDED_IN_VERSION_2:
            sql.execute(statement)
        # A purged accession no longer names its patient, so there is nothing in it to index.
        for (key,) in sql.execute("SELECT key FROM accessions WHERE NOT purged").fetchall():
            row = sql.execute("SELECT * FROM accessions WHERE key = ?", [key]).fetchone()
            cases = tuple(map(_with_patient_key, read_pending(row).cases))
            sql.execute("UPDATE accessions SET cases = ? WHERE key = ?", [as_json(cases), key])
            for case in cases:
                note_mentions(sql, key, [case.patient_key, _last_placer_key(case)])


def _with_patient_key(case: Case) -> Case:
    if case.echo is None:
        return case
    return replace(case, patient_key=patient_key(sender_of(case.echo.header), case.echo.patient))


def _last_placer_key(case: Case) -> str:
    if case.echo is None:
        return ""
    return placer_key(sender_of(case.echo.header), unless_erased(case.echo.order.text(2)))
