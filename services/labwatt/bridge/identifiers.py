"""Reads patient identifiers (PID-3), and tells whether two messages name the same patient.

An identifier's issuer is what HL7 calls its assigning authority (PID-3.4).
"""

from dataclasses import dataclass
from typing import Self

from pydantic import model_validator

from labwatt.bridge.digests import digest
from labwatt.bridge.hl7 import Segment, component, unless_erased
from labwatt.core.record import Record

IDENTIFIERS = 3
# Account and visit numbers may equal another patient's record number.
_NOT_OF_A_PATIENT = ("AN", "VN")
_MOST_IDENTIFIERS = 20


class IdentifierChoice(Record):
    """Which repetition of PID-3 is the patient's own: the configuration's `[patient_id]` table."""

    # These are PID-3.5, and the name or universal id in PID-3.4. An empty one fits any.
    type: str = ""
    authority: str = ""

    def fits(self, raw: str) -> bool:
        """Returns whether one repetition of PID-3 or MRG-1 is of the chosen kind."""
        issuer = component(raw, 4).split("&")[:2]
        return self.type in ("", component(raw, 5)) and self.authority in ("", *issuer)

    def is_in(self, patient: Segment) -> bool:
        """Returns whether a PID has an identifier of the chosen kind."""
        return any(map(self.fits, _given(patient, IDENTIFIERS)))

    @model_validator(mode="after")
    def _chooses(self) -> Self:
        if not (self.type or self.authority):
            raise ValueError("give the identifier's type, its authority, or both")
        return self


@dataclass(frozen=True)
class Identifier:
    """One repetition of PID-3 or MRG-1. Its number is kept as a digest, which outlives a purge."""

    number_key: str
    sender: str
    # HL7 names an issuer by a local name, by a universal id such as an OID, or by both.
    issuer_name: str = ""
    issuer_id: str = ""
    kind: str = ""
    # The main identifier is the site's choice, or else the medical record number, or the first.
    is_main: bool = False

    def has_issuer_of(self, other: "Identifier") -> bool | None:
        """Returns whether both have one issuer, or None if their issuers cannot be compared."""
        if self.issuer_id and other.issuer_id:
            return self.issuer_id == other.issuer_id
        if self.issuer_name and other.issuer_name:
            return self.issuer_name == other.issuer_name
        return None

    def matches(self, other: "Identifier") -> bool:
        """Returns whether both name the same patient.

        A number without an issuer is compared only with numbers from the same sender.
        """
        # Lesser identifiers, such as an insurer's, may be shared by a family.
        if self.number_key != other.number_key or not (self.is_main or other.is_main):
            return False
        of_one_kind = self.kind == other.kind or (self.is_main and other.is_main)
        of_one_issuer = self.has_issuer_of(other)
        if of_one_issuer is None:
            return of_one_kind and self.sender == other.sender
        return of_one_issuer and (of_one_kind or not (self.kind and other.kind))


Identifiers = tuple[Identifier, ...]


def same_patient(first: Identifiers, second: Identifiers) -> bool:
    """Returns whether any identifier of the first patient matches one of the second."""
    return any(one.matches(other) for one in first for other in second)


def number_keys(identifiers: Identifiers) -> set[str]:
    """Returns the digests of the identifiers' numbers, under which the queue indexes a patient."""
    return {each.number_key for each in identifiers}


def read_identifiers(
    sender: str, segment: Segment, choice: IdentifierChoice | None = None, field: int = IDENTIFIERS
) -> Identifiers:
    """Returns the identifiers in PID-3 or MRG-1, with the main one first."""
    identifiers = []
    given = _given(segment, field)
    main = _main(given, choice)
    for position, raw in enumerate(sorted(given, key=lambda each: each not in main)):
        kind = component(raw, 5)
        if position == _MOST_IDENTIFIERS:
            break
        if position and kind in _NOT_OF_A_PATIENT:
            continue
        issuer_name, issuer_id, *_ = f"{component(raw, 4)}&".split("&")
        number_key = digest("patient", component(raw, 1))
        is_main = position == 0 or raw in main
        identifiers.append(Identifier(number_key, sender, issuer_name, issuer_id, kind, is_main))
    return tuple(identifiers)


def patient_id(patient: Segment, choice: IdentifierChoice | None) -> str:
    """Returns the main identifier as `number^issuer`, or an empty string if there is none."""
    given = _given(patient, IDENTIFIERS)
    if not given:
        return ""
    main = _main(given, choice)
    first = next((each for each in given if each in main), given[0])
    return f"{component(first, 1)}^{component(first, 4)}"


def _given(segment: Segment, field: int) -> list[str]:
    return [each for each in segment.repeats(field) if unless_erased(component(each, 1))]


def _main(given: list[str], choice: IdentifierChoice | None) -> set[str]:
    """Returns the identifiers of the chosen kind, or if there are none the record numbers."""
    chosen = set(filter(choice.fits, given)) if choice else None
    return chosen or {each for each in given if component(each, 5) == "MR"}
