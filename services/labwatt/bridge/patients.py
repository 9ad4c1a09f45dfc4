"""How messages name patients, and what an ADT message changes about one."""

from dataclasses import dataclass

from labwatt.bridge.digests import digest
from labwatt.bridge.hl7 import (
    Fault,
    Message,
    MessageError,
    Segment,
    component,
    sender_of,
    unless_erased,
)
from labwatt.bridge.stamps import Stamp, read_stamp

UPDATE_EVENTS = ("A08", "A31")
# Each of these replaces the identifier in MRG-1 with the one in PID-3.
MERGE_EVENTS = ("A18", "A30", "A34", "A36", "A39", "A40", "A47")

IDENTIFIERS, NAME, BIRTH, SEX = 3, 5, 7, 8
# Account and visit numbers may equal another patient's record number.
_NOT_OF_A_PATIENT = ("AN", "VN")


@dataclass(frozen=True)
class PatientUpdate:
    """A patient's details as they now are."""

    sender: str
    stamp: Stamp
    # The keys of the patient's identifiers. The first is the one that results are filed under.
    keys: tuple[str, ...]
    # The keys of the identifiers that have been merged into this patient.
    merged_keys: tuple[str, ...]
    # The fields of PID that were sent and that the bridge needs, by number and still escaped.
    fields: dict[int, str]
    # The tasks that the caller may use.
    tasks: tuple[str, ...]


def patient_id(patient: Segment) -> str:
    """The medical record number if one is marked, else the first identifier, with its issuer."""
    for number, issuer in _identifiers(patient, IDENTIFIERS):
        return f"{number}^{issuer}"
    return ""


def patient_key(sender: str, patient: Segment) -> str:
    """The key by which an ADT message finds the results of `patient_id`, or empty."""
    return next(iter(_keys(sender, patient, IDENTIFIERS)), "")


def read_updates(message: Message, tasks: tuple[str, ...]) -> list[PatientUpdate]:
    """An update for each PID of an ADT message, with the MRG that follows it in a merge."""
    sender, stamp = sender_of(message.header), read_stamp(message.header)
    is_merge = message.header.text(9, 2) in MERGE_EVENTS
    needed = (IDENTIFIERS, NAME, BIRTH, SEX) if is_merge else (BIRTH, SEX)
    groups: list[tuple[Segment, list[str]]] = []
    for segment in message.segments:
        if segment.name == "PID":
            groups.append((segment, []))
        elif segment.name == "MRG" and is_merge and groups:
            groups[-1][1].extend(_keys(sender, segment, 1))
    updates = []
    for patient, merged_keys in groups or [(Segment(("PID",)), [])]:
        keys = _keys(sender, patient, IDENTIFIERS)
        if not keys or (is_merge and not merged_keys):
            sentence = f"{'MRG-1' if keys else 'PID-3'} is empty: send the patient's identifier."
            raise MessageError(Fault.REQUIRED_FIELD_MISSING, sentence)
        fields = {number: patient.raw(number) for number in needed if patient.raw(number)}
        updates.append(PatientUpdate(sender, stamp, keys, tuple(merged_keys), fields, tasks))
    return updates


def _identifiers(segment: Segment, field: int) -> list[tuple[str, str]]:
    """The number and issuer of each identifier that results may be filed under."""
    given = [each for each in segment.repeats(field) if unless_erased(component(each, 1))]
    chosen = [each for each in given if component(each, 5) == "MR"]
    if not chosen:
        others = [each for each in given[1:] if component(each, 5) not in _NOT_OF_A_PATIENT]
        chosen = given[:1] + others
    return [(component(each, 1), component(each, 4)) for each in chosen]


def _keys(sender: str, segment: Segment, field: int) -> tuple[str, ...]:
    """An identifier that names its issuer means the same patient whichever system sends it."""
    identifiers = _identifiers(segment, field)
    return tuple(digest("patient", number, issuer or sender) for number, issuer in identifiers)
