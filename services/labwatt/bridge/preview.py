"""Shows what a file's messages would produce, with a queue in memory and nothing sent."""

from collections.abc import Iterator

from labwatt.bridge.clock import Clock
from labwatt.bridge.config import Config, Destination
from labwatt.bridge.database import Database
from labwatt.bridge.decisions import Action
from labwatt.bridge.events import reports_in
from labwatt.bridge.hl7 import MessageError, parse, split_messages
from labwatt.bridge.inbox import Inbox
from labwatt.bridge.observations import Observation
from labwatt.bridge.oru import Report
from labwatt.bridge.outbox import Outbox
from labwatt.bridge.receiver import Receiver
from labwatt.bridge.scorer import Scorer
from labwatt.core.errors import UnavailableError
from labwatt.service.permissions import ANONYMOUS
from labwatt_client import Client, pb


class Preview:
    """A bridge for `--check`. Later messages build on earlier ones, as they would in the service.

    Without a gateway it shows how each message is read, and no answers.
    """

    def __init__(self, config: Config, gateway: Client | None) -> None:
        # The scorer writes HL7 only if there is a destination, so it is given a placeholder.
        self._config = config.model_copy(update={"destination": Destination(host="-", port=1)})
        database, clock = Database(None), Clock()
        inbox, self._outbox = Inbox(database, clock), Outbox(database)
        self._receiver = Receiver(config, inbox, lambda: False, clock)
        self._scorer = gateway and Scorer(
            self._config, inbox, self._outbox, lambda: gateway, clock, pb.PURPOSE_VERIFICATION
        )

    @property
    def rejected(self) -> int:
        """How many of the messages so far would be rejected."""
        return self._receiver.outcomes["rejected"]

    def lines(self, file: bytes) -> Iterator[str]:
        """Yields lines that show each message's reports, its acknowledgement and its answers."""
        for number, data in enumerate(split_messages(file) or [b""], 1):
            yield f"Message {number}"
            try:
                for report in reports_in(parse(data, self._config.encoding)):
                    yield from self._describe(report)
            except MessageError:
                pass  # The acknowledgement says why.
            yield from _shown("Acknowledgement", self._receiver.receive(data, ANONYMOUS))
            yield from self._answers()

    def _describe(self, report: Report) -> Iterator[str]:
        tasks = [
            name
            for name, mapping in self._config.tasks.items()
            if mapping.order_among(report.codes)
        ]
        feeds = f"feeds {', '.join(tasks)}" if tasks else "feeds no task"
        is_order_message = report.echo.header.text(9) != "ORU"
        if not tasks and (is_order_message or not report.codes):
            feeds = "is found by its number"
        yield f"  Order {'/'.join(report.codes)} of {report.accession!r} ({report.status}) {feeds}"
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
            yield from _shown("Answer", outgoing.message, self._config.encoding)
            self._outbox.finish(outgoing.control_id, None, 0)


def _line(result: Observation, remark: str) -> str:
    value = f"{result.text!r} {result.unit}".strip()
    return f"    {'/'.join(result.codes)} = {value} ({remark})"


def _shown(title: str, message: bytes | None, encoding: str | None = None) -> Iterator[str]:
    yield f"  {title}" if message else f"  {title}: none is due"
    for line in (message or b"").splitlines():
        yield f"    {line.decode(encoding or 'utf-8', 'replace')}"
