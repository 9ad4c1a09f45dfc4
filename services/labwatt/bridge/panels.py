"""Holds one order's current results, and applies each report to them. Nothing here does I/O."""

from dataclasses import dataclass, field, replace

from labwatt.bridge.hl7 import ErrorCode, MessageError
from labwatt.bridge.observations import AMENDING, RETRACTED, Observation, ResultStatus
from labwatt.bridge.oru import Report
from labwatt.bridge.pooling import PooledOrder
from labwatt.bridge.specimens import UnfitReason
from labwatt.bridge.timestamps import Timestamps

MAX_RESULTS_PER_ORDER = 5000
_PLACERS_REMEMBERED = 10

_PRECEDENCE = {
    ResultStatus.PRELIMINARY: 0,
    ResultStatus.FINAL: 1,
    ResultStatus.CORRECTED: 2,
    ResultStatus.DISPUTED: 2,
}


@dataclass(frozen=True)
class Panel:
    """One order's current results, by observation code."""

    status: ResultStatus
    stamp: Timestamps
    results: dict[str, Observation] = field(default_factory=dict)
    # These codes first came as a correction, so what they correct may have had another code.
    corrected_unseen: tuple[str, ...] = ()
    # A confirmation (OBX-11 U) and the value that it confirms may arrive in either order. So for
    # each code, these keep the newest value while it is preliminary, and the newest confirmation.
    preliminary: dict[str, Observation] = field(default_factory=dict)
    confirmations: dict[str, Observation] = field(default_factory=dict)
    unfit: UnfitReason | None = None
    # The digest of each placer number that results came under, since an order may be placed twice.
    placer_keys: tuple[str, ...] = ()
    # When a cancellation was asked for. The results are kept, in case it cannot be carried out.
    cancel_request: Timestamps | None = None
    # A report has said in OBR-25 that the order is final, and its results are still held.
    was_whole: bool = False
    # The newest report says that the order is not final, whatever an earlier one said.
    is_open: bool = False
    pooled: PooledOrder | None = None

    @property
    def is_complete(self) -> bool:
        """Whether the panel holds all that the laboratory will report on the order."""
        pending = any(each.status is ResultStatus.PRELIMINARY for each in self.results.values())
        return self.was_whole and not (self.is_open or pending or self.cancelled)

    @property
    def cancelled(self) -> bool:
        """Whether the order is cancelled, or its cancellation has been requested."""
        return self.status is ResultStatus.DELETED or self.cancel_request is not None

    def is_other_order_than(self, report: Report) -> bool:
        """Returns whether both have placer numbers of their own, and these differ."""
        placer_keys = set(self.placer_keys) - {report.filler_key}
        return bool(placer_keys and report.distinct_placer_key) and (
            report.placer_key not in placer_keys
        )

    def without_values(self) -> "Panel":
        """Returns the panel with all that is known of the order, and none of its results."""
        return replace(
            self, results={}, corrected_unseen=(), preliminary={}, confirmations={}, was_whole=False
        )


