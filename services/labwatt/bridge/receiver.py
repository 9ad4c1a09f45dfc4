"""Receives messages and batches: checks each message, stores it, and only then acknowledges it."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Callable

from labwatt.bridge.clock import Clock
from labwatt.bridge.config import Config
from labwatt.bridge.digests import digest
from labwatt.bridge.events import TaskReport, read_events
from labwatt.bridge.hl7 import (
    ErrorCode,
    Message,
    MessageError,
    Segment,
    batch_headers,
    parse,
    parse_header,
    sender_of,
    split_messages,
)
from labwatt.bridge.inbox import Inbox
from labwatt.bridge.message_types import check_ignorable, is_read
from labwatt.bridge.replies import acknowledgement, batch_acknowledgement
from labwatt.service.permissions import Caller

log = logging.getLogger(__name__)

OUTCOMES = ("stored", "resent", "ignored", "rejected")
MAX_MESSAGES_PER_BATCH = 10_000


class Receiver:
    """The inbound side of the bridge. It is thread-safe, and counts messages in `outcomes`."""

    def __init__(
        self, config: Config, inbox: Inbox, is_full: Callable[[], bool], clock: Clock
    ) -> None:
        # A reload replaces this.
        self.config = config
        self._inbox = inbox
        self._is_full = is_full
        self._clock = clock
        self.outcomes = Counter(dict.fromkeys(OUTCOMES, 0))
        # These Unix times show a silent feed. The second is by task.
        self.last_message_at = clock.now()
        self.last_result_at: dict[str, float] = {}

    def receive(self, frame: bytes, caller: Caller) -> bytes | None:
        """Stores a frame's message or batch, and returns the reply, or None if none is wanted."""
        headers = batch_headers(frame)
        messages = split_messages(frame) if headers else [frame]
        if len(messages) == 1:
            return self.take(messages[0], caller)[0]
        if len(messages) > MAX_MESSAGES_PER_BATCH:
            sentence = f"A batch may have {MAX_MESSAGES_PER_BATCH:,} messages: none was stored."
            return self.reject(frame, MessageError(ErrorCode.DATA_TYPE_ERROR, sentence))
        replies = [reply for data in messages if (reply := self.take(data, caller)[0])]
        if messages and not replies:
            return None
        return batch_acknowledgement(headers, replies, self._clock.now())

    def take(self, data: bytes, caller: Caller) -> tuple[bytes | None, MessageError | None]:
        """Stores one message. Returns its acknowledgement if one is due, and any fault in it."""
        config, self.last_message_at = self.config, self._clock.now()
        try:
            header = parse_header(data).header
            if header.text(9) == "ACK":
                return None, None
            if is_read(header):
                outcome = self._store(parse(data, config.encoding), data, config, caller)
            else:
                check_ignorable(data, config)
                outcome = "ignored"
        except MessageError as error:
            return self.reject(data, error), error
        except sqlite3.Error as error:
            sentence = f"The bridge cannot store messages ({error}): send this one again later."
            fault = MessageError(ErrorCode.APPLICATION_INTERNAL_ERROR, sentence)
            return self.reject(data, fault), fault
        self.outcomes[outcome] += 1
        return acknowledgement(header, None, self._clock.now()), None

    def reject(self, data: bytes, error: MessageError) -> bytes | None:
        """Logs why a message is not accepted, and returns its negative acknowledgement if one is
        due.
        """
        try:
            header = parse_header(data).header
        except MessageError:
            header = Segment(("MSH",))
        self.outcomes["rejected"] += 1
        details = {"control_id": header.text(10)[:64], "problem": str(error)}
        log.warning("Rejected a message", extra=details)
        return acknowledgement(header, error, self._clock.now())

    def _store(self, message: Message, data: bytes, config: Config, caller: Caller) -> str:
        """Stores what a message says about the tasks, and returns one of `OUTCOMES`."""
        self._check(message.header, config)
        events = read_events(message, config, caller)
        if not events:
            return "ignored"
        if self._is_full():
            sentence = "The bridge's queue is full: send this message again later."
            raise MessageError(ErrorCode.APPLICATION_INTERNAL_ERROR, sentence)
        # MSH-7 is left out, because a sender may give a resend a new time.
        identity = digest(sender_of(message.header), message.header.raw(10), message.segments[1:])
        is_new = self._inbox.add(identity, events, data)
        for event in events:
            if isinstance(event, TaskReport):
                self.last_result_at[event.task] = self._clock.now()
        return "stored" if is_new else "resent"

    def _check(self, header: Segment, config: Config) -> None:
        if not header.text(12).startswith("2."):
            raise MessageError(
                ErrorCode.UNSUPPORTED_VERSION_ID, "Only HL7 2.x is taken: see MSH-12."
            )
        if header.text(11) != config.processing_id:
            sentence = f"MSH-11 is not {config.processing_id}, the bridge's `processing_id`."
            raise MessageError(ErrorCode.UNSUPPORTED_PROCESSING_ID, sentence)
        if not header.text(10):
            raise MessageError(
                ErrorCode.REQUIRED_FIELD_MISSING, "There is no control id in MSH-10."
            )
        if config.senders and sender_of(header) not in config.senders:
            sentence = f"{sender_of(header)[:200]!r} is not among the bridge's `senders`."
            raise MessageError(ErrorCode.UNKNOWN_KEY_IDENTIFIER, sentence)
