"""A bridge that a test drives step by step, against a real gateway."""

import time
import tomllib

from labwatt.bridge import scorer
from labwatt.bridge.config import Config
from labwatt.bridge.database import Database
from labwatt.bridge.inbox import Inbox
from labwatt.bridge.outbox import Outbox, Rejection
from labwatt.bridge.receiver import Receiver
from labwatt.service.permissions import ANONYMOUS
from tests.bridge.lis import config, summary
from tests.support.bundles import probability

FIRST, CORRECTED = (f"{probability(row=(wbc, 6, 1)):.4f}" for wbc in (12, 2))
CORRECTION = {"WBC": ("2", "C")}
WITHDRAWN = ("D", '""')


class Desk:
    """A bridge with no threads and no ports. A new one on the same folder is a restart."""

    def __init__(self, gateway, folder, rule='status = "F"', port=1, task="uti"):
        self.gateway, self.database = gateway, Database(folder)
        text = config(port=port, rule=rule).replace("tasks.uti", f"tasks.{task}")
        text = text.replace('"LIS|LAB"', '"LIS|LAB", "HIS|LAB"')
        settings = Config.model_validate(tomllib.loads(text))
        self.inbox, self.outbox = Inbox(self.database), Outbox(self.database)
        self.receiver = Receiver(settings, self.inbox, lambda: False)
        self._scorer = scorer.Scorer(settings, self.inbox, self.outbox, lambda: self.gateway)

    def take(self, *messages):
        for message in messages:
            assert b"MSA|AA|" in self.receiver.receive(message, ANONYMOUS)
        while self._scorer.process_next():
            pass

    def send(self, *messages, rejection=None):
        """The answers that follow."""
        self.take(*messages)
        answers = []
        while outgoing := self.outbox.next(time.time()):
            answers.append(summary(outgoing.message))
            reply = rejection and Rejection(rejection, is_transient=False)
            self.outbox.finish(outgoing.control_id, reply, time.time())
        return answers

    def told(self, *messages):
        return [(answer["status"], answer["value"]) for answer in self.send(*messages)]

    def told_whom(self, *messages):
        return [(each["patient"], each["status"], each["value"]) for each in self.send(*messages)]

    def purge(self):
        self.inbox.purge(time.time() + 1)
        self.outbox.purge(time.time() + 1)
        self.database.truncate_wal()
