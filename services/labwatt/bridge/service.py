"""Runs the bridge as a service: an MLLP port, and a thread each to score, send, audit and purge."""

import logging
import socket
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from labwatt.bridge import mllp
from labwatt.bridge.backlog import Backlog
from labwatt.bridge.backups import hold_if_backup
from labwatt.bridge.clock import Clock
from labwatt.bridge.config import Config
from labwatt.bridge.database import Database, locked_queue
from labwatt.bridge.hl7 import ErrorCode, MessageError
from labwatt.bridge.inbox import Inbox
from labwatt.bridge.live_task import LiveTask
from labwatt.bridge.metrics import BridgeMetrics
from labwatt.bridge.migration import migrate
from labwatt.bridge.notes import Auditor
from labwatt.bridge.outbox import Outbox
from labwatt.bridge.port import MllpPort
from labwatt.bridge.receiver import Receiver
from labwatt.bridge.scorer import Scorer
from labwatt.bridge.sender import Sender
from labwatt.bridge.settings import BridgeSettings
from labwatt.bridge.troubles import Trouble, read_troubles, set_trouble
from labwatt.core.background import repeating_in_thread
from labwatt.core.errors import InputError, UnauthenticatedError, UnavailableError
from labwatt.service.metrics import metrics_endpoint
from labwatt.service.tls import certificate_names
from labwatt.service.upkeep import DiskGauges
from labwatt_client import CallError, Client
from labwatt_client.channel import is_loopback

if TYPE_CHECKING:
    from labwatt.service.tracing.tracer import Tracer

log = logging.getLogger(__name__)

_DAY_SECONDS = 86_400
_POLL_SECONDS = 1
# An answer that has waited this long for the LIS is audited as not given, until it is delivered.
_OVERDUE_SECONDS = 600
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
        gateway_certificates: Sequence[Path | None] = (),
    ) -> None:
        _require_protection(config, settings)
        self._config = config
        self._settings = settings
        self._clock = clock
        self._database = Database(settings.folder)
        self._inbox, self._outbox = Inbox(self._database, clock), Outbox(self._database)
        self._receiver = Receiver(config, self._inbox, self._is_full, clock)
        self._scorer = Scorer(config, self._inbox, self._outbox, gateway, clock, tracer=tracer)
        self._gateway = gateway
        self._gateway_certificates = gateway_certificates
        self._auditor = Auditor(self._database, gateway)
        self._sender = self._sender_for(config)
        # After a reload, the sender's thread finishes with this one before it takes the new one.
        self._sending = self._sender

    @contextmanager
    def running(self) -> Iterator[None]:
        """Serves for as long as the block lasts. It migrates an older queue first."""
        with ExitStack() as stack:
            start = stack.enter_context
            repeat = partial(repeating_in_thread, pause_seconds=_POLL_SECONDS)
            stack.callback(self._database.close)
            start(locked_queue(self._settings.folder))
            migrate(self._database)
            hold_if_backup(self._database, self._clock.now())
            self._backlog = Backlog(self._database)
            self._database.checkpoint()
            self._note_configuration(None)
            # The configuration may have changed while the bridge was stopped.
            self._inbox.reconsider()
            self._follow_operator()
            self._receiver.last_result_at = self._inbox.last_results()
            metrics = BridgeMetrics(self._database, self._receiver, self._scorer, self._clock)
            port = MllpPort(self._settings, self._serve_connection)
            disk = DiskGauges("queue", self._settings.folder)
            start(
                metrics_endpoint(
                    self._settings,
                    [metrics, disk],
                    self._takes_messages,
                    other_certificates=self._certificates,
                )
            )
            start(repeat(self._score_next, name="scorer", wake=self._inbox.changed))
            stack.callback(self._close_sender)
            start(repeat(self._send_next, name="sender", wake=self._outbox.changed))
            start(repeat(self._auditor.send_next, name="auditor"))
            start(repeat(self._follow_operator, name="operator"))
            pause = min(self._config.keep_days * _DAY_SECONDS, _LONGEST_PURGE_PAUSE_SECONDS)
            start(repeating_in_thread(self._purge, pause, name="purge"))
            start(port.serving())
            print(f"Serving on {port.address}", flush=True)
            yield

    def reload(self, load: Callable[[], Config]) -> None:
        """Changes to the configuration that `load` returns, or else records why it cannot."""
        try:
            config = load()
            _require_protection(config, self._settings)
            self._check_against_gateway(config)
            sender = self._sender_for(config)
        except (InputError, OSError) as error:
            why = InputError.from_os_error(error) if isinstance(error, OSError) else error
            problem = f"The last good configuration is still in use. {why}"
            log.error("Cannot reload the configuration", extra={"problem": problem})
            self._note_configuration(problem)
            return
        self._config = self._receiver.config = config
        self._sender = sender
        self._note_configuration(None)
        log.info("Reloaded the configuration")
        self._inbox.changed.set()

    def _check_against_gateway(self, config: Config) -> None:
        """Raises `InputError` if a task that was changed does not fit its live version."""
        for name, mapping in config.tasks.items():
            if mapping == self._config.tasks.get(name):
                continue
            try:
                LiveTask(self._gateway().task(name), mapping)
            except CallError as error:
                # Unchecked, it could replace a configuration that works with one that does not.
                raise InputError(f"The task {name} cannot be checked. {error}") from None

    def _certificates(self) -> list[Path | None]:
        """Returns the files with which the bridge calls the gateway and, at present, the LIS."""
        lis = self._config.destination
        return [*self._gateway_certificates, *((lis.ca, lis.cert) if lis else ())]

    def _note_configuration(self, problem: str | None) -> None:
        with self._database.transaction() as sql:
            set_trouble(sql, Trouble.CONFIGURATION, problem)

    def _sender_for(self, config: Config) -> Sender | None:
        if config.destination is None:
            log.info("There is no destination, so answers are only recorded")
            return None
        return Sender(config.destination, self._outbox, self._clock)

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
        if self._scorer.config is not self._config:
            self._scorer.configure(self._config)
            self._inbox.reconsider()
        return bool(self._scorer.process_next())

    def _send_next(self) -> bool:
        if self._sending is not self._sender:
            self._close_sender()
            self._sending = self._sender
        return self._sending is not None and self._sending.send_next()

    def _close_sender(self) -> None:
        if self._sending:
            self._sending.close()

    def _follow_operator(self) -> None:
        """Stores the present problems for `--status`, and follows `--resume`."""
        present = {
            Trouble.GATEWAY: " ".join(dict.fromkeys(self._scorer.problems.copy().values())),
            Trouble.LIS: self._sender.problem if self._sender else None,
            Trouble.AUDIT: self._auditor.problem,
        }
        with self._database.transaction() as sql:
            stored = read_troubles(sql)
            for trouble, sentence in present.items():
                if stored.get(trouble) != (sentence or None):
                    set_trouble(sql, trouble, sentence)
        hold = stored.get(Trouble.RESTORED)
        if hold and not self._scorer.is_held:
            log.warning("The queue is held", extra={"problem": hold})
        self._scorer.is_held = bool(hold)
        self._outbox.queue_held()

    def _purge(self) -> None:
        now = self._clock.now()
        self._outbox.note_overdue(now - _OVERDUE_SECONDS, now)
        before = now - self._config.keep_days * _DAY_SECONDS
        # The messages that the LIS resends after a restore need the values that they correct.
        if not self._scorer.is_held:
            self._inbox.purge(before)
        self._outbox.purge(before)
        self._auditor.purge(before)
        self._database.truncate_wal()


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
