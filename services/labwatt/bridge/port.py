"""The bridge's MLLP port, on which an idle connection gives way to a new one."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from labwatt.bridge.settings import BridgeSettings
from labwatt.service.sockets import MAX_CONNECTIONS, SocketServer

log = logging.getLogger(__name__)

_SECONDS_TO_CLOSE = 2


@dataclass(eq=False)
class _Peer:
    # TLS takes over the socket that was accepted, so this is a duplicate of it.
    connection: socket.socket
    # When it connected or last sent a message, by the monotonic clock.
    last_active: float
    has_sent: bool = False


class MllpPort(SocketServer):
    """Makes room for each new connection, since an LIS may leave its old ones open for ever."""

    def __init__(self, settings: BridgeSettings, handler: Callable[[Any, Any, Any], Any]) -> None:
        # Each connection has a thread, and is listed under that thread's id.
        self._peers: dict[int, _Peer] = {}
        self._peers_lock = threading.Lock()
        super().__init__(settings, settings.port, "--port", handler)

    def note_message(self) -> None:
        """Records that the connection which this thread serves has sent a message."""
        with self._peers_lock:
            if peer := self._peers.get(threading.get_ident()):
                peer.last_active, peer.has_sent = time.monotonic(), True

    def verify_request(self, request: object, client_address: object) -> bool:
        if self._free_places.acquire(blocking=False):
            return True
        self._close_idlest()
        return self._free_places.acquire(timeout=_SECONDS_TO_CLOSE)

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

    def _close_idlest(self) -> None:
        with self._peers_lock:
            # A flood of silent connections, as from a scanner, must not push out a quiet LIS.
            silent = [thread for thread, peer in self._peers.items() if not peer.has_sent]
            candidates = silent if 2 * len(silent) > MAX_CONNECTIONS else self._peers
            idlest = min(candidates, key=lambda each: self._peers[each].last_active, default=None)
            if idlest is not None:
                with suppress(OSError):
                    self._peers.pop(idlest).connection.shutdown(socket.SHUT_RDWR)
        log.warning("Closed an idle connection to admit another", extra={"address": self.address})
