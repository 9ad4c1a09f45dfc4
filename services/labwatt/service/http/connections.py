"""Accepts connections, with the TLS files as they are now, and ends those that only take room."""

import asyncio
import resource
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from labwatt.service.listen import ListenSettings
from labwatt.service.rpc.limits import SMALL_BYTES, InFlight
from labwatt.service.rpc.transfers import LONGEST_SECONDS
from labwatt.service.tls import certificate_names, log_failed_handshake, server_context

MAX_CONNECTIONS = 1024
_HANDSHAKE_SECONDS = 10
_PAUSE_SECONDS = 0.05


@dataclass(slots=True)
class Connection:
    """What the server knows of one connection. Its times are on the monotonic clock."""

    opened_at: float
    # When we began to wait for the caller to send a request or to take a reply, if we are waiting.
    waiting_since: float | None
    opening: asyncio.Task[None] | None = None
    transport: asyncio.Transport | None = None
    # Whether a request's headers have come, and its reply has not yet been made.
    has_request: bool = False
    _names: list[str] | None = None

    def certificate_names(self, transport: asyncio.Transport | None) -> list[str]:
        """Returns the names in the caller's verified certificate, which are read only once."""
        if self._names is None:
            self._names = certificate_names(transport and transport.get_extra_info("ssl_object"))
        return self._names

    def unsent_bytes(self) -> int:
        """Returns how much of a reply is held here because the caller has not yet taken it."""
        return self.transport.get_write_buffer_size() if self.transport else 0

    def is_busy(self) -> bool:
        """Says whether closing the connection now would lose a request or a reply."""
        return self.has_request or self.unsent_bytes() > 0

    def abort(self) -> None:
        """Closes the connection at once, dropping whatever is half sent or half received."""
        if self.transport:
            self.transport.abort()
        elif self.opening:
            self.opening.cancel()


class Connections:
    """A listening port and its connections, each under the protocol object that serves it."""

    def __init__(self, listen: ListenSettings, port: int, in_flight: InFlight) -> None:
        """Opens the port, or raises `InputError`."""
        self.open: dict[object, Connection] = {}
        self._in_flight = in_flight
        self._tls = server_context(listen) if listen.tls_cert else None
        # Half of the process's files are left for gRPC, the store and the audit log.
        max_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._max_open = min(MAX_CONNECTIONS, max_files // 2) if max_files > 0 else MAX_CONNECTIONS
        try:
            self._socket = socket.create_server(
                (listen.host, port),
                family=listen.family,
                backlog=MAX_CONNECTIONS,
                # gRPC takes this address to mean IPv4 as well.
                dualstack_ipv6=listen.host == "::",
            )
        except OSError:
            raise listen.cannot_listen(port, "--http-port") from None
        self._socket.setblocking(False)
        self.address = listen.address(self._socket.getsockname()[1])

    async def accept(self, new_protocol: Callable[[], asyncio.Protocol]) -> None:
        """Gives each new connection to a protocol until it is cancelled, and shuts the port."""
        loop = asyncio.get_running_loop()
        with self._socket:
            while True:
                try:
                    accepted, peer = await loop.sock_accept(self._socket)
                except OSError:
                    # The process is out of files, or the caller has gone already.
                    await asyncio.sleep(_PAUSE_SECONDS)
                    continue
                if not self._make_room():
                    self._in_flight.shed("calls")
                    accepted.close()
                    continue
                protocol, now = new_protocol(), time.monotonic()
                self.open[protocol] = connection = Connection(now, now)
                connection.opening = loop.create_task(self._start(protocol, accepted, peer[0]))

    async def review(self) -> None:
        """Ends the connections on which the caller has kept us waiting for too long."""
        self._forget_closed()
        now = time.monotonic()
        for connection in list(self.open.values()):
            since = connection.waiting_since
            if since is not None and now - since >= LONGEST_SECONDS:
                if connection.is_busy():
                    self._in_flight.shed("time")
                connection.abort()

    def limit_unsent(self) -> None:
        """Ends the connections that have left a large reply longest, if those hold too much."""
        holders = [each for each in self.open.values() if each.unsent_bytes() > SMALL_BYTES]
        holders.sort(key=lambda each: each.waiting_since or 0, reverse=True)
        held_bytes = 0
        for connection in holders:
            if held_bytes > self._in_flight.max_bytes:
                self._in_flight.shed("transfers")
                connection.abort()
            else:
                held_bytes += connection.unsent_bytes()

    def are_busy(self) -> bool:
        """Says whether any request is still being received or answered."""
        self._forget_closed()
        return any(connection.is_busy() for connection in self.open.values())

    async def _start(self, protocol: asyncio.Protocol, accepted: socket.socket, peer: str) -> None:
        connection = self.open[protocol]
        try:
            with suppress(OSError):
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
                lambda: protocol,
                accepted,
                ssl=self._tls.current() if self._tls else None,
                ssl_handshake_timeout=_HANDSHAKE_SECONDS if self._tls else None,
            )
        except OSError as error:
            log_failed_handshake(error, peer)
        finally:
            connection.opening = None

    def _make_room(self) -> bool:
        """Says whether there is room for one more, once any that waits longest has been ended.

        Silent connections therefore cannot shut a caller out.
        """
        if len(self.open) >= self._max_open:
            self._forget_closed()
        if len(self.open) < self._max_open:
            return True
        waiting = {key: c.waiting_since for key, c in self.open.items() if c.waiting_since}
        if waiting:
            self.open.pop(min(waiting, key=waiting.__getitem__)).abort()
        return bool(waiting)

    def _forget_closed(self) -> None:
        for protocol, connection in list(self.open.items()):
            transport = connection.transport
            is_closed = not transport or (transport.is_closing() and not connection.is_busy())
            if is_closed and not connection.opening:
                del self.open[protocol]
