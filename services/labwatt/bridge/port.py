"""The bridge's MLLP port, on which an idle connection gives way to a new one."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from labwatt.bridge.settings import BridgeSettings
from labwatt.service.sockets import MAX_CONNECTIONS, SocketServer

log = logging.getLogger(__name__)

_SECONDS_TO_CLOSE = 2


@dataclass(eq=False)
class _Peer:
    # TLS takes over the socket that was accepted, so this is a duplicate of it.
    connection: socket.socket
    # When it connected or last sent some of a message, by the monotonic clock.
    last_active: float
    has_sent: bool = False


class MllpPort(SocketServer):
    """Makes room for each new connection, since an LIS may leave its old ones open for ever."""

    def __init__(self, settings: BridgeSettings, handler: Callable[[Any, Any, Any], Any]) -> None:
        # Each connection has a thread, and is listed under that thread's id.
        self._peers: dict[int, _Peer] = {}
        self._peers_lock = threading.Lock()
        super().__init__(settings, settings.port, "--port", handler)

    def note_bytes(self) -> None:
        """Records that the connection which this thread serves is not idle."""
        with self._peers_lock:
            if peer := self._peers.get(threading.get_ident()):
                peer.last_active = time.monotonic()

    def note_message(self) -> None:
        """Records that the connection which this thread serves has sent a whole message."""
        with self._peers_lock:
            if peer := self._peers.get(threading.get_ident()):
                peer.has_sent = True

    def verify_request(self, request: object, client_address: object) -> bool:
        if self._free_places.acquire(blocking=False):
            return True
        log.warning("Closing an idle connection to admit another", extra={"address": self.address})
        idlest = self._idlest()
        # At first only its reading ends, so that what it has sent is still stored and acknowledged.
        # That does not free a thread which waits to write to a peer that never reads.
        for direction in socket.SHUT_RD, socket.SHUT_RDWR:
            with self._peers_lock, suppress(OSError):
                if idlest and idlest in self._peers.values():
                    idlest.connection.shutdown(direction)
            if self._free_places.acquire(timeout=_SECONDS_TO_CLOSE):
                return True
        return False

    def finish_request(self, request: object, client_address: tuple[str, int]) -> None:
        assert isinstance(request, socket.socket)
        with request.dup() as duplicate:
            with self._peers_lock:
                self._peers[threading.get_ident()] = _Peer(duplicate, time.monotonic())
            try:
                super().finish_request(request, client_address)
            finally:
                with self._peers_lock:
                    self._peers.pop(threading.get_ident(), None)

    def _idlest(self) -> _Peer | None:
        with self._peers_lock:
            peers = list(self._peers.values())
        # A flood of silent connections, as from a scanner, must not push out a quiet LIS.
        silent = [peer for peer in peers if not peer.has_sent]
        candidates = silent if 2 * len(silent) > MAX_CONNECTIONS else peers
        return min(candidates, key=attrgetter("last_active"), default=None)
