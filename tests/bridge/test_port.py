"""Making room on the MLLP port must cost no message and no acknowledgement."""

import select
import socket
import ssl
from contextlib import ExitStack
from queue import SimpleQueue

import pytest

from labwatt.bridge import mllp
from labwatt.bridge.port import MllpPort
from labwatt.bridge.settings import BridgeSettings
from labwatt.service import sockets
from tests.support.certificates import Authority


@pytest.fixture
def arrivals():
    return SimpleQueue()


@pytest.fixture(params=["plain", "TLS"])
def connect(request, tmp_path, monkeypatch, arrivals):
    """Connects to a port with two places, which echoes each message."""
    monkeypatch.setattr(sockets, "MAX_CONNECTIONS", 2)

    def echo(connection, _peer, port):
        def on_bytes():
            port.note_bytes()
            arrivals.put(None)

        connection.settimeout(None)
        for message in mllp.messages(connection, on_bytes):
            port.note_message()
            if message == b"slow":  # It is answered only once the port has ended its reading.
                select.select([connection], [], [], 30)
            mllp.send(connection, message)

    files, tls = {}, None
    if request.param == "TLS":
        authority = Authority(tmp_path)
        files = dict(zip(("tls_cert", "tls_key"), authority.issue("any"), strict=True))
        tls = ssl.create_default_context(cafile=authority.path)
    port = MllpPort(BridgeSettings(host="127.0.0.1", port=0, **files), echo)
    with port.serving(), ExitStack() as stack:

        def connect():
            connection = socket.create_connection(port.server_address, 30)
            if tls:
                connection = tls.wrap_socket(connection, server_hostname="localhost")
            return stack.enter_context(connection)

        yield connect


def echoed(connection, message):
    mllp.send(connection, message)
    return next(mllp.messages(connection))


def test_a_connection_in_the_middle_of_a_message_is_not_idle(connect, arrivals):
    sending = connect()
    assert echoed(sending, b"1") == b"1"
    idle = connect()
    assert echoed(idle, b"2") == b"2"
    sending.sendall(b"\x0bone half")
    for _ in range(3):
        arrivals.get(timeout=30)
    assert echoed(connect(), b"3") == b"3"
    sending.sendall(b", the other\x1c\r")
    assert next(mllp.messages(sending), None) == b"one half, the other"


def test_a_message_that_is_being_stored_is_acknowledged_before_the_close(connect, arrivals):
    waiting = connect()
    mllp.send(waiting, b"slow")
    arrivals.get(timeout=30)
    assert echoed(connect(), b"1") == b"1"
    assert echoed(connect(), b"2") == b"2"
    assert next(mllp.messages(waiting), None) == b"slow"
