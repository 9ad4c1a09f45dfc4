"""Reads patient identifiers (PID-3), and tells whether two messages name the same patient.

An identifier's issuer is what HL7 calls its assigning authority (PID-3.4).
"""

from dataclasses import dataclass

from labwatt.bridge.digests import digest
from labwatt.bridge.hl7 import Segment, component, unless_erased

IDENTIFIERS = 3
# Account and visit numbers may equal another patient's record number.
_NOT_OF_A_PATIENT = ("AN", "VN")
_MOST_IDENTIFIERS = 20


@dataclass(frozen=True)
class Identifier:
    """One repetition of PID-3 or MRG-1. Its number is kept as a digest, which outlives a purge."""

    number_key: str
    sender: str
    # HL7 names an issuer by a local name, by a universal id such as an OID, or by both.
    issuer_name: str = ""
    issuer_id: str = ""
    kind: str = ""
    # The main identifier is the medical record number, or the first one if none is marked MR.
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


def read_identifiers(sender: str, segment: Segment, field: int = IDENTIFIERS) -> Identifiers:
    """Returns the identifiers in PID-3 or MRG-1, with the main one first."""
    identifiers = []
    for position, raw in enumerate(_main_first(segment, field)[:_MOST_IDENTIFIERS]):
        kind = component(raw, 5)
        if position and kind in _NOT_OF_A_PATIENT:
            continue
        issuer_name, issuer_id, *_ = f"{component(raw, 4)}&".split("&")
        number_key = digest("patient", component(raw, 1))
        is_main = position == 0 or kind == "MR"
        identifiers.append(Identifier(number_key, sender, issuer_name, issuer_id, kind, is_main))
    return tuple(identifiers)


def patient_id(patient: Segment) -> str:
    """Returns the main identifier as `number^issuer`, or an empty string if there is none."""
    given = _main_first(patient, IDENTIFIERS)
    return f"{component(given[0], 1)}^{component(given[0], 4)}" if given else ""


def _main_first(segment: Segment, field: int) -> list[str]:
    given = [each for each in segment.repeats(field) if unless_erased(component(each, 1))]
    return sorted(given, key=lambda each: component(each, 5) != "MR")
