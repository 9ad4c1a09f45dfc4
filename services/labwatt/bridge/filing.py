"""Chooses the order under which a case's answers are filed. Nothing here does I/O.

A correction or a withdrawal must reach the order that holds the prediction. So where a specimen's
orders are pooled, its answers stay with the first order that came.
"""

from dataclasses import replace

from labwatt.bridge.cases import AnswerKind, Arrival, Case, collected_since_start
from labwatt.bridge.hl7 import Segment
from labwatt.bridge.oru import ORDERING_DOCTOR, EchoedSegments, Report


def filed(case: Case, report: Report) -> Case:
    """Returns the case filed under the report's order, unless it must stay under another."""
    is_other_order = case.filler_key not in ("", report.filler_key)
    if is_other_order and _must_stay(case):
        return case
    if is_other_order and case.echo:
        case = replace(case, echo=replace(case.echo, order=report.echo.order))
    numbers = _order_numbers(report) if report.pooled else None
    return replace(case, filler_key=report.filler_key, filed_under=numbers or case.filed_under)


def doubting_new_order(
    before: Case, after: Case, report: Report, arrival: Arrival, is_late: bool
) -> Case:
    """Returns the case after a report, marked if the report's order may hold a lost prediction.

    A queue that was lost or restored may first hear of a specimen through another order than the
    one that holds its answer. The sign of that is an order that joins the pool out of turn.
    """
    joins = report.pooled and report.filler_key != after.filler_key
    if not joins or before.panels_of(report.filler_key) or collected_since_start(after, arrival):
        return after
    if not (is_late or report.amends or before.lacks_original or before.void):
        return after
    return replace(after, doubted_orders=(*after.doubted_orders, _order_numbers(report)))


def under_doubted_orders(case: Case) -> list[Case]:
    """Returns the case as it would be if it were filed under each of its doubted orders."""
    if case.echo is None:
        return []
    return [
        replace(case, echo=replace(case.echo, order=order), told=None)
        for order in case.doubted_orders
    ]


def echo_for(case: Case, report: Report) -> EchoedSegments:
    """Returns the segments that a case's answers repeat, once this report is its newest."""
    old, order = case.echo, report.echo.order
    if case.filler_key != report.filler_key:
        order = old.order if old else case.filed_under or order
    if old is None:
        return replace(report.echo, order=order)
    # A correction often leaves out the visit and the doctor, which the chart still needs.
    if (doctor := old.order.raw(ORDERING_DOCTOR)) and not order.raw(ORDERING_DOCTOR):
        order = order.with_fields({ORDERING_DOCTOR: doctor})
    return replace(report.echo, order=order, visit=report.echo.visit or old.visit)


def _order_numbers(report: Report) -> Segment:
    # The doctor is left out, since this is kept after the purge.
    return Segment(report.echo.order.fields[:ORDERING_DOCTOR])


def _must_stay(case: Case) -> bool:
    """Returns false if the case's order is cancelled, and never held a prediction."""
    told = case.told
    if told and (told.ever_predicted or told.kind is AnswerKind.PREDICTION):
        return bool(case.echo or case.filed_under)
    return not all(panel.cancelled for panel in case.panels_of(case.filler_key))
