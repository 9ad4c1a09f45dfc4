"""Applies one message's events to the queue, along with earlier events that bear on them."""

import sqlite3
from collections.abc import Sequence

from labwatt.bridge.accession import apply_report, holds_order_of
from labwatt.bridge.adt import PatientUpdate
from labwatt.bridge.cancellations import Cancellation, cancel, matching_orders, opens_a_case
from labwatt.bridge.cases import Accession, AnswerKind, Arrival
from labwatt.bridge.events import Event, TaskReport
from labwatt.bridge.identifiers import same_patient
from labwatt.bridge.oru import Report
from labwatt.bridge.patient_updates import apply_update, check_unambiguous, is_earlier_merge_of
from labwatt.bridge.recent_events import RecentEvents
from labwatt.bridge.stored_accessions import AccessionChanges, StoredAccession


class Intake:
    """Takes in one message, within its transaction."""

    def __init__(self, sql: sqlite3.Connection, arrival: Arrival) -> None:
        self._arrival = arrival
        self._accessions = AccessionChanges(sql, arrival.now)
        self._recent = RecentEvents(sql, arrival.now)

    def add(self, events: Sequence[Event], is_new: bool) -> set[str]:
        """Stores what the events change, and returns the keys of the accessions that they concern.

        `is_new` is false for a message that is sent again.
        """
        for event in events:
            match event:
                case TaskReport():
                    self._add_report(event, is_new)
                case Cancellation() if is_new:
                    self._add_cancellation(event)
                case PatientUpdate() if is_new:
                    self._add_update(event)
        self._accessions.write()
        return self._accessions.concerned()

    def _add_report(self, event: TaskReport, is_new: bool) -> None:
        """Applies a report, and then any updates and cancellations that arrived ahead of it."""
        report, task, arrival = event.report, event.task, self._arrival
        old = self._accession_for(report, task)
        cases = apply_report(old.cases, event.order, report, arrival) if is_new else old.cases
        if cases != old.cases:
            for update in self._updates_for(report, cases):
                if task in update.tasks:
                    cases = apply_update(cases, update, arrival.now)
            self._accessions.put(old, self._with_later_cancellations(cases, report, task))
            return
        if is_new:
            self._accessions.put(old, cases)  # Nothing changes, but the message is kept with it.
        if any(case.told and case.told.kind is not AnswerKind.PREDICTION for case in cases):
            self._accessions.make_due(old)

    def _accession_for(self, report: Report, task: str) -> StoredAccession:
        """Returns the accession that already holds the report's order, or else its pool's.

        A correction may leave out or change the number that its order was pooled by, and must
        still replace the values that it corrects.
        """
        own = self._accessions.of(report, task)
        if any(holds_order_of(case, report) for case in own.cases):
            return own
        for stored in self._accessions.indexed_under([report.filler_key], [task]):
            if any(holds_order_of(case, report) for case in stored.cases):
                return stored
        return own

    def _add_cancellation(self, cancellation: Cancellation) -> None:
        """Applies a cancellation, and keeps it for results that may still be on their way."""
        report, task, order = cancellation.report, cancellation.task, cancellation.order
        own = self._accessions.of(report, task)
        found = {own.key: own}
        for each in self._accessions.indexed_under(cancellation.number_keys, [task]):
            found[each.key] = each
        changes = []
        for old in found.values():
            if matching_orders(old.cases, cancellation):
                changes.append((old, cancel(old.cases, cancellation, self._arrival)))
        if not changes and order and opens_a_case(own.cases, cancellation):
            changes.append((own, apply_report(own.cases, order, report, self._arrival)))
        for old, cases in changes:
            self._accessions.put(old, self._with_later_cancellations(cases, report, task))
        self._recent.keep_cancellation(cancellation)

    def _with_later_cancellations(self, cases: Accession, report: Report, task: str) -> Accession:
        """Returns the cases after the cancellations that were sent later but came first."""
        for later in self._recent.cancellations_about({report.placer_key, report.filler_key}, task):
            if report.stamp.before(later.report.stamp):
                cases = cancel(cases, later, self._arrival, only_older=True)
        return cases

    def _add_update(self, update: PatientUpdate) -> None:
        found = self._accessions.indexed_under(update.number_keys, update.tasks)
        check_unambiguous(update, [case for each in found for case in each.cases])
        self._recent.keep_update(update)
        for old in found:
            self._accessions.put(old, apply_update(old.cases, update, self._arrival.now))

    def _updates_for(self, report: Report, cases: Accession) -> list[PatientUpdate]:
        """Returns the earlier updates that apply to the report's patient, oldest first."""
        updates: list[PatientUpdate] = []
        # The list grows with each patient that this one was merged into, and that merge's time.
        patients = [(report.identifiers, report.stamp)]
        for patient, since in patients:
            for update in self._recent.updates_about(patient):
                if update in updates or not same_patient(
                    patient, update.identifiers + update.merged
                ):
                    continue
                if since.before(update.stamp) or is_earlier_merge_of(update, report, cases):
                    updates.append(update)
                    if same_patient(patient, update.merged):
                        first = update.stamp if update.stamp.before(since) else since
                        patients.append((update.identifiers, first))
        return sorted(updates, key=lambda update: update.stamp.sent or 0)
