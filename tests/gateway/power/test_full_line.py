"""A single specimen is answered while as much bulk work waits as the server lets."""

import json
import sys
from contextlib import ExitStack, contextmanager

import pytest

from tests.gateway.fhir.reports import FIELDS, bundle, urinalysis
from tests.support.bundles import add_version
from tests.support.servers import eventually, running
from tests.support.web import connect, fetch

# Bulk calls wait for ever here, so a specimen that is held up behind them fails the test.
ENDLESS_LINE = """
import math, runpy
from labwatt.gateway.power import budget
budget.MAX_DELAY_SECONDS = math.inf
runpy.run_module("labwatt", run_name="__main__")
"""
FHIR, FHIR_HEADERS = "/fhir/$predict?task=uti", {"Content-Type": "application/fhir+json"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = tmp_path_factory.mktemp("line")
    add_version(store, fields=FIELDS)
    options = "--port=0", "--http-port=0", "--metrics-port=0", "--in-flight-mib=64", "--meter=none"
    program = sys.executable, "-c", ENDLESS_LINE
    with running("serve", store, *options, "--power-budget=0.01mW", program=program) as service:
        eventually(lambda: service.metric("labwatt_power_average_watts"))
        yield service


@contextmanager
def waiting(server, calls, path, body, headers):
    """Has this many calls wait for the budget while the block lasts."""
    with ExitStack() as connections:
        for _ in range(calls):
            connections.enter_context(connect(server)).request("POST", path, body, headers)
        eventually(lambda: server.metric("labwatt_power_waiting_calls") == calls)
        yield
    eventually(lambda: server.metric("labwatt_power_waiting_calls") == 0)


def padded(document, size_bytes):
    return json.dumps(document).ljust(size_bytes)


@pytest.mark.parametrize(("size_bytes", "calls"), [(0, 16), (300_000, 1)])
def test_bundles_that_wait_leave_a_turn_for_one_report(server, size_bytes, calls):
    pair = padded(bundle(urinalysis("A1"), urinalysis("A2")), size_bytes)
    single = padded(bundle(urinalysis("A3")), size_bytes)
    with waiting(server, calls, FHIR, pair, FHIR_HEADERS):
        assert b"RiskAssessment" in fetch(server, FHIR, single, FHIR_HEADERS).body
        shed = fetch(server, FHIR, pair, FHIR_HEADERS)
        assert shed.status == 429 and int(shed.headers["Retry-After"]) > 0


def test_json_that_waits_counts_for_its_whole_body(server):
    specimen = {"values": {"wbc": {"number": 12}, "nitrite": {"text": "positive"}}}
    pair = padded({"task": "uti", "specimens": [specimen] * 2}, 17 * 2**20)
    single = padded({"task": "uti", "specimens": [specimen]}, 2**20)
    with waiting(server, 1, "/v1/predict", pair, {}):
        assert fetch(server, "/v1/predict", pair).json["reason"] == "OVER_POWER_BUDGET"
        assert fetch(server, "/v1/predict", single).status == 200
