"""Runs the bridge as a service: an MLLP port, and a thread each to score, send and purge."""

import logging
import socket
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from labwatt.bridge import mllp
from labwatt.bridge.backlog import Backlog
from labwatt.bridge.clock import Clock
from labwatt.bridge.config import Config
from labwatt.bridge.database import Database, locked_queue
from labwatt.bridge.hl7 import ErrorCode, MessageError
from labwatt.bridge.inbox import Inbox
from labwatt.bridge.migration import migrate
from labwatt.bridge.outbox import Outbox
from labwatt.bridge.port import MllpPort
from labwatt.bridge.receiver import Receiver
from labwatt.bridge.scorer import Scorer
from labwatt.bridge.sender import Sender
from labwatt.bridge.settings import BridgeSettings
from labwatt.core.background import repeating_in_thread
from labwatt.core.errors import InputError, UnauthenticatedError, UnavailableError
from labwatt.service.metrics import metrics_endpoint
from labwatt.service.tls import certificate_names
from labwatt_client import Client
from labwatt_client.channel import is_loopback

if TYPE_CHECKING:
    from labwatt.service.tracing.tracer import Tracer

log = logging.getLogger(__name__)

_DAY_SECONDS = 86_400
_POLL_SECONDS = 1
_LONGEST_PURGE_PAUSE_SECONDS = 600


class Bridge:
    """The whole bridge. It calls `gateway` for each use, which lets certificates be reloaded."""

    def __init__(
        self,
        config: Config,
        settings: BridgeSettings,
        gateway: Callable[[], Client],
        clock: Clock,
        tracer: "Tracer | None" = None,
    ) -> None:
        _require_protection(config, settings)
        self._config = config
        self._settings = settings
        self._clock = clock
        self._database = Database(settings.folder)
        self._inbox, self._outbox = Inbox(self._database, clock), Outbox(self._database)
        self._receiver = Receiver(config, self._inbox, self._is_full, clock)
        self._scorer = Scorer(config, self._inbox, self._outbox, gateway, clock, tracer=tracer)
        self._sender = config.destination and Sender(config.destination, self._outbox, clock)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Serves for as long as the block lasts. It migrates an older queue first."""
        with ExitStack() as stack:
            start = stack.enter_context
            repeat = partial(repeating_in_thread, pause_seconds=_POLL_SECONDS)
            stack.callback(self._database.close)
            start(locked_queue(self._settings.folder))
            migrate(self._database)
            self._backlog = Backlog(self._database)
            port = MllpPort(self._settings, self._serve_connection)
            start(metrics_endpoint(self._settings, [self], self._takes_messages))
            start(repeat(self._score_next, name="scorer", wake=self._inbox.changed))
            if self._sender:
                stack.callback(self._sender.close)
                start(repeat(self._sender.send_next, name="sender", wake=self._outbox.changed))
            else:
                log.info("There is no destination, so answers are only recorded")
            pause = min(self._config.keep_days * _DAY_SECONDS, _LONGEST_PURGE_PAUSE_SECONDS)
            start(repeating_in_thread(self._purge, pause, name="purge"))
            start(port.serving())
            print(f"Serving on {port.address}", flush=True)
            yield

    def _serve_connection(self, connection: socket.socket, _peer: object, port: MllpPort) -> None:
        connection.settimeout(None)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        names = certificate_names(connection)

        def reply(acknowledgement: bytes | None) -> None:
            if acknowledgement:
                mllp.send(connection, acknowledgement)

        try:
            for data in mllp.messages(connection, port.note_bytes):
                port.note_message()
                try:
                    # The caller is identified for each message, so that one who has been removed
                    # from the callers file is refused at once.
                    reply(self._receiver.receive(data, port.callers.identify("", names)))
                except UnavailableError as error:
                    refusal = MessageError(ErrorCode.APPLICATION_INTERNAL_ERROR, str(error))
                    return reply(self._receiver.reject(data, refusal))
                except UnauthenticatedError as error:
                    refusal = MessageError(ErrorCode.UNKNOWN_KEY_IDENTIFIER, str(error))
                    return reply(self._receiver.reject(data, refusal))
        except mllp.OversizedError as error:
            refusal = MessageError(ErrorCode.DATA_TYPE_ERROR, str(error))
            reply(self._receiver.reject(error.beginning, refusal))

    def _is_full(self) -> bool:
        return self._backlog.size() >= self._config.max_queued

    def _takes_messages(self) -> bool:
        try:
            return self._database.is_writable() and not self._is_full()
        except sqlite3.Error:
            return False

    def _score_next(self) -> bool:
        return bool(self._scorer.process_next())

    def _purge(self) -> None:
        before = self._clock.now() - self._config.keep_days * _DAY_SECONDS
        self._inbox.purge(before)
        self._outbox.purge(before)
        self._database.truncate_wal()

    def collect(self) -> Iterator[Metric]:
        """Yields the bridge's metrics, as a Prometheus collector."""
        name = "labwatt_bridge_{}".format
        messages = CounterMetricFamily(name("messages"), "Messages received.", labels=["outcome"])
        for outcome, count in self._receiver.outcomes.items():
            messages.add_metric([outcome], count)
        answers = CounterMetricFamily(name("answers"), "Answers made.", labels=["task", "kind"])
        for labels, count in dict(self._scorer.answers).items():
            answers.add_metric(labels, count)
        queue = GaugeMetricFamily(
            name("queue"), "Accessions and answers that wait.", labels=["state"]
        )
        oldest = GaugeMetricFamily(name("oldest_seconds"), "The longest wait.", labels=["state"])
        for state, (count, since) in (self._inbox.waiting() | self._outbox.waiting()).items():
            queue.add_metric([state], count)
            oldest.add_metric([state], self._clock.now() - since if since else 0)
        yield from (messages, answers, queue, oldest)


def _require_protection(config: Config, settings: BridgeSettings) -> None:
    """Refuses settings that could not identify callers, or would send answers in the clear."""
    if settings.callers and not settings.client_ca:
        raise InputError("MLLP carries no token, so callers need certificates: add --client-ca.")
    destination = config.destination
    if destination and not (destination.ca or is_loopback(destination.host) or settings.insecure):
        raise InputError(
            f"Results would travel to {destination.host} in the clear: "
            "give the destination a `ca`, or accept the risk with --insecure."
        )
