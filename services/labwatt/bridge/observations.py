"""Reads OBX segments: each is a value in the laboratory's own words, with a unit and a status."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from labwatt.bridge.hl7 import ERASED, Segment, component, unescape, unless_erased
from labwatt.bridge.timestamps import Timestamps
from labwatt.lab.mapping.field_mapper import ReportedValue
from labwatt.lab.mapping.flags import invalid_flag, with_off_scale_sign


class ResultStatus(StrEnum):
    """The status of one observation (OBX-11) or of a whole order (OBR-25)."""

    PRELIMINARY = auto()
    FINAL = auto()
    # OBX-11 U: the value that was sent as preliminary is now final.
    CONFIRMED = auto()
    CORRECTED = auto()
    DELETED = auto()
    WRONG_PATIENT = auto()
    # The messages do not show which value is the current one.
    DISPUTED = auto()


RETRACTED = (ResultStatus.DELETED, ResultStatus.WRONG_PATIENT)
AMENDING = (ResultStatus.CORRECTED, *RETRACTED)

_STATUSES = {
    **dict.fromkeys("IOPRS", ResultStatus.PRELIMINARY),
    **dict.fromkeys("FNVX", ResultStatus.FINAL),
    **dict.fromkeys("ABC", ResultStatus.CORRECTED),
    "U": ResultStatus.CONFIRMED,
    "D": ResultStatus.DELETED,
    "W": ResultStatus.WRONG_PATIENT,
}
_CODED_TYPES = ("CE", "CNE", "CWE")
_STRUCTURED_NUMBER = re.compile(r"(?:=|([<>]=?))?\^([^^]*)(?:\^([-+/.:])(?:\^([^^]*))?)?\^*")
_UNESCAPED_POWER = re.compile(r"[^^]*10\^-?\d+ ?/[^^]+")


@dataclass(frozen=True)
class Observation:
    """One value of an OBX, in the laboratory's own text, which is empty if there is no value."""

    codes: tuple[str, ...]
    text: str
    unit: str
    status: ResultStatus
    stamp: Timestamps
    # The flag in OBX-8 by which the laboratory says that the value cannot be relied on.
    invalid_flag: str = ""
    # The comments that were sent under the same code, without their prefix.
    comments: tuple[str, ...] = ()
    # A coded value's identifier and alternate identifier.
    value_codes: tuple[str, ...] = ()

    @property
    def value(self) -> ReportedValue:
        """The value, as the site's mapping takes it."""
        # A coded value that has no text is held whole, as in `260385009^^SCT`.
        is_only_code = bool(self.value_codes) and self.text.startswith(f"{self.value_codes[0]}^")
        return ReportedValue("" if is_only_code else self.text, self.unit, self.value_codes)

    def has_value_of(self, other: "Observation") -> bool:
        """Returns whether both give the same value, whatever their status and time."""
        mine, theirs = ((each.text, each.unit, each.invalid_flag) for each in (self, other))
        codes = {self.value_codes[:1], other.value_codes[:1]} - {()}
        return mine == theirs and len(codes) < 2


def read_codes(segment: Segment, number: int) -> tuple[str, ...]:
    """Returns a coded field's identifier and alternate identifier.

    The description is not used, because it names a test too loosely.
    """
    return _identifiers(segment.repeats(number)[0])


def read_results(obx: Segment, order_status: ResultStatus, stamp: Timestamps) -> list[Observation]:
    """Returns an observation for each repetition of OBX-5.

    With no OBX-11 it has its order's status.
    """
    letter = obx.text(11).upper()
    status = _STATUSES.get(letter, ResultStatus.DISPUTED) if letter else order_status
    codes = read_codes(obx, 3) or (f"({obx.text(3, 2)})",)
    if obx.text(5) == ERASED and status is not ResultStatus.WRONG_PATIENT and letter != "X":
        status = ResultStatus.DELETED
    if letter in ("I", "N", "O", "X") or status in RETRACTED:
        return [Observation(codes, "", "", status, stamp)]
    flags = {component(each, 1).upper() for each in obx.repeats(8)}
    results = []
    for raw in [raw for raw in obx.repeats(5) if raw.strip()] or [""]:
        text = _value(obx.text(2), raw)
        # A U without a value confirms the earlier one, which has had its own flags applied.
        if text or status is not ResultStatus.CONFIRMED:
            text = with_off_scale_sign(text, flags)
        result = Observation(codes, text, _unit(obx), status, stamp, invalid_flag(text, flags))
        # A code does not say that the value is off scale, so then only the text can be used.
        if obx.text(2) in _CODED_TYPES and text == _value(obx.text(2), raw):
            result = replace(result, value_codes=_identifiers(raw))
        results.append(result)
    return results


def _identifiers(coded: str) -> tuple[str, ...]:
    return tuple(code for position in (1, 4) if (code := component(coded, position)))


def _value(kind: str, raw: str) -> str:
    """Returns an OBX-5 of this value type (OBX-2) as the text that a laboratory would print.

    A value that cannot be converted is returned whole, and the gateway then refuses it.
    """
    if kind == "SN" and (parts := _STRUCTURED_NUMBER.fullmatch(raw.strip())):
        return unescape("".join(parts.groups("")))
    if kind in _CODED_TYPES and (words := component(raw, 2) or component(raw, 9)):
        return words
    return unescape(raw.rstrip("^")).strip()


def _unit(obx: Segment) -> str:
    """Returns OBX-6. Many senders leave the `^` of `10^9/L` unescaped, so that is read whole."""
    if power := _UNESCAPED_POWER.match(obx.repeats(6)[0]):
        return unescape(power[0]).strip()
    return unless_erased(obx.text(6) or obx.text(6, 2))
