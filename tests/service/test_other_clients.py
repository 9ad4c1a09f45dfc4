"""The server as clients on other HTTP/2 libraries see it: Go's in grpcurl, and Node's."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from labwatt_client import Tls
from tests.service.echo import SECONDS, echoing
from tests.support.certificates import Authority
from tests.support.servers import eventually

ROOT = Path(__file__).resolve().parents[2]
IDS = [str(n) for n in range(100)]


@pytest.fixture
def echo(tmp_path):
    """A server with mutual TLS. Its `files` are the authority, and a caller's pair."""
    authority = Authority(tmp_path)
    files = authority.path, *authority.issue("lis")
    cert, key = authority.issue("gateway")
    credentials = Tls(*files).credentials()
    with echoing(credentials, tls_cert=cert, tls_key=key, client_ca=authority.path) as echo:
        echo.files = files
        yield echo


def test_grpcurl(echo, tool):
    ca, cert, key = echo.files

    def grpcurl(method, requests):
        command = [tool("grpcurl"), "-cacert", ca, "-cert", cert, "-key", key, "-d"]
        command += ["".join(map(json.dumps, requests)), echo.service.address, method]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    requests = [*({"request_id": n} for n in IDS), {"task": "fail"}]
    output, _ = grpcurl("labwatt.v1.DiagnosticsService/PredictStream", requests).communicate()
    assert re.findall(r'"request_?[iI]d": "(\d+)"', output) == IDS, output
    assert all(words in output for words in ("NotFound", "café: 100% gone", '"NOT_FOUND"'))

    with grpcurl("grpc.health.v1.Health/Watch", [{}]) as watch:
        assert any("SERVING" in line for line in watch.stdout)
        assert echo.service.stop() == 0
        output = watch.stdout.read()
    assert all(words in output for words in ("NOT_SERVING", "Unavailable", "stopping"))


def test_node(echo, tool):
    has_modules = (ROOT / "clients/examples/node/node_modules").exists()
    if not (has_modules or os.getenv("LABWATT_REQUIRE_TOOLS")):
        pytest.skip("`npm install` has not been run in the example")
    script = Path(__file__).with_name("other_clients.mjs")
    address = f"localhost:{echo.service.port}"
    command = [tool("node"), script, ROOT, address, *echo.files]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as node:
        try:
            eventually(lambda: echo.count("received") > 1100)
        finally:
            assert echo.service.stop() == 0
        printed = node.communicate(timeout=SECONDS)[0]
    error, stream, burst_failures, stopping = map(json.loads, printed.splitlines())
    assert error == ["NOT_FOUND", "No such café: 100% gone.", 1]
    assert stream == {"ids": IDS, "status": "OK"}
    assert burst_failures == []
    assert stopping == ["UNAVAILABLE", ["OK", "UNAVAILABLE"]]
