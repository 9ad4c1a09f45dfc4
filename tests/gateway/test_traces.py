"""Traces go from the caller through the gateway to a backend, and say nothing of a patient."""

import asyncio
import secrets
import socket
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc

from labwatt.bridge.traces import traced_predict
from labwatt.service.tracing.environment import open_tracer
from labwatt_client import AsyncClient, predict_request, specimen
from tests.bridge.lis import USUAL, config, oru, send
from tests.support.bundles import TASK, request
from tests.support.servers import call_error, eventually, running, serving

CALLER_SPAN = "00f067aa0ba902b7"


class Collector(otlp_grpc.TraceServiceServicer):
    def __init__(self):
        self.exports, self.url = [], ""

    def Export(self, request, _context=None):
        self.exports.append(request)
        return otlp.ExportTraceServiceResponse()

    def spans(self):
        """Yields each span with the name of its service."""
        for export in list(self.exports):
            for sent in export.resource_spans:
                for span in sent.scope_spans[0].spans:
                    yield attributes(sent.resource)["service.name"], span

    def chain(self, trace_id, length):
        """Waits for a trace, and returns its spans from the outermost inwards."""

        def whole():
            found = [each for each in self.spans() if each[1].trace_id.hex() == trace_id]
            return len(found) == length and found

        by_parent = {span.parent_span_id: (service, span) for service, span in eventually(whole)}
        chain = [by_parent.get(b"") or by_parent[bytes.fromhex(CALLER_SPAN)]]
        while len(chain) < length:
            chain.append(by_parent[chain[-1][1].span_id])
        return chain


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


def new_trace(flags="01"):
    trace_id = secrets.token_hex(16)
    return trace_id, f"00-{trace_id}-{CALLER_SPAN}-{flags}"


