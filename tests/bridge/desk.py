"""A bridge that a test drives step by step, against a real gateway."""

import tomllib
from contextlib import closing
from datetime import UTC, datetime

import hl7

from labwatt.bridge import scorer
from labwatt.bridge.clock import Clock
from labwatt.bridge.config import Config
from labwatt.bridge.database import Database
from labwatt.bridge.inbox import Inbox
from labwatt.bridge.interventions import Signature
from labwatt.bridge.outbox import Outbox, Rejection
from labwatt.bridge.receiver import Receiver
from labwatt.service.permissions import ANONYMOUS
from tests.bridge.lis import config, summary
from tests.support.bundles import probability

FIRST, CORRECTED = (f"{probability(row=(wbc, 6, 1)):.4f}" for wbc in (12, 2))
CORRECTION = {"WBC": ("2", "C")}
WITHDRAWN = ("D", '""')


# The mock LIS's specimens were collected a year before this.
START = datetime(2027, 1, 1, tzinfo=UTC)


class ManualClock(Clock):
    """A clock that moves only when a test changes `seconds`."""

    def __init__(self, seconds):
        self.seconds = seconds

    def now(self):
        return self.seconds

    def monotonic(self):
        return self.seconds


class Desk:
    """A bridge with no threads and no ports, on a clock that moves a millisecond a message."""

    def __init__(
        self,
        gateway,
        folder,
        rule='status = "F"',
        port=1,
        task="uti",
        clock=None,
        top="",
        orders=("UA",),
    ):
        self.clock = clock = clock or ManualClock(START.timestamp())
        self._folder = folder
        self.gateway, self.database = gateway, Database(folder)
        text = config(port=port, top=top, rule=rule).replace("tasks.uti", f"tasks.{task}")
        text = text.replace('"LIS|LAB"', '"LIS|LAB", "HIS|LAB"')
        text = text.replace('orders = ["UA"]', f"orders = {list(orders)}")
        self.config = settings = Config.model_validate(tomllib.loads(text))
        self.inbox, self.outbox = Inbox(self.database, clock), Outbox(self.database)
        self.receiver = Receiver(settings, self.inbox, lambda: False, clock)
        self.scorer = scorer.Scorer(settings, self.inbox, self.outbox, lambda: self.gateway, clock)

    def restarted(self, folder=None, **options):
        """A bridge that starts a second later, on the same queue unless another is given."""
        self.clock.seconds += 1
        return Desk(self.gateway, folder or self._folder, clock=self.clock, **options)

    def take(self, *messages):
        for message in messages:
            self.clock.seconds += 0.001
            assert b"MSA|AA|" in self.receiver.receive(message, ANONYMOUS)
        while self.scorer.process_next():
            pass

    def send(self, *messages, rejection=None):
        """The answers that follow."""
        self.take(*messages)
        answers = []
        while outgoing := self.outbox.next(self.clock.now()):
            answers.append(summary(outgoing.message))
            reply = rejection and Rejection(rejection, is_transient=False)
            self.outbox.finish(outgoing.control_id, reply, self.clock.now())
        return answers

    def answers(self, *messages):
        """The answers that follow, as an independent library parses them."""
        self.take(*messages)
        answers = []
        while outgoing := self.outbox.next(self.clock.now()):
            answers.append(hl7.parse(outgoing.message.decode()))
            self.outbox.finish(outgoing.control_id, None, self.clock.now())
        return answers

    def told(self, *messages):
        return [(answer["status"], answer["value"]) for answer in self.send(*messages)]

    def told_whom(self, *messages):
        return [(each["patient"], each["status"], each["value"]) for each in self.send(*messages)]

    def operate(self, intervention, *arguments):
        """Does what an operator's command does, through a connection of its own."""
        self.clock.seconds += 0.001
        with closing(Database(self._folder)) as database, database.transaction() as sql:
            return intervention(sql, *arguments, Signature("ana", "mixed up", self.clock.now()))

    def purge(self):
        self.inbox.purge(self.clock.now() + 1)
        self.outbox.purge(self.clock.now() + 1)
        self.database.truncate_wal()
