"""From Python 3.13 on, certificates are checked strictly. The log says what that refuses."""

import socket
import ssl
from contextlib import suppress

import pytest

from labwatt.bridge.config import Destination
from labwatt.bridge.port import MllpPort
from labwatt.bridge.sender import Sender
from labwatt.bridge.settings import BridgeSettings
from labwatt.service.tls import load_context
from tests.bridge.lis import listening, oru
from tests.support.certificates import Authority
from tests.support.servers import eventually


@pytest.fixture
def files(tmp_path):
    authority = Authority(tmp_path, has_key_usage=False)
    return authority.path, *authority.issue("any")


@pytest.fixture
def strict(monkeypatch):
    """Gives older Pythons the defaults of 3.13."""
    create = ssl.create_default_context

    def create_strict(*arguments, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_strict)


def problems(caplog):
    return " ".join(getattr(record, "problem", "") for record in caplog.records)


def test_the_port_says_that_an_authority_lacks_key_usage(files, strict, caplog):
    ca, cert, key = files
    lis = load_context(ssl.Purpose.SERVER_AUTH, *files)
    lis.verify_flags &= ~ssl.VERIFY_X509_STRICT
    port = MllpPort(BridgeSettings(port=0, tls_cert=cert, tls_key=key, client_ca=ca), print)
    with port.serving(), socket.create_connection(port.server_address, 30) as connection:
        with suppress(OSError), lis.wrap_socket(connection, server_hostname="localhost") as tls:
            tls.recv(1)
        assert "keyUsage=keyCertSign" in eventually(lambda: problems(caplog))


def test_the_sender_says_so_too(desk, files, strict, caplog):
    desk.take(oru("1"))
    with listening(tls=load_context(ssl.Purpose.CLIENT_AUTH, *files)) as lis:
        destination = Destination(host="127.0.0.1", port=lis.port, ca=files[0])
        Sender(destination, desk.outbox, desk.clock).send_next()
    assert "keyUsage=keyCertSign" in problems(caplog)
