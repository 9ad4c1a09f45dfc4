"""What the queue knows of one patient's specimen, and what the LIS has been told of it.

These records are stored as JSON, so the names of their fields are part of the queue's format.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum, auto

from labwatt.bridge.hl7 import Segment
from labwatt.bridge.identifiers import Identifiers
from labwatt.bridge.observations import ResultStatus
from labwatt.bridge.oru import EchoedSegments, Report
from labwatt.bridge.panels import Panel
from labwatt.bridge.specimens import UnfitReason
from labwatt.bridge.timestamps import Timestamps

# The laboratory's day may be one ahead of UTC's.
_ZONE_MARGIN = timedelta(days=1)
# After this long with no report, an order's placer number may have been given to another.
_PLACER_NUMBER_LIFE = timedelta(days=31)


class AnswerKind(StrEnum):
    """What an answer tells the LIS. A withdrawal erases an earlier prediction."""

    PREDICTION = auto()
    REFUSAL = auto()
    WITHDRAWAL = auto()


@dataclass(frozen=True)
class SentAnswer:
    """As much of an answer as is needed to tell whether it still holds."""

    kind: AnswerKind
    digest: str
    value_count: int
    # This is the `Case.changed_at` of the state that was answered.
    as_of: float
    # This or an earlier answer was a prediction, so the next prediction is a correction.
    ever_predicted: bool
    # The answer was only recorded in a silent trial, so the LIS has not received it.
    in_trial: bool = False
    # The audit log has the gateway's prediction or refusal under this id, if it is known.
    request_id: str = ""


# This stands for a prediction that the LIS may hold, although the queue has no record of it.
FORGOTTEN_PREDICTION = SentAnswer(AnswerKind.PREDICTION, "", 0, 0, ever_predicted=False)


@dataclass(frozen=True)
class Case:
    """One patient's specimen under an accession number. Values never move between patients."""

    # A digest of the sender, the accession number and the first patient identifier that came.
    patient_digest: str
    collected: date | None
    changed_at: float = 0.0
    panels: dict[str, Panel] = field(default_factory=dict)
    birth: str = ""
    sex: str = ""
    # The segments that an answer repeats. A purge sets them to None.
    echo: EchoedSegments | None = None
    # The last answer that may have reached the LIS.
    told: SentAnswer | None = None
    # Values were dropped, so a message that carries only what changed is not enough.
    lost_values: bool = False
    # A digest of each report, oldest first. A resend may have a new control id and time.
    seen: tuple[str, ...] = ()
    # The patient's current identifiers, which a merge changes.
    identifiers: Identifiers = ()
    # The sender, and the filler number of the order under which answers are filed.
    sender: str = ""
    filler_key: str = ""
    # The times of the last ADT message that was applied.
    update_stamp: Timestamps = field(default_factory=Timestamps)
    # `birth` and `sex` are from that message, and not from a report.
    has_updated_details: bool = False
    # The positions of other days' cases that may be this same specimen under another patient.
    rivals: tuple[int, ...] = ()
    # The case began with a correction of a report that has not arrived.
    lacks_original: bool = False
    # When `told` was last known to cover all that the LIS may hold.
    vouched_at: float = 0.0
    # Where orders are pooled, this OBR has the numbers of the one under which answers are filed.
    # It outlives a purge, because a withdrawal must reach that order whichever one is amended.
    filed_under: Segment | None = None
    # These have the numbers of other pooled orders, each of which is still to be sent a withdrawal
    # because it may hold a prediction that the queue has lost.
    doubted_orders: tuple[Segment, ...] = ()
    # An operator withdrew the answer, so nothing is scored until an operator undoes that.
    is_withdrawn_by_hand: bool = False

    @property
    def wrong_patient(self) -> bool:
        """Whether the laboratory has marked any of the results as wrong for this patient."""
        return any(panel.status is ResultStatus.WRONG_PATIENT for panel in self.panels.values())

    @property
    def cancelled(self) -> bool:
        """Whether every order on the specimen is cancelled."""
        return all(panel.cancelled for panel in self.panels.values())

    @property
    def unfit(self) -> set[UnfitReason]:
        """The reasons why the specimen must not be scored, if there are any."""
        return {panel.unfit for panel in self.panels.values() if panel.unfit}

    @property
    def void(self) -> bool:
        """Whether the laboratory has said that these are not this patient's results."""
        return self.wrong_patient or self.cancelled or UnfitReason.NOT_A_PATIENTS in self.unfit

    def may_be_from(self, day: date | None) -> bool:
        """Returns whether the specimen may have been collected on this day.

        Laboratories reuse an accession number, but not on the same day.
        """
        return day is None or self.collected in (None, day)

    def has_order_of(self, report: Report) -> bool:
        """Returns whether a report on the same accession also has one of its placer numbers."""
        key = report.distinct_placer_key
        return any(key in panel.placer_keys for panel in self.panels.values())

    def filler_key_of(self, panel: Panel) -> str:
        """Returns the digest of the filler number under which one of the panels came."""
        return panel.pooled.filler_key if panel.pooled else self.filler_key

    def panels_of(self, filler_key: str) -> list[Panel]:
        """Returns the panels that came under a filler number."""
        return [each for each in self.panels.values() if self.filler_key_of(each) == filler_key]

    def panel_name(self, order: str, report: Report) -> str:
        """Returns the key in `panels` for a report, which is usually its order code.

        A test that is repeated under a second filler number gets a panel of its own, so that
        neither result silently replaces the other.
        """
        first = self.panels.get(order)
        is_repeat = first and self.filler_key_of(first) not in ("", report.filler_key)
        return f"{order}|{report.filler_key}" if is_repeat else order

    def is_recent_for(self, report: Report) -> bool:
        """Returns whether the report came too soon for a placer number to have been reused."""
        stamps = (panel.stamp for panel in self.panels.values())
        return any(report.stamp.sent_within(_PLACER_NUMBER_LIFE, stamp) for stamp in stamps)

    def has_only_other_orders_than(self, report: Report) -> bool:
        """Returns whether the placer numbers show that a report is on none of the case's orders."""
        return all(panel.is_other_order_than(report) for panel in self.panels.values())

    def without_values(self) -> "Case":
        """Returns the case with none of its results."""
        panels = {order: panel.without_values() for order, panel in self.panels.items()}
        return replace(self, panels=panels, lost_values=True)


