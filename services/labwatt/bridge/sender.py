"""Delivers queued answers to the LIS's inbound port, each until it is acknowledged."""

import logging
import re
import socket
from collections.abc import Iterator

from labwatt.bridge import mllp
from labwatt.bridge.clock import Clock
from labwatt.bridge.config import Destination
from labwatt.bridge.hl7 import Message, MessageError, parse
from labwatt.bridge.outbox import OutboundMessage, Outbox, Rejection
from labwatt.service.reloading import Reloading
from labwatt.service.tls import client_context, connection_problem

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2
_CONNECT_SECONDS = 5
_ACCEPTED, _REJECTED = ("AA", "CA"), ("AE", "AR", "CE", "CR")
# In HL7 table 0357, these mean that the record is locked, and an internal error.
_TRANSIENT_ERRORS = {"206", "207"}
# With no error code, these say that the receiver could not take the message, whatever its content.
_TRANSIENT_ACK_CODES = ("AR", "CE")
_ERROR_CODE = re.compile(r"[12]0[0-7]")


class Sender:
    """The outbound side of the bridge. It keeps a connection open, and is for one thread."""

    def __init__(self, destination: Destination, outbox: Outbox, clock: Clock) -> None:
        self._destination = destination
        self._outbox = outbox
        self._clock = clock
        files = destination.ca, destination.cert, destination.key
        self._tls = Reloading(files, lambda: client_context(*files)) if destination.ca else None
        self._connection: tuple[socket.socket, Iterator[bytes]] | None = None
        self._retry_at = 0.0
        self.problem: str | None = None

    def send_next(self) -> bool:
        """Tries to deliver one answer, and returns False if there is nothing to send for now."""
        if self._clock.monotonic() < self._retry_at:
            return False
        outgoing = self._outbox.next(self._clock.now())
        if outgoing is None:
            return False
        was_open = self._connection is not None
        try:
            rejection = self._exchange(outgoing)
        except OSError as error:
            if self._connection and not was_open:
                # The LIS took the connection and then failed on this answer. Postponing it lets
                # other accessions' answers go first.
                self._outbox.postpone(outgoing.control_id, self._clock.now() + 2 * _RETRY_SECONDS)
            self.close()
            if not was_open:  # An LIS may close a connection that has been idle.
                self._note_failure(error)
            return True
        if self.problem:
            log.info("Delivering again")
        self.problem = None
        if rejection is not None:
            # The LIS's own words may name a patient, so only `--list rejected` shows them.
            log.warning("The LIS rejected an answer", extra={"control_id": outgoing.control_id})
        self._outbox.finish(outgoing.control_id, rejection, self._clock.now())
        return True

    def close(self) -> None:
        """Closes the connection, if one is open. The next answer opens another."""
        if self._connection:
            self._connection[0].close()
        self._connection = None

    def _exchange(self, outgoing: OutboundMessage) -> Rejection | None:
        """Sends an answer, and returns None if the LIS accepts it or else the LIS's reason."""
        assert outgoing.message
        self._connection = connection, replies = self._connection or self._connect()
        deadline = self._clock.monotonic() + self._destination.ack_seconds
        connection.settimeout(self._destination.ack_seconds)
        mllp.send(connection, outgoing.message)
        for data in replies:
            reply = _readable(data)
            if reply and reply.first("MSA").text(2) == outgoing.control_id:
                code = reply.first("MSA").text(1).upper()
                if code in (*_ACCEPTED, *_REJECTED):
                    return None if code in _ACCEPTED else _rejection(code, reply)
            if self._clock.monotonic() > deadline:
                break
        raise ConnectionError("no acknowledgement came")

    def _connect(self) -> tuple[socket.socket, Iterator[bytes]]:
        host = self._destination.host
        connection = socket.create_connection((host, self._destination.port), _CONNECT_SECONDS)
        if self._tls:
            connection = self._tls.current().wrap_socket(connection, server_hostname=host)
        return connection, mllp.messages(connection)

    def _note_failure(self, error: OSError) -> None:
        address = f"{self._destination.host}:{self._destination.port}"
        problem = f"The LIS at {address} takes no answers ({connection_problem(error)}): they wait."
        if problem != self.problem:
            log.error("Answers wait for the LIS", extra={"problem": problem})
        self.problem = problem
        self._retry_at = self._clock.monotonic() + _RETRY_SECONDS


def _readable(data: bytes) -> Message | None:
    try:
        return parse(data, "latin-1")
    except MessageError:
        return None


def _rejection(code: str, reply: Message) -> Rejection:
    status, error = reply.first("MSA"), reply.first("ERR")
    words = status.text(3) or error.text(8) or error.text(7) or error.text(3, 2) or error.raw(1)
    # Before HL7 2.5 the error code is in ERR-1.4 or MSA-6, and not in ERR-3.
    given = [status.text(6)]
    for segment in reply.segments:
        if segment.name == "ERR":
            given += [segment.text(3), segment.text(1, 4).partition("&")[0]]
    errors = set(filter(_ERROR_CODE.fullmatch, given))
    is_transient = bool(errors & _TRANSIENT_ERRORS) if errors else code in _TRANSIENT_ACK_CODES
    return Rejection(f"{code} {words}".strip(), is_transient)