def exporting_to(url, **more):
    return {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_BSP_SCHEDULE_DELAY": "50", **more}


@contextmanager
def http_collector():
    collector = Collector()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            collector.Export(otlp.ExportTraceServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        collector.url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield collector
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def traced(store):
    with (
        http_collector() as collector,
        serving(store, "--split", "--http-port=0", env=exporting_to(collector.url)) as server,
        server.client() as client,
    ):
        yield collector, server, client


def test_calls_that_are_answered_together_each_keep_their_own_trace(traced):
    collector, server, _ = traced

    async def together(headers):
        async with AsyncClient(server.address) as client:
            calls = [client.predict(request(), traceparent=each) for each in headers]
            return await asyncio.gather(*calls)

    def largest_group():
        traces = dict(new_trace() for _ in range(40))
        sizes = []
        for trace_id, response in zip(traces, asyncio.run(together(traces.values())), strict=True):
            chain = collector.chain(trace_id, 3)
            assert [(service, span.name) for service, span in chain] == [
                ("labwatt-gateway", "Predict"),
                ("labwatt-gateway", "backend trees"),
                ("labwatt-trees", "Run"),
            ]
            found = attributes(chain[0][1])
            assert found["labwatt.request_id"] == response.request_id
            assert found["labwatt.seconds.model"] > 0
            sizes.append(found["labwatt.group_calls"])
        return max(sizes)

    eventually(lambda: largest_group() > 1)


def test_http_takes_the_same_header(traced):
    collector, server, _ = traced
    trace_id, header = new_trace()
    body = MessageToJson(request()).encode()
    post = urllib.request.Request(
        f"{server.http_url}/v1/predict", body, {"traceparent": header, "tracestate": "ACC-4711"}
    )
    urllib.request.urlopen(post).close()
    assert collector.chain(trace_id, 3)[-1][0] == "labwatt-trees"
    assert "ACC-4711" not in server.log()


def test_no_span_holds_a_value_an_id_or_an_errors_message(traced):
    collector, _, client = traced
    (unsampled, not_wanted), (answered, good), (failed, bad) = map(new_trace, ("00", "01", "01"))
    specimens = [
        specimen("ACC-4711", {"wbc": 987.25, "nitrite": "positive"}),
        specimen("ACC-4712", {"wbc": "haemolysed", "nitrite": "positive"}),
    ]
    for header in not_wanted, "no header at all", good:
        client.predict(predict_request(TASK, specimens), traceparent=header)
    call_error(lambda: client.predict(request(task="ACC-4713"), traceparent=bad))
    collector.chain(answered, 3)
    ((_, span),) = collector.chain(failed, 1)
    assert attributes(span)["error.type"] == "NOT_FOUND"
    assert unsampled not in {span.trace_id.hex() for _, span in collector.spans()}
    sent = "".join(str(span.attributes) + str(span.status) for _, span in collector.spans())
    assert not [word for word in ("ACC-", "987.25", "haemolysed", "positive") if word in sent]


def test_the_bridge_begins_a_trace_and_can_export_by_grpc(traced, monkeypatch):
    of_gateway, _, client = traced
    of_bridge, server = Collector(), grpc.server(ThreadPoolExecutor(1))
    otlp_grpc.add_TraceServiceServicer_to_server(of_bridge, server)
    url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    for name, value in exporting_to(url, OTEL_EXPORTER_OTLP_PROTOCOL="grpc").items():
        monkeypatch.setenv(name, value)
    server.start()
    try:
        with open_tracer("bridge") as tracer:
            traced_predict(tracer, client, request())
            ((_, span),) = eventually(lambda: list(of_bridge.spans()))
    finally:
        server.stop(None)
    of_gateway.exports += of_bridge.exports
    services = [service for service, _ in of_gateway.chain(span.trace_id.hex(), 4)]
    assert services == ["labwatt-bridge", "labwatt-gateway", "labwatt-gateway", "labwatt-trees"]


def test_a_running_bridge_sends_spans_that_name_no_specimen_or_patient(traced, tmp_path):
    collector, server, _ = traced
    (tmp_path / "lis.toml").write_text(config())
    options = tmp_path / "lis.toml", "--queue", tmp_path, "--server", server.address, "--port=0"
    with running("bridge", *options, env=exporting_to(collector.url)) as bridge:
        sent_before = len(list(collector.spans()))
        results = USUAL | {"WBC": "12.34567"}
        assert send(bridge.port, oru("1", results, "ACCESSION", "PATIENT")) == "AA"

        def own_spans():
            later = list(collector.spans())[sent_before:]
            return [span for service, span in later if service == "labwatt-bridge"]

        [span] = eventually(own_spans)
    spans = str(collector.chain(span.trace_id.hex(), 4))
    assert not [text for text in ("ACCESSION", "PATIENT", "Doe", "12.34567") if text in spans]


def test_a_collector_that_never_answers_holds_up_neither_calls_nor_a_stop(store):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = exporting_to(
            f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_TIMEOUT="100000",
            OTEL_BSP_MAX_QUEUE_SIZE="8",
            OTEL_BSP_MAX_EXPORT_BATCH_SIZE="8",
        )
        with serving(store, env=env) as server, server.client() as client:
            client.predict(request())
            with silent.accept()[0]:
                assert all(client.predict(request()).results for _ in range(100))
                assert len(server.log().splitlines()) < 20
                assert server.stop() == 0


@pytest.mark.parametrize(
    "env",
    [
        {},
        exporting_to("http://127.0.0.1:1", OTEL_SDK_DISABLED="true"),
        exporting_to("http://127.0.0.1:1", OTEL_TRACES_EXPORTER="none"),
    ],
)
def test_the_sdk_is_not_loaded_unless_it_is_wanted(env, monkeypatch):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    program = """
import sys, labwatt.gateway.service as service
with service.open_tracer("gateway") as tracer:
    assert tracer is None and not {"opentelemetry", "psutil"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_wrong_setting_is_logged_and_stops_nothing(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    with open_tracer("gateway") as tracer:
        assert tracer is None
    assert "http/protobuf or grpc" in caplog.records[0].problem
