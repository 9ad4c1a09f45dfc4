"""What is known of one accession number, and how each report changes it. Nothing here does I/O.

The first half of the bridge's state machine; `verdicts` is the second.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum, auto

from labwatt.bridge.hl7 import Fault, MessageError
from labwatt.bridge.oru import Echo, Report, Result, Stamp, Status

MAX_RESULTS_PER_ORDER = 5000
MAX_PATIENTS_PER_ACCESSION = 100
_REPORTS_REMEMBERED = 100

_RETRACTED = (Status.DELETED, Status.WRONG_PATIENT)
_AMENDING = (Status.CORRECTED, *_RETRACTED)
_AUTHORITY = {Status.PRELIMINARY: 0, Status.FINAL: 1, Status.CORRECTED: 2, Status.DISPUTED: 2}


class Kind(StrEnum):
    PREDICTION = auto()
    REFUSAL = auto()
    WITHDRAWAL = auto()


@dataclass(frozen=True)
class Told:
    """An answer, as much of it as is needed to know whether it still holds."""

    kind: Kind
    digest: str
    value_count: int
    # `Case.changed_at` of what it answers.
    as_of: float
    # This or an earlier answer was a prediction, so the next prediction is a correction.
    ever_predicted: bool
    # It was only recorded, so the LIS has not heard it.
    in_trial: bool = False


@dataclass(frozen=True)
class Panel:
    """One order's current results, by code."""

    status: Status
    stamp: Stamp
    results: dict[str, Result] = field(default_factory=dict)
    # Codes that first came as a correction, so what they correct may have had another code.
    corrected_unseen: tuple[str, ...] = ()


@dataclass(frozen=True)
class Case:
    """One patient's specimen. Values never move between cases."""

    patient_digest: str
    collected: date | None
    changed_at: float = 0.0
    panels: dict[str, Panel] = field(default_factory=dict)
    birth: str = ""
    sex: str = ""
    # None once purged.
    echo: Echo | None = None
    # The last answer that may have reached the LIS.
    told: Told | None = None
    # Values were dropped, so a message that carries only what changed is not enough.
    lost_values: bool = False
    # A digest of each report, oldest first. A resend may have a new control id and time.
    seen: tuple[str, ...] = ()

    @property
    def wrong_patient(self) -> bool:
        return any(panel.status is Status.WRONG_PATIENT for panel in self.panels.values())

    @property
    def cancelled(self) -> bool:
        return all(panel.status is Status.DELETED for panel in self.panels.values())

    def may_be_from(self, day: date | None) -> bool:
        """Laboratories use a number again, but not on the same day."""
        return day is None or self.collected in (None, day)


# The cases of one sender's accession number for one task. Their positions never change.
Accession = tuple[Case, ...]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:32]


def receive(accession: Accession, order: str, report: Report, now: float) -> Accession:
    """`report` holds one result for each code: see `one_per_code`."""
    patient = digest(report.sender, report.accession, report.patient)
    cases = list(accession)
    if (position := _position(accession, patient, report)) is not None:
        cases[position] = _updated(cases[position], order, report, now)
        return tuple(cases)
    if sum(case.echo is not None for case in cases) >= MAX_PATIENTS_PER_ACCESSION:
        sentence = f"Over {MAX_PATIENTS_PER_ACCESSION} patients share this number: check OBR-3."
        raise MessageError(Fault.DATA_TYPE_ERROR, sentence)
    if report.status in _RETRACTED:
        # It names a patient who never had the specimen, so whoever has it is in doubt.
        retracted = {order: Panel(report.status, report.stamp)}
        cases = [
            replace(case, panels=case.panels | retracted, changed_at=now)
            if case.may_be_from(report.collected)
            else case
            for case in cases
        ]
    return (*cases, _updated(Case(patient, report.collected), order, report, now))


def purged(accession: Accession) -> Accession:
    """Without values or identifiers: enough to know a resend, a correction and a withdrawal."""
    return tuple(replace(_without_values(case), birth="", sex="", echo=None) for case in accession)


def one_per_code(results: Iterable[Result], comment_prefixes: tuple[str, ...]) -> list[Result]:
    """Of one message: drops a comment that repeats a code, and disputes a second value."""
    chosen: dict[str, Result] = {}
    for result in results:
        first = chosen.setdefault(result.codes[0], result)
        if result != first and not result.text.startswith(comment_prefixes):
            chosen[result.codes[0]] = replace(first, status=Status.DISPUTED)
    return list(chosen.values())


def _amends(report: Report) -> bool:
    return report.status in _AMENDING or any(each.status in _AMENDING for each in report.results)