def order_code(panel_name: str) -> str:
    """Returns the order code in a key of `Case.panels`."""
    return panel_name.partition("|")[0]


# The cases of one sender's accession number for one task. Their positions never change.
Accession = tuple[Case, ...]


@dataclass(frozen=True)
class Arrival:
    """When a message arrived, and when the bridge that received it was started, in Unix time."""

    now: float
    started: float


def conflicting_cases(accession: Accession, case: Case) -> list[int]:
    """Returns the positions of other patients' cases that claim to be the same specimen."""
    return [
        position
        for position, other in enumerate(accession)
        if other.patient_digest != case.patient_digest
        and (position in case.rivals or other.may_be_from(case.collected))
        and not other.void
    ]


def purged(accession: Accession) -> Accession:
    """Returns the accession without its values and patient details.

    What remains is enough to recognise a resend, a correction and a withdrawal.
    """
    return tuple(replace(case.without_values(), birth="", sex="", echo=None) for case in accession)


def assuming_a_prediction(case: Case, arrival: Arrival, released: bool) -> Case:
    """Returns a case that is being amended, with any prediction that the queue may have lost.

    The queue may have been restored from a backup, or lost, before the bridge was last started. An
    older specimen may then have a prediction in the LIS that is not on record here. A needless
    withdrawal does no harm and a missing one does, so that prediction is taken to exist.

    `released` means that the whole order is amended, so the next prediction is a correction.
    """
    if case.vouched_at >= arrival.started or collected_since_start(case, arrival):
        return case
    case, told = replace(case, vouched_at=arrival.now), case.told
    if UnfitReason.NOT_A_PATIENTS in case.unfit:
        return case
    if told is None:
        return replace(case, told=replace(FORGOTTEN_PREDICTION, ever_predicted=released))
    if told.kind is AnswerKind.PREDICTION or told.in_trial:
        return case
    ever_predicted = told.ever_predicted or released
    return replace(
        case, told=SentAnswer(AnswerKind.PREDICTION, "", told.value_count, 0, ever_predicted)
    )


def collected_since_start(case: Case, arrival: Arrival) -> bool:
    """Returns whether the specimen is so new that only this run of the bridge has answered it."""
    first_day = datetime.fromtimestamp(arrival.started, UTC).date() + _ZONE_MARGIN
    # A day in the future shows that a clock is wrong, and so proves nothing.
    last_day = datetime.fromtimestamp(arrival.now, UTC).date() + _ZONE_MARGIN
    return case.collected is not None and first_day < case.collected <= last_day
