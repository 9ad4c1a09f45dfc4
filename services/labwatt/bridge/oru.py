"""Reads the ORC and OBR groups of a message, as one report for each order."""

from dataclasses import dataclass, field, replace
from datetime import date

from labwatt.bridge.adt import BIRTH, SEX
from labwatt.bridge.digests import order_number_key, placer_number_key
from labwatt.bridge.hl7 import (
    ErrorCode,
    Message,
    MessageError,
    Segment,
    read_time,
    sender_of,
    unless_erased,
)
from labwatt.bridge.identifiers import Identifiers, patient_id, read_identifiers
from labwatt.bridge.mllp import MAX_MESSAGE_BYTES
from labwatt.bridge.observations import (
    AMENDING,
    RETRACTED,
    Observation,
    ResultStatus,
    read_codes,
    read_results,
)
from labwatt.bridge.specimens import UnfitReason, why_unfit
from labwatt.bridge.timestamps import Timestamps, read_timestamps

_ORDER_STATUSES = {
    "": ResultStatus.FINAL,
    "F": ResultStatus.FINAL,
    "C": ResultStatus.CORRECTED,
    "D": ResultStatus.DELETED,
    "X": ResultStatus.DELETED,
    "W": ResultStatus.WRONG_PATIENT,
}
_CANCELLING_ORDER_CONTROLS = {"CA", "CR", "OC"}
_REQUEST_TO_CANCEL, _UNABLE_TO_CANCEL = "CA", "UC"
# OBR-25: corrected, and corrected but not yet final.
_CORRECTED_ORDER = ("C", "M")


@dataclass(frozen=True)
class EchoedSegments:
    """The MSH, PID and OBR that an answer repeats from the message it answers, still escaped."""

    header: Segment
    patient: Segment
    order: Segment
    encoding: str


@dataclass(frozen=True)
class Report:
    """One OBR and all that belongs to it, or an ORC that cancels an order without its OBR."""

    sender: str
    accession: str
    placer_key: str
    # This is ORC-1, such as CA for a request to cancel.
    order_control: str
    patient: str
    identifiers: Identifiers
    birth: str
    sex: str
    codes: tuple[str, ...]
    status: ResultStatus
    # OBR-25 says that the order is corrected, where an OBX speaks only for its own result.
    corrects_order: bool
    collected: date | None
    stamp: Timestamps
    results: tuple[Observation, ...]
    # An OBX after an SPM describes the specimen, and is no result of the order.
    about_specimen: tuple[Observation, ...]
    has_specimen_segment: bool
    unfit: UnfitReason | None
    echo: EchoedSegments

    @property
    def amends(self) -> bool:
        """Whether it corrects or retracts something that was reported before."""
        statuses = {self.status, *(each.status for each in self.results)}
        return self.corrects_order or not statuses.isdisjoint(AMENDING)

    @property
    def is_in_result_message(self) -> bool:
        """Whether it came in an ORU, and not in an order message."""
        return self.echo.header.text(9) == "ORU"

    @property
    def filler_key(self) -> str:
        """The digest of the filler number, which is the accession number."""
        return order_number_key(self.accession)

    @property
    def distinct_placer_key(self) -> str:
        """The digest of the placer number, or nothing if that only copies the filler number."""
        return "" if self.placer_key == self.filler_key else self.placer_key

    @property
    def only_asks_to_cancel(self) -> bool:
        """Whether the laboratory may yet answer that it is unable to cancel."""
        return self.status is ResultStatus.DELETED and self.order_control == _REQUEST_TO_CANCEL

    @property
    def is_unable_to_cancel(self) -> bool:
        """Whether the laboratory says that it could not cancel the order (ORC-1 UC)."""
        return self.order_control == _UNABLE_TO_CANCEL and self.status not in RETRACTED


@dataclass
class _Order:
    patient: Segment
    control: Segment
    request: Segment
    # SPM and SAC segments that came before the patient's first OBR, and so are of all its orders.
    shared_specimens: list[Segment] = field(default_factory=list)
    observations: list[Segment] = field(default_factory=list)
    specimens: list[Segment] = field(default_factory=list)
    specimen_observations: list[Segment] = field(default_factory=list)

    @property
    def has_specimen_segment(self) -> bool:
        return any(each.name == "SPM" for each in self.specimens)


def read_reports(message: Message) -> list[Report]:
    """Returns a report for each order of an ORU message."""
    return [_report(message, order) for order in _orders(message.segments)]


def read_cancellations(message: Message) -> list[Report]:
    """Returns the orders that an order message cancels, or says that it is unable to cancel.

    The OBX segments of an order message are not results, so they are not read.
    """
    segments = tuple(each for each in message.segments if each.name in ("MSH", "PID", "ORC", "OBR"))
    reports = []
    for order in _orders(segments):
        report = _report(message, order)
        cancels = (
            report.status is ResultStatus.DELETED and report.order_control != _UNABLE_TO_CANCEL
        )
        if cancels or report.is_unable_to_cancel:
            reports.append(report)
    return reports