def updated_panel(old: Panel | None, report: Report, lost_values: bool, repeated: bool) -> Panel:
    """Returns the panel after a report, which must hold one result for each code.

    `repeated` says that the same report came before, and `lost_values` that values were purged.
    """
    if old is None or _starts_again(old, report, repeated):
        old = Panel(ResultStatus.PRELIMINARY, report.stamp, unfit=old.unfit if old else None)
    late = repeated or report.stamp.before(old.stamp)
    if old.unfit and report.has_specimen_segment and report.results and not (report.unfit or late):
        # This is a new specimen, so no value of the unfit one may be scored with it.
        old = replace(old.without_values(), unfit=None)
    panel = replace(
        old,
        stamp=old.stamp if late else report.stamp,
        unfit=report.unfit or old.unfit,
        placer_keys=_placer_keys(old, report),
        pooled=_pooled(old, report, late),
    )
    if report.only_asks_to_cancel:
        is_outdated = old.cancel_request and report.stamp.before(old.cancel_request)
        return old if is_outdated else replace(panel, stamp=old.stamp, cancel_request=report.stamp)
    if report.status in RETRACTED:
        return replace(panel.without_values(), status=report.status)
    if old.status in RETRACTED and (late or not report.results):
        return old
    finished = old.status is ResultStatus.FINAL or report.status is not ResultStatus.PRELIMINARY
    panel = _copy(panel, ResultStatus.FINAL if finished else ResultStatus.PRELIMINARY)
    unseen = list(old.corrected_unseen)
    for new in report.results:
        code = new.codes[0]
        is_unseen = code not in old.results
        if is_unseen and old.results and new.status in AMENDING:
            unseen.append(code)
        if is_unseen and late and lost_values:
            panel.results[code] = _disputed(new)
        else:
            _add(panel, new, repeated)
    if len(panel.results) > MAX_RESULTS_PER_ORDER:
        sentence = f"An order has over {MAX_RESULTS_PER_ORDER} results: check OBR-3 and OBX-3."
        raise MessageError(ErrorCode.DATA_TYPE_ERROR, sentence)
    return replace(
        panel,
        corrected_unseen=tuple(unseen),
        was_whole=panel.was_whole or report.is_whole,
        is_open=old.is_open if late else report.status is ResultStatus.PRELIMINARY,
    )


def _pooled(old: Panel, report: Report, late: bool) -> PooledOrder | None:
    """Returns the order's place in its pool. A cancellation may give no filler number."""
    if not (report.pooled and report.accession) or (old.pooled and (late or not report.results)):
        return old.pooled
    return report.pooled.after(old.pooled)


def reinstated_panel(panel: Panel, report: Report) -> Panel:
    """Returns the panel after the laboratory has said that it is unable to cancel the order."""
    if panel.cancel_request is None or report.stamp.before(panel.cancel_request):
        return panel
    # With no results there is nothing to answer, so the request stays. Its times are emptied, so
    # that any results that come will start the order again.
    return replace(panel, cancel_request=None if panel.results else Timestamps())


def _starts_again(old: Panel, report: Report, repeated: bool) -> bool:
    """Returns whether these are results of an order that follows or repeats a cancelled one."""
    if not (old.cancelled and report.results) or repeated or report.status in RETRACTED:
        return False
    is_late = report.stamp.before(old.stamp) or report.stamp.before(
        old.cancel_request or Timestamps()
    )
    return old.is_other_order_than(report) or not is_late


def _placer_keys(old: Panel, report: Report) -> tuple[str, ...]:
    if report.placer_key in ("", *old.placer_keys) or (old.placer_keys and not report.results):
        return old.placer_keys
    return (*old.placer_keys, report.placer_key)[-_PLACERS_REMEMBERED:]


def joined_panel(first: Panel | None, second: Panel) -> Panel:
    """Returns one panel for an order that was reported under two identifiers of a patient."""
    if first is None or second.status in RETRACTED or second.cancelled:
        return second
    if first.status in RETRACTED or first.cancelled:
        return first
    panel = _copy(
        first, ResultStatus.FINAL if first.status is ResultStatus.FINAL else second.status
    )
    for result in (*second.results.values(), *second.confirmations.values()):
        _add(panel, result, repeated=False)
    # If the second panel corrects a code that the first lacks, the original may have had another
    # code.
    unseen = [
        code
        for code, result in second.results.items()
        if first.results and code not in first.results and result.status in AMENDING
    ]
    return replace(
        panel,
        stamp=first.stamp if second.stamp.before(first.stamp) else second.stamp,
        corrected_unseen=(*first.corrected_unseen, *second.corrected_unseen, *unseen),
        unfit=first.unfit or second.unfit,
        is_open=first.is_open or second.is_open,
        placer_keys=tuple(dict.fromkeys(first.placer_keys + second.placer_keys)),
    )


