"""The text of an unexpected exception may quote a patient's value, so nobody is shown it."""

import sys

from grpc import StatusCode

from tests.support import servers
from tests.support.bundles import add_version, request

# One bug is inside the pipeline, and the other outside it.
FAULTY_LABWATT = """
from labwatt.cli.main import main
from labwatt.gateway.kinds.table import TableKind
from labwatt.gateway.state import GatewayState

def fail(*_):
    raise ValueError(f"creatinine was {4700 + 11}")

TableKind.read_rows = GatewayState.status = fail
main()
"""
MISCOUNTING_LABWATT = """
from labwatt.cli.main import main
from labwatt.gateway.metrics import Metrics

Metrics.count = None
main()
"""


def test_the_text_of_a_bug_reaches_neither_the_caller_nor_the_log(tmp_path, monkeypatch):
    add_version(tmp_path)
    monkeypatch.setattr(servers, "LABWATT", (sys.executable, "-c", FAULTY_LABWATT))
    with servers.serving(tmp_path) as server, server.client() as client:
        for error in (
            servers.call_error(client.predict, request()),
            servers.call_error(list, client.predict_stream([request()])),
            servers.call_error(client.status),
        ):
            assert error.code == StatusCode.INTERNAL
            assert "4711" not in f"{error} {error.__cause__.trailing_metadata()}"
        assert server.log().count("ValueError") == 3
        assert "was 4711" not in server.log()


def test_a_bug_in_counting_neither_fails_nor_repeats_an_audited_call(tmp_path, monkeypatch):
    models, audit = tmp_path / "models", tmp_path / "audit"
    add_version(models)
    monkeypatch.setattr(servers, "LABWATT", (sys.executable, "-c", MISCOUNTING_LABWATT))
    with servers.serving(models, "--audit-dir", audit) as server, server.client() as client:
        assert len(list(client.predict_stream([request()] * 20))) == 20
        assert "not counted" in server.log()
    (log,) = audit.glob("audit-*.jsonl")
    assert len(log.read_text().strip().splitlines()) == 20