def _content(report: Report) -> str:
    """All that it says, but for when it was sent."""
    results = [(each.codes, each.text, each.unit, each.status.value) for each in report.results]
    header = report.codes, report.status.value, report.collected, report.stamp.reported
    return digest(header, report.patient, report.birth, report.sex, results)


def _is_late(case: Case, report: Report) -> bool:
    return any(report.stamp.before(panel.stamp) for panel in case.panels.values())


def _position(accession: Accession, patient: str, report: Report) -> int | None:
    own = {n: case for n, case in enumerate(accession) if case.patient_digest == patient}
    content = _content(report)
    seen = [n for n, case in own.items() if content in case.seen]
    same_day = [n for n, case in own.items() if case.may_be_from(report.collected)]
    # What a correction corrects may be the day of collection itself.
    corrected = [n for n, case in own.items() if _amends(report) or _is_late(case, report)]
    return max(seen or same_day or corrected, default=None)


def _without_values(case: Case) -> Case:
    panels = {order: Panel(panel.status, panel.stamp) for order, panel in case.panels.items()}
    return replace(case, panels=panels, lost_values=True)


def _updated(case: Case, order: str, report: Report, now: float) -> Case:
    content = _content(report)
    repeated, late = content in case.seen, _is_late(case, report)
    if repeated and _is_only_a_resend(case, report, content):
        return case
    same_day = case.may_be_from(report.collected)
    if late and not same_day and report.status not in _RETRACTED:
        return case  # A later report has corrected the day.
    known = case if same_day else _without_values(case)
    panel = _panel(known.panels.get(order), report, known.lost_values, repeated)
    known = replace(known, panels=known.panels | {order: panel})
    if known.echo is None or not (late or repeated):
        known = replace(
            known,
            collected=report.collected or known.collected,
            birth=report.birth or known.birth,
            sex=report.sex or known.sex,
            echo=report.echo,
        )
    else:
        known = replace(known, birth=known.birth or report.birth, sex=known.sex or report.sex)
    seen = case.seen if repeated else (*case.seen, content)[-_REPORTS_REMEMBERED:]
    return replace(known, seen=seen, changed_at=case.changed_at if known == case else now)


def _is_only_a_resend(case: Case, report: Report, content: str) -> bool:
    """An earlier amendment may also be repeated on purpose, to undo the one that followed it."""
    overtaken = _is_late(case, replace(report, stamp=Stamp(report.stamp.reported)))
    return overtaken or content == case.seen[-1] or not _amends(report)


def _panel(old: Panel | None, report: Report, lost_values: bool, repeated: bool) -> Panel:
    old = old or Panel(Status.PRELIMINARY, report.stamp)
    late = repeated or report.stamp.before(old.stamp)
    stamp = old.stamp if late else report.stamp
    if report.status in _RETRACTED:
        return Panel(report.status, stamp)
    if old.status in _RETRACTED and (late or not report.results):
        return old
    results, unseen = dict(old.results), list(old.corrected_unseen)
    for new in report.results:
        current = results.get(code := new.codes[0])
        if current is None and old.results and new.status in _AMENDING:
            unseen.append(code)
        overtaken = late and lost_values and current is None
        results[code] = _disputed(new) if overtaken else _current(current, new, repeated)
    if len(results) > MAX_RESULTS_PER_ORDER:
        sentence = f"An order has over {MAX_RESULTS_PER_ORDER} results: check OBR-3 and OBX-3."
        raise MessageError(Fault.DATA_TYPE_ERROR, sentence)
    finished = old.status is Status.FINAL or report.status is not Status.PRELIMINARY
    return Panel(Status.FINAL if finished else Status.PRELIMINARY, stamp, results, tuple(unseen))


def _current(old: Result | None, new: Result, repeated: bool) -> Result:
    """Status decides, then time. Where they contradict the order of arrival, neither value wins."""
    if new.status is Status.CONFIRMED:
        if old and old.status is Status.PRELIMINARY and old.text and not new.text:
            return replace(old, status=Status.FINAL, stamp=new.stamp)
        new = replace(new, status=Status.FINAL if new.text else Status.PRELIMINARY)
    if old is None or new.status in (Status.DELETED, Status.DISPUTED):
        return new
    late = repeated or new.stamp.before(old.stamp)
    if old.status is Status.DELETED:
        return old if late or new.status is Status.PRELIMINARY else new
    gain = _AUTHORITY[new.status] - _AUTHORITY[old.status]
    if gain > 0 or (gain == 0 and not late):
        return new
    same_value = (new.text, new.unit) == (old.text, old.unit)
    newer = not repeated and old.stamp.before(new.stamp)
    superseded = new.status is Status.PRELIMINARY or (gain < 0 and not newer)
    return old if same_value or superseded else _disputed(old)


def _disputed(result: Result) -> Result:
    return replace(result, status=Status.DISPUTED)