def _copy(panel: Panel, status: ResultStatus) -> Panel:
    """Returns a copy of the panel, whose dictionaries `_add` may change."""
    return replace(
        panel,
        status=status,
        results=dict(panel.results),
        preliminary=dict(panel.preliminary),
        confirmations=dict(panel.confirmations),
    )


def _add(panel: Panel, new: Observation, repeated: bool) -> None:
    """Adds one observation to the panel, in place."""
    code = new.codes[0]
    if new.status is ResultStatus.CONFIRMED and not new.text:
        _add_confirmation(panel, new)
        return
    if new.status is ResultStatus.CONFIRMED:
        new = replace(new, status=ResultStatus.FINAL)
    newest = panel.preliminary.get(code) or panel.results.get(code)
    is_newest = not repeated and not (newest and new.stamp.before(newest.stamp))
    panel.results[code] = _current(panel.results.get(code), new, repeated)
    if not is_newest:
        return
    if new.status is not ResultStatus.PRELIMINARY:
        panel.preliminary.pop(code, None)
        return
    panel.preliminary[code] = new
    confirmation = panel.confirmations.get(code)
    if confirmation is None or confirmation.stamp.before(new.stamp):
        return
    if new.stamp.before(confirmation.stamp):
        _confirm(panel, new, confirmation)
    elif not new.has_value_of(panel.results[code]):
        # The times do not show whether the confirmation was of this value or of the last one.
        panel.results[code] = _disputed(panel.results[code])


def _add_confirmation(panel: Panel, confirmation: Observation) -> None:
    """Applies an OBX-11 U with no value, which makes the preliminary value before it final."""
    code = confirmation.codes[0]
    earlier = panel.confirmations.get(code)
    if earlier and confirmation.stamp.before(earlier.stamp):
        return
    panel.confirmations[code] = confirmation
    # The result is awaited until its value comes. The placeholder has no time, so that any value
    # replaces it.
    awaited = replace(confirmation, status=ResultStatus.PRELIMINARY, stamp=Timestamps())
    current = panel.results.setdefault(code, awaited)
    newest = panel.preliminary.get(code, current)
    if newest.status is ResultStatus.PRELIMINARY and not confirmation.stamp.before(newest.stamp):
        _confirm(panel, newest, confirmation)
    elif confirmation.invalid_flag:
        panel.results[code] = replace(current, invalid_flag=confirmation.invalid_flag)


def _confirm(panel: Panel, value: Observation, confirmation: Observation) -> None:
    code = value.codes[0]
    final = replace(
        value,
        status=ResultStatus.FINAL if value.text else ResultStatus.PRELIMINARY,
        stamp=confirmation.stamp if value.text else value.stamp,
        invalid_flag=confirmation.invalid_flag or value.invalid_flag,
    )
    panel.preliminary[code] = value
    panel.results[code] = _current(panel.results[code], final, repeated=False)


def _current(old: Observation | None, new: Observation, repeated: bool) -> Observation:
    """Returns the observation that holds, going by status first and then by time.

    Where those contradict the order of arrival, neither value wins and the result is disputed.
    """
    if old is None or new.status in (ResultStatus.DELETED, ResultStatus.DISPUTED):
        return new
    late = repeated or new.stamp.before(old.stamp)
    if old.status is ResultStatus.DELETED:
        return old if late or new.status is ResultStatus.PRELIMINARY else new
    gain = _PRECEDENCE[new.status] - _PRECEDENCE[old.status]
    if gain > 0 or (gain == 0 and not late):
        return new
    newer = not repeated and old.stamp.before(new.stamp)
    superseded = new.status is ResultStatus.PRELIMINARY or (gain < 0 and not newer)
    if new.has_value_of(old):
        # The new comments are kept, since one of them may offer another value.
        return old if late else replace(old, comments=new.comments or old.comments)
    return old if superseded else _disputed(old)


def _disputed(result: Observation) -> Observation:
    return replace(result, status=ResultStatus.DISPUTED)
