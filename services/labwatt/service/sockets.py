"""A plain TCP port with a thread per connection, protected as the service's settings say."""

import logging
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from labwatt.service.callers import Callers
from labwatt.service.listen import ListenSettings
from labwatt.service.tls import log_failed_handshake, server_context

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 128
_SILENT_SECONDS = 10


class SocketServer(socketserver.ThreadingTCPServer):
    """Gives each connection to a handler, after any TLS handshake.

    The connection has a timeout, which the handler may lift.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(
        self,
        listen: ListenSettings,
        port: int,
        option: str,
        handler: Callable[[Any, Any, Any], Any],
        verify: ssl.VerifyMode = ssl.CERT_REQUIRED,
    ) -> None:
        """Opens the port. If that fails, the error names `option` as the way to choose another."""
        self.address_family = listen.family
        self.callers = Callers(listen)
        self._tls = server_context(listen, verify) if listen.tls_cert else None
        self._free_places = threading.Semaphore(MAX_CONNECTIONS)
        try:
            super().__init__((listen.host, port), handler)
        except OSError:
            raise listen.cannot_listen(port, option) from None
        self.address = listen.address(self.server_address[1])

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Accepts connections for as long as the block lasts, and then closes the port."""
        with self:
            threading.Thread(target=self.serve_forever, daemon=True).start()
            try:
                yield
            finally:
                self.shutdown()

    def verify_request(self, request: object, client_address: object) -> bool:
        admitted = self._free_places.acquire(blocking=False)
        if not admitted:
            log.warning("Too many connections", extra={"address": self.address})
        return admitted

    def finish_request(self, request: object, client_address: tuple[str, int]) -> None:
        assert isinstance(request, socket.socket)
        try:
            request.settimeout(_SILENT_SECONDS)
            if self._tls:
                request = self._tls.current().wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, client_address)
        except OSError as error:
            log_failed_handshake(error, client_address[0])
        finally:
            self._free_places.release()
