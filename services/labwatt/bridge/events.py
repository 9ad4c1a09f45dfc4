"""Reads what a message means for the configured tasks: results, cancellations and updates."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from labwatt.bridge.adt import PatientUpdate, read_updates
from labwatt.bridge.cancellations import Cancellation
from labwatt.bridge.comments import one_per_code
from labwatt.bridge.config import Config, TaskMapping
from labwatt.bridge.hl7 import ErrorCode, Message, MessageError
from labwatt.bridge.observations import RETRACTED, ResultStatus
from labwatt.bridge.oru import RESULT_TYPES, Report, read_cancellations, read_reports
from labwatt.bridge.specimens import UnfitReason
from labwatt.service.permissions import Caller

# Each cancellation or update is compared with the others of its number. This many allow for a
# standing order's daily occurrences for a year.
MAX_EVENTS_PER_NUMBER = 400


@dataclass(frozen=True)
class TaskReport:
    """A report of results, with the task that it feeds and the order code that matched."""

    task: str
    order: str
    report: Report


Event = TaskReport | Cancellation | PatientUpdate


def reports_in(message: Message, config: Config) -> list[Report]:
    """Returns the reports of a result message, or the cancellations of an order message."""
    read = read_reports if message.header.text(9) in RESULT_TYPES else read_cancellations
    return read(message, config.pooling, config.patient_id)


def read_events(message: Message, config: Config, caller: Caller) -> list[Event]:
    """Returns all that a message says about the configured tasks.

    It raises `MessageError` if the caller may not use a task, or an answer could not be filed.
    """
    events: list[Event] = []
    if message.header.text(9) == "ADT":
        tasks = tuple(filter(caller.may_use, config.tasks))
        if not tasks:
            raise _forbidden(caller, next(iter(config.tasks)))
        events += read_updates(message, tasks, config.patient_id)
    else:
        for report in reports_in(message, config):
            events += _events_of(report, config, caller)
    _check_repeats(events)
    return events


def _check_repeats(events: list[Event]) -> None:
    counts = Counter[tuple[str, str]]()
    for event in events:
        if not isinstance(event, TaskReport):
            task = event.task if isinstance(event, Cancellation) else ""
            counts.update((task, key) for key in event.number_keys)
    if max(counts.values(), default=0) > MAX_EVENTS_PER_NUMBER:
        sentence = (
            f"Over {MAX_EVENTS_PER_NUMBER} cancellations or updates share one number: "
            "send them in several messages."
        )
        raise MessageError(ErrorCode.DATA_TYPE_ERROR, sentence)


def _events_of(report: Report, config: Config, caller: Caller) -> Iterator[Event]:
    """Yields what one report means for each task."""
    is_result = report.is_in_result_message
    is_cancellation = report.status is ResultStatus.DELETED or not is_result
    can_be_filed = bool(report.accession and report.patient)
    for task, mapping in config.tasks.items():
        order = mapping.order_among(report.codes)
        if not order:
            may_be_meant = is_cancellation and not _is_other_test(
                report, is_result, mapping, config
            )
            if may_be_meant and caller.may_use(task):
                yield Cancellation(task, None, report)
        elif not caller.may_use(task):
            raise _forbidden(caller, task)
        elif is_cancellation and (can_be_filed or not is_result):
            yield Cancellation(task, order, report)
        elif can_be_filed:
            _check_patient_id(report, config)
            if report.is_unable_to_cancel:
                yield Cancellation(task, order, report)
            results = one_per_code(report.results, config.comment_prefixes)
            yield TaskReport(task, order, replace(report, results=tuple(results)))
        elif report.unfit is not UnfitReason.NOT_A_PATIENTS:
            place = "PID-3" if report.accession else "OBR-3"
            sentence = f"{place} is empty, so an answer could not be filed."
            raise MessageError(ErrorCode.REQUIRED_FIELD_MISSING, sentence)


def _check_patient_id(report: Report, config: Config) -> None:
    """Refuses results that lack the site's chosen identifier, unless they only retract."""
    is_exempt = report.status in RETRACTED or report.unfit is UnfitReason.NOT_A_PATIENTS
    if config.patient_id and not (is_exempt or config.patient_id.is_in(report.echo.patient)):
        sentence = "PID-3 has no identifier of the kind that the bridge's `patient_id` names."
        raise MessageError(ErrorCode.REQUIRED_FIELD_MISSING, sentence)


def _is_other_test(report: Report, is_result: bool, mapping: TaskMapping, config: Config) -> bool:
    """Returns whether a report whose code is not among the task's orders is of a different test.

    An unknown code in an order message proves nothing, as a test may be ordered under a second
    code.
    """
    if is_result:
        return bool(report.codes)
    ignored = {code.casefold() for code in mapping.ignore}
    return any(code.casefold() in ignored for code in report.codes) or any(
        other.order_among(report.codes) for other in config.tasks.values()
    )


def _forbidden(caller: Caller, task: str) -> MessageError:
    sentence = f"{caller.name} may not use {task}: add it in the callers file."
    return MessageError(ErrorCode.UNKNOWN_KEY_IDENTIFIER, sentence)
