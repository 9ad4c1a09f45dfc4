"""aiohttp's protocol for one connection, with a bound on what it holds before a request is taken.

aiohttp bounds each header and each body's buffer, but not their sum. It also parses up to 32
pipelined requests ahead, so anyone who could connect could make one connection hold over 20 MB.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from functools import partial

from aiohttp import EMPTY_PAYLOAD, StreamReader, web

from labwatt.service.rpc.limits import SMALL_BYTES, InFlight

log = logging.getLogger(__name__)

_MAX_HEADERS = 64
# Data is parsed in pieces, so that a body is not counted with the headers that it came behind.
_PIECE_BYTES = 2**14
_SAMPLE_REQUEST = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}"


def protocol_factory(server: web.Server, in_flight: InFlight) -> Callable[[], asyncio.Protocol]:
    """Returns what makes each connection's protocol.

    The bound reads a private queue, which any release of aiohttp may change. So it is tried once,
    and if it does not work, the log says so and calls are served with aiohttp's own limits.
    """
    if _BoundedProtocol(server, in_flight).counts_requests():
        return partial(_BoundedProtocol, server, in_flight)
    log.error(
        "Headers and pipelined requests cannot be limited to 64 KiB with this version of aiohttp: "
        "install the one in constraints.txt"
    )
    return partial(_Protocol, server)


class _Protocol(web.RequestHandler):
    """aiohttp's protocol, with our settings."""

    def __init__(self, server: web.Server) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            max_headers=_MAX_HEADERS,
            read_bufsize=SMALL_BYTES,
        )


class _BoundedProtocol(_Protocol):
    """Ends its connection if headers, trailers and pipelined requests come to over 64 KiB."""

    def __init__(self, server: web.Server, in_flight: InFlight) -> None:
        super().__init__(server)
        self._in_flight = in_flight
        self._newest_body: StreamReader = EMPTY_PAYLOAD
        # These are the sizes of the requests in aiohttp's queue, `_messages`, and of the next one.
        self._queued_bytes: deque[int] = deque()
        self._unfinished_bytes = 0

    def counts_requests(self) -> bool:
        """Says whether a sample request is seen in aiohttp's queue. This uses up the protocol."""
        try:
            self.data_received(_SAMPLE_REQUEST)
            return self._newest_body.read_nowait() == b"{}"
        except (AttributeError, LookupError, TypeError, ValueError):
            return False

    def data_received(self, data: bytes) -> None:
        while len(self._queued_bytes) > len(self._messages):
            self._queued_bytes.popleft()
        # aiohttp calls this with no data, to carry on with what it had put aside.
        for start in range(0, len(data) or 1, _PIECE_BYTES):
            self._parse(data[start : start + _PIECE_BYTES])
            if self.transport and sum(self._queued_bytes) + self._unfinished_bytes > SMALL_BYTES:
                self._in_flight.shed("transfers")
                self.transport.abort()
                return

    def _parse(self, piece: bytes) -> None:
        body = self._newest_body
        # The body of the request that is being answered, or is next, has limits of its own.
        is_limited = not body.is_eof() and len(self._messages) <= 1
        earlier_bytes = body.total_raw_bytes if is_limited else 0
        super().data_received(piece)
        if not is_limited:
            self._unfinished_bytes += len(piece)
        elif body.total_raw_bytes > earlier_bytes:
            self._unfinished_bytes = 0
        elif piece and self.transport and self.transport.is_reading():
            # The piece was parsed, and added nothing to the body, as happens with trailers.
            self._unfinished_bytes += len(piece)
        while len(self._queued_bytes) < len(self._messages):
            self._queued_bytes.append(self._unfinished_bytes)
            self._unfinished_bytes = 0
            _, self._newest_body = self._messages[-1]
