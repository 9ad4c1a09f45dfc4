"""Shows what a file's messages would produce, with a queue in memory and nothing sent."""

from collections.abc import Iterator
from contextlib import suppress

from labwatt.bridge.clock import Clock
from labwatt.bridge.config import Config, Destination
from labwatt.bridge.database import Database
from labwatt.bridge.decisions import Action
from labwatt.bridge.events import read_events, reports_in
from labwatt.bridge.hl7 import MessageError, parse, parse_header, split_messages
from labwatt.bridge.inbox import Inbox
from labwatt.bridge.live_task import LiveTask
from labwatt.bridge.message_types import is_read
from labwatt.bridge.observations import Observation
from labwatt.bridge.oru import Report
from labwatt.bridge.outbox import Outbox
from labwatt.bridge.receiver import Receiver
from labwatt.bridge.scorer import Scorer
from labwatt.bridge.stored_accessions import read_accession
from labwatt.bridge.survey import FeedSurvey
from labwatt.core.errors import UnavailableError
from labwatt.service.permissions import ANONYMOUS
from labwatt_client import Client, pb


class Preview:
    """A bridge for `--check`. Later messages build on earlier ones, as they would in the service.

    Without a gateway it shows how each message is read, but no answers and nothing unmapped.
    """

    def __init__(self, config: Config, gateway: Client | None) -> None:
        # The scorer writes HL7 only if there is a destination, so it is given a placeholder.
        self._config = config.model_copy(update={"destination": Destination(host="-", port=1)})
        self._database, clock = Database(None), Clock()
        inbox, self._outbox = Inbox(self._database, clock), Outbox(self._database)
        self._receiver = Receiver(config, inbox, lambda: False, clock)
        self._scorer = gateway and Scorer(
            self._config, inbox, self._outbox, lambda: gateway, clock, pb.PURPOSE_VERIFICATION
        )
        tasks = {}
        if gateway:
            for name, mapping in config.tasks.items():
                tasks[name] = LiveTask(gateway.task(name), mapping)
        self._survey = FeedSurvey(tasks)

    @property
    def rejected(self) -> int:
        """How many of the messages so far would be rejected."""
        return self._receiver.outcomes["rejected"]

    def lines(self, file: bytes) -> Iterator[str]:
        """Yields lines that show each message's reports, its acknowledgement and its answers.

        The last lines count all that was unmapped, and draft its entries.
        """
        for number, data in enumerate(split_messages(file) or [b""], 1):
            yield f"Message {number}"
            with suppress(MessageError):  # The receiver meets the same error, and says why.
                yield from self._contents(data)
            reply, problem = self._receiver.take(data, ANONYMOUS)
            if problem:
                yield f"  Rejected: {problem}"
            yield from _shown("Acknowledgement", reply)
            yield from self._answers()
        with self._database.transaction() as sql:
            for stored in map(read_accession, sql.execute("SELECT * FROM accessions")):
                for case in stored.cases:
                    self._survey.add_case(stored.task, case)
        yield from self._survey.lines()

    def _contents(self, data: bytes) -> Iterator[str]:
        header = parse_header(data).header
        if not is_read(header):
            kind = f"{header.text(9)}^{header.text(9, 2)}"
            self._survey.other_types[kind] += 1
            yield f"  The type {kind} is not read"
            return
        message = parse(data, self._config.encoding)
        for report in reports_in(message, self._config):
            yield from self._describe(report)
        self._survey.add_events(read_events(message, self._config, ANONYMOUS))

    def _describe(self, report: Report) -> Iterator[str]:
        tasks = [
            name
            for name, mapping in self._config.tasks.items()
            if mapping.order_among(report.codes)
        ]
        codes = "/".join(report.codes)
        if tasks:
            feeds = f"feeds {', '.join(tasks)}"
        elif report.is_in_result_message and report.codes:
            feeds = "feeds no task"
            self._survey.other_orders[codes] += 1
        else:
            feeds = "is found by its number"
        yield f"  Order {codes} of {report.accession!r} ({report.status}) {feeds}"
        if report.pool_number != report.accession:
            yield f"    It is pooled under {report.pool_number!r}"
        for result in report.results:
            yield _line(result, result.status)
        for result in report.about_specimen:
            yield _line(result, "describes the specimen, and is not scored")
        if report.unfit:
            yield f"    The specimen is not scored ({report.unfit})"

    def _answers(self) -> Iterator[str]:
        while self._scorer and (decisions := self._scorer.process_next()):
            for problem in self._scorer.problems.values():
                raise UnavailableError(problem)
            yield from (
                f"  Waits: {each.reason}" for each in decisions if each.action is Action.WAIT
            )
        while outgoing := self._outbox.next(0):
            assert outgoing.message
            encoding = parse(outgoing.message, self._config.encoding).encoding
            yield from _shown("Answer", outgoing.message, encoding)
            self._outbox.finish(outgoing.control_id, None, 0)


def _line(result: Observation, remark: str) -> str:
    value = f"{result.text!r} {result.unit}".strip()
    return f"    {'/'.join(result.codes)} = {value} ({remark})"


def _shown(title: str, message: bytes | None, encoding: str = "utf-8") -> Iterator[str]:
    yield f"  {title}" if message else f"  {title}: none is due"
    for line in (message or b"").splitlines():
        yield f"    {line.decode(encoding, 'replace')}"
