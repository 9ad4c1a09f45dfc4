"""Reads patient updates and merges from ADT messages."""

from dataclasses import dataclass

from labwatt.bridge.hl7 import ErrorCode, Message, MessageError, Segment, sender_of
from labwatt.bridge.identifiers import (
    IDENTIFIERS,
    Identifier,
    IdentifierChoice,
    Identifiers,
    number_keys,
    read_identifiers,
)
from labwatt.bridge.timestamps import Timestamps, read_timestamps

UPDATE_EVENTS = ("A08", "A31")
# Each of these replaces the identifier in MRG-1 with the one in PID-3.
MERGE_EVENTS = ("A18", "A30", "A34", "A36", "A39", "A40", "A47")

NAME, BIRTH, SEX = 5, 7, 8


@dataclass(frozen=True)
class PatientUpdate:
    """A patient's current details, from one PID segment of an ADT message."""

    sender: str
    stamp: Timestamps
    identifiers: Identifiers
    # The identifiers that have been merged into this patient.
    merged: Identifiers
    # These are the PID fields that the bridge needs, by number and still escaped. A field that was
    # not sent is left out.
    fields: dict[int, str]
    # The update applies only to these tasks, which are those that the caller may use.
    tasks: tuple[str, ...]

    @property
    def number_keys(self) -> set[str]:
        """The digests of the patient's current and merged numbers."""
        return number_keys(self.identifiers + self.merged)


def read_updates(
    message: Message, tasks: tuple[str, ...], choice: IdentifierChoice | None
) -> list[PatientUpdate]:
    """Returns an update for each PID segment, with the MRG that follows it in a merge."""
    sender, stamp = sender_of(message.header), read_timestamps(message.header)
    is_merge = message.header.text(9, 2) in MERGE_EVENTS
    needed = (IDENTIFIERS, NAME, BIRTH, SEX) if is_merge else (BIRTH, SEX)
    groups: list[tuple[Segment, list[Identifier]]] = []
    for segment in message.segments:
        if segment.name == "PID":
            groups.append((segment, []))
        elif segment.name == "MRG" and is_merge and groups:
            groups[-1][1].extend(read_identifiers(sender, segment, choice, field=1))
    updates = []
    for patient, merged in groups or [(Segment(("PID",)), [])]:
        identifiers = read_identifiers(sender, patient, choice)
        if not identifiers or (is_merge and not merged):
            place = "MRG-1" if identifiers else "PID-3"
            sentence = f"{place} is empty: send the patient's identifier."
            raise MessageError(ErrorCode.REQUIRED_FIELD_MISSING, sentence)
        fields = {number: patient.raw(number) for number in needed if patient.raw(number)}
        updates.append(PatientUpdate(sender, stamp, identifiers, tuple(merged), fields, tasks))
    return updates
