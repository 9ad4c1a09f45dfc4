"""Finds the orders that a cancellation refers to, and applies it. Nothing here does I/O."""

from dataclasses import dataclass, replace

from labwatt.bridge.accession import is_of_patient, is_outdated_resend, with_report_seen
from labwatt.bridge.cases import Accession, Arrival, Case, assuming_a_prediction, order_code
from labwatt.bridge.filing import echo_for
from labwatt.bridge.hl7 import read_time
from labwatt.bridge.identifiers import number_keys
from labwatt.bridge.observations import ResultStatus
from labwatt.bridge.oru import Report
from labwatt.bridge.panels import Panel, reinstated_panel, updated_panel


@dataclass(frozen=True)
class Cancellation:
    """A report that cancels an order, or says that a request to cancel it has failed."""

    task: str
    # The order is None if the message gives no order code, or one that is not configured.
    order: str | None
    report: Report

    @property
    def number_keys(self) -> set[str]:
        """The digests of the cancellation's placer and filler numbers."""
        return {self.report.placer_key, self.report.filler_key} - {""}


def matching_orders(
    accession: Accession, cancellation: Cancellation
) -> tuple[int, list[str]] | None:
    """Returns the position of the case that a cancellation fits best, and the orders that it means.

    It returns None if the cancellation refers to no order of this accession.
    """
    report, fits = cancellation.report, []
    # A case that was purged in format version 1 has no sender or filler key. It was found by both
    # of those, so the cancellation's own stand in.
    sender = max((case.sender for case in accession), default="") or report.sender
    filler_key = max((case.filler_key for case in accession), default="") or report.filler_key
    is_own_sender = sender == report.sender
    for position, case in enumerate(accession):
        orders = []
        for order, panel in case.panels.items():
            if report.filler_key not in ("", case.filler_key_of(panel) or filler_key):
                continue
            may_be_the_test = cancellation.order in (None, order, order_code(order))
            if may_be_the_test and _matches_order(case, panel, cancellation, is_own_sender):
                orders.append(order)
        if orders:
            rank = (
                is_of_patient(case, report),
                _has_patient(case, report),
                # A deletion that arrived before its results has already opened a case of its own.
                _deletes_results_of(case, cancellation) and not case.cancelled,
                case.has_order_of(report),
                _has_day(case, report),
            )
            fits.append((rank, position, orders))
    return max(fits)[1:] if fits else None


def cancel(
    accession: Accession, cancellation: Cancellation, arrival: Arrival, only_older: bool = False
) -> Accession:
    """Returns the accession after a cancellation.

    With `only_older`, an order that has been reported on since the cancellation is left alone.
    """
    matching = matching_orders(accession, cancellation)
    if matching is None:
        return accession
    position, orders = matching
    case, report = accession[position], cancellation.report
    if is_outdated_resend(case, report):
        return accession
    panels = dict(case.panels)
    for order in orders:
        if only_older and not panels[order].stamp.before(report.stamp):
            continue
        if report.is_unable_to_cancel:
            panels[order] = reinstated_panel(panels[order], report)
        else:
            panels[order] = updated_panel(panels[order], report, case.lost_values, repeated=False)
    if panels == case.panels:
        return accession
    # A purged case can be answered only if the message gives its patient and number again.
    echo = case.echo
    if echo is None and report.accession and _has_patient(case, report):
        echo = echo_for(case, report)
    case = replace(with_report_seen(case, report), panels=panels, echo=echo, changed_at=arrival.now)
    if not report.is_unable_to_cancel:
        case = assuming_a_prediction(case, arrival, released=True)
    return (*accession[:position], case, *accession[position + 1 :])


def opens_a_case(accession: Accession, cancellation: Cancellation) -> bool:
    """Returns whether a cancellation of no known order may be of one that the queue has lost."""
    report, order = cancellation.report, cancellation.order
    if report.is_unable_to_cancel or not (order and report.accession and report.patient):
        return False
    for case in accession:
        if order in case.panels and is_of_patient(case, report):
            return False  # It cancels a duplicate order, and must not erase the other's answer.
    return report.collected is not None or report.is_in_result_message


def _matches_order(
    case: Case, panel: Panel, cancellation: Cancellation, is_own_sender: bool
) -> bool:
    """Returns whether the cancellation refers to this order.

    The caller has checked that any filler number in the cancellation is the order's own.
    """
    report = cancellation.report
    if panel.is_other_order_than(report):
        return _deletes_results_of(case, cancellation) and not report.stamp.before(panel.stamp)
    if not report.filler_key and not case.may_be_from(report.collected):
        return False  # Each occurrence of a standing order has the same placer number.
    has_patient = _has_patient(case, report)
    has_placer = report.distinct_placer_key in panel.placer_keys and (
        has_patient or case.is_recent_for(report)
    )
    if report.codes and cancellation.order is None and not (has_placer and report.filler_key):
        # Other tests share the specimen's filler number, or the requisition's placer number.
        return False
    if has_patient + has_placer + bool(report.filler_key) >= 2:
        return True
    # Order numbers are reused, and other systems have their own. One number alone is therefore
    # enough only if nothing else in the message contradicts it.
    if report.patient:
        return is_own_sender and bool(report.filler_key) and _has_day(case, report)
    return is_own_sender and (has_placer or bool(report.filler_key))


def _deletes_results_of(case: Case, cancellation: Cancellation) -> bool:
    """Returns whether the laboratory's own ORU deletes this specimen's results.

    Such a message is about the results, so its placer number does not matter.
    """
    report = cancellation.report
    is_deletion = report.is_in_result_message and report.status is ResultStatus.DELETED
    names_the_test = bool(cancellation.order and report.filler_key)
    is_same_specimen = _has_patient(case, report) and case.may_be_from(report.collected)
    return is_deletion and names_the_test and is_same_specimen and case.sender == report.sender


def _has_patient(case: Case, report: Report) -> bool:
    """Returns whether the report names the case's patient.

    Together with an order number, a patient number is enough without its assigning authority.
    """
    shared_numbers = number_keys(case.identifiers) & number_keys(report.identifiers[:1])
    return bool(shared_numbers) or is_of_patient(case, report)


def _has_day(case: Case, report: Report) -> bool:
    """Returns whether the report may be of the case's day.

    An order that was never collected has no OBR-7, so the day of its message is used.
    """
    sent = read_time(report.echo.header.text(7))
    return case.may_be_from(report.collected or (sent.date() if sent else None))
