"""Reads the ORC and OBR groups of a message, as one report for each order."""

from dataclasses import dataclass, replace
from datetime import date

from labwatt.bridge.adt import BIRTH, SEX
from labwatt.bridge.digests import order_number_key, placer_number_key
from labwatt.bridge.hl7 import (
    Message,
    Segment,
    escape,
    read_time,
    sender_of,
    unless_erased,
)
from labwatt.bridge.identifiers import IdentifierChoice, Identifiers, patient_id, read_identifiers
from labwatt.bridge.observations import (
    AMENDING,
    RETRACTED,
    Observation,
    ResultStatus,
    read_codes,
    read_results,
)
from labwatt.bridge.order_groups import (
    UNABLE_TO_CANCEL,
    OrderGroup,
    cancels,
    request_groups,
    result_groups,
)
from labwatt.bridge.pooling import PooledOrder, Pooling
from labwatt.bridge.specimens import UnfitReason, why_unfit
from labwatt.bridge.timestamps import Timestamps, read_timestamps

ORDERING_DOCTOR = 16
RESULT_TYPES = ("ORU", "OUL")
_ORDER_STATUSES = {
    "": ResultStatus.FINAL,
    "F": ResultStatus.FINAL,
    "C": ResultStatus.CORRECTED,
    "D": ResultStatus.DELETED,
    "X": ResultStatus.DELETED,
    "W": ResultStatus.WRONG_PATIENT,
}
_REQUEST_TO_CANCEL = "CA"
# OBR-25: corrected, and corrected but not yet final.
_CORRECTED_ORDER = ("C", "M")


@dataclass(frozen=True)
class EchoedSegments:
    """The segments that an answer repeats from the message it answers, still escaped."""

    header: Segment
    patient: Segment
    order: Segment
    encoding: str
    visit: Segment | None = None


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
    # OBR-25 says in so many words that the order is final, and these are more than corrections.
    is_whole: bool = False
    # Where the site pools orders, these are the number that they share and this order's details.
    specimen: str = ""
    pooled: PooledOrder | None = None

    @property
    def pool_number(self) -> str:
        """The number under which the order is stored with the others of its specimen."""
        return self.specimen or self.accession

    @property
    def amends(self) -> bool:
        """Whether it corrects or retracts something that was reported before."""
        statuses = {self.status, *(each.status for each in self.results)}
        return self.corrects_order or not statuses.isdisjoint(AMENDING)

    @property
    def is_in_result_message(self) -> bool:
        """Whether it came in an ORU or OUL, and not in an order message."""
        return self.echo.header.text(9) in RESULT_TYPES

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
        return self.order_control == UNABLE_TO_CANCEL and self.status not in RETRACTED


def read_reports(
    message: Message, pooling: Pooling | None = None, choice: IdentifierChoice | None = None
) -> list[Report]:
    """Returns a report for each order of an ORU or OUL message."""
    # DSC says that the results go on in another message.
    is_whole = not message.first("DSC").raw(1)
    reports = [_report(message, order, pooling, choice) for order in result_groups(message)]
    return reports if is_whole else [replace(each, is_whole=False) for each in reports]


def read_cancellations(
    message: Message, pooling: Pooling | None, choice: IdentifierChoice | None
) -> list[Report]:
    """Returns the orders that an order message cancels, or says that it is unable to cancel."""
    reports = []
    for order in request_groups(message):
        report = _report(message, order, pooling, choice)
        is_cancelled = report.status is ResultStatus.DELETED
        if (is_cancelled and report.order_control != UNABLE_TO_CANCEL) or (
            report.is_unable_to_cancel
        ):
            reports.append(report)
    return reports


def _report(
    message: Message, order: OrderGroup, pooling: Pooling | None, choice: IdentifierChoice | None
) -> Report:
    request, patient, sender = order.request, order.patient, sender_of(message.header)
    stamp = read_timestamps(message.header, request.text(22))
    status = _ORDER_STATUSES.get(request.text(25).upper(), ResultStatus.PRELIMINARY)
    if cancels(order.control):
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
    filler = unless_erased(request.text(3) or order.control.text(3))
    specimen, pooled = pooling.read(order.segments, filler) if pooling else ("", None)
    echoed_order = _echoed_order(order)
    if specimen and not filler:
        # An analyser may know the specimen's number alone, so the answer is filed under that.
        echoed_order = echoed_order.with_fields({3: escape(specimen)})
    visit = order.visit if any(order.visit.fields[1:]) else None
    only_amends = bool(results) and all(each.status in AMENDING for each in results)
    return Report(
        sender=sender,
        accession=filler or specimen,
        placer_key=placer_number_key(unless_erased(request.text(2) or order.control.text(2))),
        order_control=order.control.text(1).upper(),
        patient=patient_id(patient, choice),
        identifiers=read_identifiers(sender, patient, choice),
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
        echo=EchoedSegments(message.header, patient, echoed_order, message.encoding, visit),
        is_whole=request.text(25).upper() == "F" and not only_amends,
        specimen=specimen,
        pooled=pooled,
    )


def _results(
    observations: list[Segment], order_status: ResultStatus, stamp: Timestamps
) -> list[Observation]:
    return [each for obx in observations for each in read_results(obx, order_status, stamp)]


def _echoed_order(order: OrderGroup) -> Segment:
    """Returns an OBR with only the order's numbers, its time of collection and its doctor."""
    request, control = order.request, order.control
    placer, filler = (request.raw(n) or control.raw(n) for n in (2, 3))
    numbers = Segment(("OBR", "", placer, filler, "", "", "", request.raw(7)))
    doctor = request.raw(ORDERING_DOCTOR) or control.raw(12)
    return numbers.with_fields({ORDERING_DOCTOR: doctor}) if doctor else numbers
