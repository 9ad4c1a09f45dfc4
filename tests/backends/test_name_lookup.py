import asyncio
import socket
import socketserver
import struct
import threading
from contextlib import suppress

import pytest

from labwatt.backends import remote
from labwatt.backends.settings import RemoteSettings
from labwatt.core.errors import BackendDownError
from labwatt_client import AsyncClient, CallError, Client, renewal
from tests.support.bundles import add_version
from tests.support.servers import running, serving

A_RECORD, NO_SUCH_NAME = 1, 3


class NameServer(socketserver.UDPServer):
    """A DNS server that knows no name, until `has_record` makes every name 127.0.0.1."""

    has_record = False

    def finish_request(self, request, client_address):
        query, sock = request
        question = query[12 : query.index(0, 12) + 5]
        record = b""
        if self.has_record and int.from_bytes(question[-4:-2]) == A_RECORD:
            record = struct.pack(">3HIH", 0xC00C, A_RECORD, 1, 0, 4) + socket.inet_aton("127.0.0.1")
        flags = 0x8180 if self.has_record else 0x8180 | NO_SUCH_NAME
        header = query[:2] + struct.pack(">5H", flags, 1, bool(record), 0, 0)
        sock.sendto(header + question + record, client_address)


@pytest.fixture
def names(monkeypatch):
    monkeypatch.setattr(renewal, "_LEAST_AGE_SECONDS", 0)
    with NameServer(("127.0.0.1", 0), None) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_backend_is_used_as_soon_as_its_name_appears(tmp_path, names):
    add_version(tmp_path)

    async def call_before_and_after(address):
        backend = remote.RemoteBackend("trees", address, RemoteSettings())
        with pytest.raises(BackendDownError):
            await backend.probe()
        names.has_record = True
        with suppress(BackendDownError):
            await backend.probe()
        # By itself, gRPC would still be waiting to look the name up again.
        return (await backend.probe()).energy

    with running("backend", "trees", tmp_path, "--port=0") as trees:
        address = f"dns://127.0.0.1:{names.server_address[1]}/trees.test.:{trees.port}"
        assert asyncio.run(call_before_and_after(address)).service == "trees"


def test_both_clients_reach_a_server_as_soon_as_its_name_appears(tmp_path, names):
    add_version(tmp_path)

    async def call_before_and_after(call):
        names.has_record = False
        with pytest.raises(CallError, match="No labwatt server answers"):
            await call()
        names.has_record = True
        return await call()

    async def with_both(address):
        with Client(address, retry=False) as client:
            assert await call_before_and_after(lambda: asyncio.to_thread(client.tasks))
        async with AsyncClient(address, retry=False) as client:
            assert await call_before_and_after(client.tasks)

    with serving(tmp_path) as server:
        asyncio.run(with_both(f"dns://127.0.0.1:{names.server_address[1]}/a.test.:{server.port}"))


def test_a_replaced_channel_is_closed_only_when_its_last_call_has_ended(monkeypatch):
    monkeypatch.setattr(renewal, "_LEAST_AGE_SECONDS", 0)
    closed = []
    channels = renewal.RenewedChannel(object, closed.append)
    with channels.lend() as streaming:
        with channels.lend() as failed:
            channels.renew(failed)
        with channels.lend() as new:
            assert channels.stop() == {streaming, new} != {new}
        assert closed == []
    assert closed == [streaming]
