"""What an ORU^R01 says: a report for each order, with its patient and results."""

import re
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum, auto

from labwatt.bridge.hl7 import (
    ERASED,
    Fault,
    Message,
    MessageError,
    Segment,
    component,
    read_time,
    unescape,
)


class Status(StrEnum):
    """Of one result, or of a whole order."""

    PRELIMINARY = auto()
    FINAL = auto()
    # OBX-11 U: the value that was sent as preliminary is now final.
    CONFIRMED = auto()
    CORRECTED = auto()
    DELETED = auto()
    WRONG_PATIENT = auto()
    # The messages do not show which value is the current one.
    DISPUTED = auto()


_RESULT_STATUSES = {
    **dict.fromkeys("IOPRS", Status.PRELIMINARY),
    **dict.fromkeys("FNVX", Status.FINAL),
    **dict.fromkeys("ABC", Status.CORRECTED),
    "U": Status.CONFIRMED,
    "D": Status.DELETED,
    "W": Status.WRONG_PATIENT,
}
_ORDER_STATUSES = {
    "": Status.FINAL,
    "F": Status.FINAL,
    "C": Status.CORRECTED,
    "D": Status.DELETED,
    "X": Status.DELETED,
    "W": Status.WRONG_PATIENT,
}
_CANCELLING_ORDER_CONTROLS = {"CA", "CR", "OC"}
_STRUCTURED_NUMBER = re.compile(r"(?:=|([<>]=?))?\^([^^]*)(?:\^([-+/.:])(?:\^([^^]*))?)?\^*")
_UNESCAPED_POWER = re.compile(r"[^^]*10\^-?\d+ ?/[^^]+")


@dataclass(frozen=True)
class Stamp:
    """When the laboratory says that it reported (OBR-22) and sent (MSH-7), in seconds."""

    reported: float | None = None
    sent: float | None = None

    def before(self, other: "Stamp") -> bool:
        for mine, theirs in ((self.reported, other.reported), (self.sent, other.sent)):
            if mine is not None and theirs is not None and mine != theirs:
                return mine < theirs
        return False


@dataclass(frozen=True)
class Result:
    """One value of an OBX, in the laboratory's own text, which is empty if there is none."""

    codes: tuple[str, ...]
    text: str
    unit: str
    status: Status
    stamp: Stamp


@dataclass(frozen=True)
class Echo:
    """What an answer repeats of the message that it answers, still escaped."""

    header: Segment
    patient: Segment
    order: Segment
    encoding: str


@dataclass(frozen=True)
class Report:
    """One OBR and all that belongs to it."""

    sender: str
    accession: str
    patient: str
    birth: str
    sex: str
    codes: tuple[str, ...]
    status: Status
    collected: date | None
    stamp: Stamp
    results: tuple[Result, ...]
    echo: Echo


@dataclass
class _Order:
    patient: Segment
    control: Segment
    request: Segment
    observations: list[Segment] = field(default_factory=list)


def sender_of(header: Segment) -> str:
    return f"{header.raw(3)}|{header.raw(4)}"


def read_reports(message: Message) -> list[Report]:
    return [_report(message, order) for order in _orders(message)]


def _orders(message: Message) -> list[_Order]:
    orders: list[_Order] = []
    patient, control, current = Segment(("PID",)), Segment(("ORC",)), None
    for segment in message.segments:
        match segment.name:
            case "PID":
                patient, control, current = segment, Segment(("ORC",)), None
            case "ORC":
                control = segment
            case "OBR":
                current = _Order(patient, control, segment)
                orders.append(current)
                control = Segment(("ORC",))
            case "OBX" if current and control.text(3) in ("", current.request.text(3)):
                current.observations.append(segment)
            case "OBX":
                sentence = "An OBX belongs to no order: send its OBR before it."
                raise MessageError(Fault.SEGMENT_SEQUENCE_ERROR, sentence)
    return orders


def _report(message: Message, order: _Order) -> Report:
    request, patient = order.request, order.patient
    stamp = Stamp(_seconds(request.text(22)), _seconds(message.header.text(7)))
    status = _ORDER_STATUSES.get(request.text(25).upper(), Status.PRELIMINARY)
    if order.control.text(1) in _CANCELLING_ORDER_CONTROLS or order.control.text(5) == "CA":
        status = Status.DELETED
    results = [each for obx in order.observations for each in _results(obx, status, stamp)]
    if any(result.status is Status.WRONG_PATIENT for result in results):
        status = Status.WRONG_PATIENT
    collected = read_time(request.text(7))
    return Report(
        sender=sender_of(message.header),
        accession=_unless_erased(request.text(3) or order.control.text(3)),
        patient=_patient_id(patient),
        birth=patient.text(7),
        sex=patient.text(8),
        codes=_codes(request, 4),
        status=status,
        collected=collected.date() if collected else None,
        stamp=stamp,
        results=tuple(results),
        echo=Echo(message.header, patient, _echoed_order(order), message.encoding),
    )


def _echoed_order(order: _Order) -> Segment:
    placer, filler = (order.request.raw(n) or order.control.raw(n) for n in (2, 3))
    return Segment(("OBR", "", placer, filler, "", "", "", order.request.raw(7)))


def _patient_id(patient: Segment) -> str:
    """The medical record number if one is marked, else the first identifier, with its issuer."""
    identifiers = [each for each in patient.repeats(3) if _unless_erased(component(each, 1))]
    identifiers.sort(key=lambda each: component(each, 5) != "MR")
    return f"{component(identifiers[0], 1)}^{component(identifiers[0], 4)}" if identifiers else ""


def _unless_erased(text: str) -> str:
    return "" if text == ERASED else text


def _seconds(text: str) -> float | None:
    moment = read_time(text)
    return moment.timestamp() if moment else None


def _codes(segment: Segment, number: int) -> tuple[str, ...]:
    """The identifier and the alternate one. A description names a test too loosely to be used."""
    return tuple(code for position in (1, 4) if (code := segment.text(number, position)))


def _results(obx: Segment, order_status: Status, stamp: Stamp) -> list[Result]:
    letter = obx.text(11).upper()
    status = _RESULT_STATUSES.get(letter, Status.DISPUTED) if letter else order_status
    codes = _codes(obx, 3) or (f"({obx.text(3, 2)})",)
    unit = _unit(obx)
    if obx.text(5) == ERASED and status is not Status.WRONG_PATIENT and letter != "X":
        status = Status.DELETED
    if letter in ("I", "N", "O", "X") or status in (Status.DELETED, Status.WRONG_PATIENT):
        return [Result(codes, "", "", status, stamp)]
    values = [raw for raw in obx.repeats(5) if raw.strip()] or [""]
    return [Result(codes, _value(obx.text(2), raw), unit, status, stamp) for raw in values]


def _value(kind: str, raw: str) -> str:
    """What cannot be put in the laboratory's usual words is left whole, and so is refused."""
    if kind == "SN" and (parts := _STRUCTURED_NUMBER.fullmatch(raw.strip())):
        return unescape("".join(parts.groups("")))
    if kind in ("CE", "CNE", "CWE") and (words := component(raw, 2) or component(raw, 9)):
        return words
    return unescape(raw.rstrip("^")).strip()


def _unit(obx: Segment) -> str:
    if power := _UNESCAPED_POWER.match(obx.repeats(6)[0]):
        return unescape(power[0]).strip()
    return _unless_erased(obx.text(6) or obx.text(6, 2))
