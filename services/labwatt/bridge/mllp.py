"""MLLP, the framing of HL7 v2 over TCP: each message lies between 0x0B and 0x1C 0x0D."""

import socket
from collections.abc import Callable, Iterator

MAX_MESSAGE_BYTES = 8 * 2**20

_START, _END = b"\x0b", b"\x1c"


class OversizedError(OSError):
    """A message is too long, so the connection must be closed. `beginning` is enough for an ACK."""

    def __init__(self, beginning: bytes) -> None:
        super().__init__(f"A message may have {MAX_MESSAGE_BYTES:,} bytes.")
        self.beginning = beginning


def send(connection: socket.socket, message: bytes) -> None:
    """Sends one message in an MLLP frame."""
    connection.sendall(_START + message + _END + b"\r")


def messages(
    connection: socket.socket, on_bytes: Callable[[], None] = lambda: None
) -> Iterator[bytes]:
    """Yields each message until the peer hangs up.

    Bytes between frames are dropped, and so is a frame that never ends. `on_bytes` is called
    whenever some of a message arrives.
    """
    frame: bytearray | None = None
    while chunk := connection.recv(65536):
        pieces = chunk.split(_END)
        for count, piece in enumerate(pieces, 1):
            _, started, content = piece.rpartition(_START)
            if started:
                frame = bytearray()
            if frame is None:
                continue
            on_bytes()
            frame += content
            if len(frame) > MAX_MESSAGE_BYTES:
                raise OversizedError(bytes(frame[:4096]))
            if count < len(pieces):
                yield bytes(frame)
                frame = None
