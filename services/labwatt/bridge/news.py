"""What a message means for the configured tasks: results, cancellations and patients' details."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from labwatt.bridge.cancellations import Cancellation
from labwatt.bridge.comments import one_per_code
from labwatt.bridge.config import Config, Rule
from labwatt.bridge.hl7 import Fault, Message, MessageError, Segment
from labwatt.bridge.observations import Status
from labwatt.bridge.oru import Report, read_cancellations, read_reports
from labwatt.bridge.patients import MERGE_EVENTS, UPDATE_EVENTS, PatientUpdate, read_updates
from labwatt.bridge.specimens import Unfit
from labwatt.service.permissions import Caller

# By message type. Before HL7 2.3.1 an order message often gives no event.
_EVENTS = {
    "ORU": ("R01",),
    "ORM": ("O01", ""),
    "OML": ("O21", "O33", "O35"),
    "ORR": ("O02", ""),
    "ORL": ("O22", "O34", "O36"),
    "ADT": (*UPDATE_EVENTS, *MERGE_EVENTS),
}


@dataclass(frozen=True)
class Feed:
    """A report, and the task that it feeds as this order."""

    task: str
    order: str
    report: Report


News = Feed | Cancellation | PatientUpdate


def check_type(header: Segment) -> None:
    """Raises `MessageError` unless the bridge takes messages of this type."""
    if header.text(9, 2) not in _EVENTS.get(header.text(9), ()):
        sentence = "Only ORU R01, orders, and patient updates and merges are taken: see MSH-9."
        raise MessageError(Fault.UNSUPPORTED_MESSAGE_TYPE, sentence)


def reports_in(message: Message) -> list[Report]:
    """The reports of a result message, or the cancellations of any other."""
    is_result = message.header.text(9) == "ORU"
    return read_reports(message) if is_result else read_cancellations(message)


def read_news(message: Message, config: Config, caller: Caller) -> list[News]:
    """All that the message says about the tasks. Raises `MessageError` if it cannot be filed."""
    if message.header.text(9) == "ADT":
        tasks = tuple(filter(caller.may_use, config.tasks))
        if not tasks:
            raise _barred(caller, next(iter(config.tasks)))
        return list(read_updates(message, tasks))
    news: list[News] = []
    is_result = message.header.text(9) == "ORU"
    for report in reports_in(message):
        news.extend(_news_of(report, is_result, config, caller))
    return news


def _news_of(report: Report, is_result: bool, config: Config, caller: Caller) -> Iterator[News]:
    is_cancellation = report.status is Status.DELETED or not is_result
    can_be_filed = bool(report.accession and report.patient)
    for task, rule in config.tasks.items():
        if not (order := rule.order_among(report.codes)):
            may_be_meant = is_cancellation and not _is_other_test(report, is_result, rule, config)
            if may_be_meant and caller.may_use(task):
                yield Cancellation(task, None, report)
        elif not caller.may_use(task):
            raise _barred(caller, task)
        elif is_cancellation and (can_be_filed or not is_result):
            yield Cancellation(task, order, report)
        elif can_be_filed:
            if report.is_unable_to_cancel:
                yield Cancellation(task, order, report)
            results = one_per_code(report.results, config.comment_prefixes)
            yield Feed(task, order, replace(report, results=tuple(results)))
        elif report.unfit is not Unfit.NOT_A_PATIENTS:
            place = "PID-3" if report.accession else "OBR-3"
            sentence = f"{place} is empty, so an answer could not be filed."
            raise MessageError(Fault.REQUIRED_FIELD_MISSING, sentence)


def _is_other_test(report: Report, is_result: bool, rule: Rule, config: Config) -> bool:
    """Of a code that is none of the rule's orders. A test may be ordered under a second code."""
    if is_result:
        return bool(report.codes)
    ignored = {code.casefold() for code in rule.ignore}
    return any(code.casefold() in ignored for code in report.codes) or any(
        other.order_among(report.codes) for other in config.tasks.values()
    )


def _barred(caller: Caller, task: str) -> MessageError:
    sentence = f"{caller.name} may not use {task}: add it in the callers file."
    return MessageError(Fault.UNKNOWN_KEY_IDENTIFIER, sentence)