def _orders(segments: tuple[Segment, ...]) -> list[_Order]:
    """Groups a message's segments by the order that they belong to."""
    orders: list[_Order] = []
    patient, control, current = Segment(("PID",)), Segment(("ORC",)), None
    shared_specimens: list[Segment] = []
    for segment in segments:
        match segment.name:
            case "PID":
                patient, control, current = segment, Segment(("ORC",)), None
                shared_specimens = []
            case "ORC":
                control = segment
                if _may_stand_alone(control):
                    orders.append(_Order(patient, control, Segment(("OBR",))))
            case "OBR":
                if _may_stand_alone(control):
                    orders.pop()  # The ORC does not stand alone after all.
                current = _Order(patient, control, segment, shared_specimens)
                orders.append(current)
                control = Segment(("ORC",))
            case "SPM" | "SAC":
                (current.specimens if current else shared_specimens).append(segment)
            case "OBX" if current and control.text(3) in ("", current.request.text(3)):
                _add_observation(current, segment)
            case "OBX":
                sentence = "An OBX belongs to no order: send its OBR before it."
                raise MessageError(ErrorCode.SEGMENT_SEQUENCE_ERROR, sentence)
    _check_shared_size(segments[0], orders)
    return orders


def _check_shared_size(header: Segment, orders: list[_Order]) -> None:
    """Refuses a message that would be too long if each order repeated the segments it shares.

    They are read for every order, and stored with each.
    """
    size = 0
    for order in orders:
        for segment in (header, order.patient, *order.shared_specimens):
            size += len(segment.fields) + sum(map(len, segment.fields))
        if size > MAX_MESSAGE_BYTES:
            sentence = "Too many orders share these MSH, PID and SPM segments: send fewer at once."
            raise MessageError(ErrorCode.DATA_TYPE_ERROR, sentence)


def _add_observation(order: _Order, observation: Segment) -> None:
    if not order.request.raw(4):
        sentence = "Results have no order code: send OBR-4, and escape any line break in OBR."
        raise MessageError(ErrorCode.REQUIRED_FIELD_MISSING, sentence)
    if order.has_specimen_segment:
        order.specimen_observations.append(observation)
    else:
        order.observations.append(observation)


def _cancels(control: Segment) -> bool:
    return control.text(1).upper() in _CANCELLING_ORDER_CONTROLS or control.text(5).upper() == "CA"


def _may_stand_alone(control: Segment) -> bool:
    return _cancels(control) or control.text(1).upper() == _UNABLE_TO_CANCEL


def _report(message: Message, order: _Order) -> Report:
    request, patient, sender = order.request, order.patient, sender_of(message.header)
    stamp = read_timestamps(message.header, request.text(22))
    status = _ORDER_STATUSES.get(request.text(25).upper(), ResultStatus.PRELIMINARY)
    if _cancels(order.control):
        status = ResultStatus.DELETED
    results = _results(order.observations, status, stamp)
    about_specimen = _results(order.specimen_observations, status, stamp)
    if any(result.status is ResultStatus.WRONG_PATIENT for result in results + about_specimen):
        status = ResultStatus.WRONG_PATIENT
    if not results:
        # These may be corrections of results from a sender that puts its SPM first. They cannot
        # be used, but nor can the values that they may correct.
        amended = [each for each in about_specimen if each.status in AMENDING]
        results = [replace(each, status=ResultStatus.DISPUTED) for each in amended]
    collected = read_time(request.text(7))
    return Report(
        sender=sender,
        accession=unless_erased(request.text(3) or order.control.text(3)),
        placer_key=placer_number_key(unless_erased(request.text(2) or order.control.text(2))),
        order_control=order.control.text(1).upper(),
        patient=patient_id(patient),
        identifiers=read_identifiers(sender, patient),
        birth=patient.text(BIRTH),
        sex=patient.text(SEX),
        codes=read_codes(request, 4),
        status=status,
        corrects_order=request.text(25).upper() in _CORRECTED_ORDER,
        collected=collected.date() if collected else None,
        stamp=stamp,
        results=tuple(results),
        about_specimen=tuple(about_specimen),
        has_specimen_segment=order.has_specimen_segment,
        unfit=why_unfit(request, order.shared_specimens + order.specimens),
        echo=EchoedSegments(message.header, patient, _echoed_order(order), message.encoding),
    )


def _results(
    observations: list[Segment], order_status: ResultStatus, stamp: Timestamps
) -> list[Observation]:
    return [each for obx in observations for each in read_results(obx, order_status, stamp)]


def _echoed_order(order: _Order) -> Segment:
    placer, filler = (order.request.raw(n) or order.control.raw(n) for n in (2, 3))
    return Segment(("OBR", "", placer, filler, "", "", "", order.request.raw(7)))
