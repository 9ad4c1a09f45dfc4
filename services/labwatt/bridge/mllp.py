"""MLLP: each message between 0x0B and 0x1C 0x0D, on a connection that stays open."""

import socket
from collections.abc import Iterator

MAX_MESSAGE_BYTES = 8 * 2**20

_START, _END = b"\x0b", b"\x1c"


class OversizedError(OSError):
    """The connection is of no more use. `beginning` is enough to answer the message."""

    def __init__(self, beginning: bytes) -> None:
        super().__init__(f"A message may have {MAX_MESSAGE_BYTES:,} bytes.")
        self.beginning = beginning


def send(connection: socket.socket, message: bytes) -> None:
    connection.sendall(_START + message + _END + b"\r")


def messages(connection: socket.socket) -> Iterator[bytes]:
    """Until the peer hangs up. Bytes between frames, and a frame that never ends, are dropped."""
    frame: bytearray | None = None
    while chunk := connection.recv(65536):
        pieces = chunk.split(_END)
        for count, piece in enumerate(pieces, 1):
            _, started, content = piece.rpartition(_START)
            if started:
                frame = bytearray()
            if frame is None:
                continue
            frame += content
            if len(frame) > MAX_MESSAGE_BYTES:
                raise OversizedError(bytes(frame[:4096]))
            if count < len(pieces):
                yield bytes(frame)
                frame = None
