"""Describes the queue to an operator: all that waits in it, or one accession's history."""

import sqlite3
from collections.abc import Iterator

from labwatt.bridge.digests import order_number_key
from labwatt.bridge.hl7 import parse_header, sender_of
from labwatt.bridge.stored_accessions import read_accession
from labwatt.bridge.troubles import Trouble, read_troubles
from labwatt.bridge.waits import count_waiting, oldest_waiting, why_accession_waits
from labwatt.core.errors import NotFoundError
from labwatt.core.formats import utc_time
from labwatt.core.note_kinds import NoteKind
from labwatt_client import pb

_MOST_LISTED = 20
_HEADINGS = {
    "incomplete": "Accessions that wait for results",
    "awaiting_gateway": "Accessions that wait to be scored",
    "queued": "Answers that wait for the LIS",
    "held": "Answers held from a backup",
    "rejected": "Answers that the LIS rejected",
    "unaudited": "Notes that wait for the audit log",
}

# An entry of a history is its Unix time, its sentence, and any HL7 message behind it.
_Entry = tuple[float, str, bytes | None]


def status_lines(sql: sqlite3.Connection, is_running: bool) -> Iterator[str]:
    """Yields what is wrong, how much waits, and why the oldest of each kind wait."""
    yield "The bridge is running." if is_running else "The bridge is not running."
    for trouble, sentence in read_troubles(sql).items():
        if is_running or trouble == Trouble.RESTORED:
            yield f"Problem: {sentence}"
    counts = {state: count.size for state, count in count_waiting(sql).items() if count.size}
    if not counts:
        yield "Nothing waits."
    for state, size in counts.items():
        yield f"{_HEADINGS[state]}: {size:,}"
        items = oldest_waiting(sql, state, _MOST_LISTED)
        for since, accession, task, why in items:
            yield f"  {utc_time(since)}  {accession}  {task}  {why}"
        if items and size > len(items):
            yield f"  and {size - len(items):,} more"


def history_lines(sql: sqlite3.Connection, number: str, with_hl7: bool) -> Iterator[str]:
    """Yields the messages, answers and notes of each accession that has a filler or placer number.

    A control id finds its answer's accession.
    """
    rows = sql.execute(
        "SELECT * FROM accessions WHERE key IN (SELECT key FROM mentions WHERE digest = ?1"
        " UNION SELECT key FROM answers WHERE ?2 IN (accession, control_id)) ORDER BY changed",
        [order_number_key(number), number],
    ).fetchall()
    if not rows:
        raise NotFoundError(
            f"The queue has nothing for {number!r}: check the number, and look in the bridge's "
            "log for a message that it rejected."
        )
    for row in rows:
        key = row["key"]
        yield f"{number}, for {row['task']}"
        entries = [*_messages(sql, key), *_answers(sql, key), *_notes(sql, key)]
        for time, sentence, message in sorted(entries, key=lambda entry: entry[0]):
            yield f"  {utc_time(time)}  {sentence}"
            if with_hl7 and message:
                for segment in message.splitlines():
                    yield f"      {segment.decode(errors='backslashreplace')}"
        if why := why_accession_waits(row):
            yield f"  It waits: {why}"
        if any(case.is_withdrawn_by_hand for case in read_accession(row).cases):
            yield "  It is withdrawn by hand: --resend its prediction to have it scored again."
        if row["purged"]:
            yield "  It has been purged: `labwatt audit` has its older answers."


def _messages(sql: sqlite3.Connection, key: str) -> Iterator[_Entry]:
    query = "SELECT received, data FROM message_keys JOIN messages USING (number) WHERE key = ?"
    for received, data in sql.execute(query, [key]):
        header = parse_header(data).header
        kind = f"{header.text(9)}^{header.text(9, 2)}"
        yield received, f"Received {kind} {header.text(10)} from {sender_of(header)}", data


def _answers(sql: sqlite3.Connection, key: str) -> Iterator[_Entry]:
    for row in sql.execute("SELECT * FROM answers WHERE key = ?", [key]):
        content = row["reason"]
        if row["label"]:
            model = f"{row['model']} version {row['version']}"
            content = f"{row['label']}, {row['probability']:.4f}, by {model}"
        state = f"{row['state']}, {row['rejection']}" if row["rejection"] else row["state"]
        sentence = f"{row['kind'].capitalize()} {row['control_id']} ({state}): {content}"
        yield row["created"], sentence, row["message"]


def _notes(sql: sqlite3.Connection, key: str) -> Iterator[_Entry]:
    """Yields what operators did. The other notes only repeat what the answers say."""
    for row in sql.execute("SELECT * FROM notes WHERE key = ?", [key]):
        note = pb.Note.FromString(row["note"])
        if note.operator:
            kind = NoteKind[pb.NoteKind.Name(note.kind).removeprefix("NOTE_KIND_")]
            sentence = f"{kind.capitalize()} by {note.operator}: {note.comment or note.cause}"
            yield row["created"], sentence + ("" if row["audited"] else " (not yet audited)"), None
