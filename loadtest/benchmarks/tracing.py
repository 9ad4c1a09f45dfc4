"""Measures a server's CPU time for a call with tracing off, sampled, and on for every call.

    python -m loadtest.benchmarks.tracing MODELS TASK FILE

The servers take the load by turns, so that a change in the machine's speed affects them alike.
"""

import argparse
import statistics
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from labwatt.files.options import FileOptions
from labwatt.gateway.kinds.kind import TaskRequest
from labwatt.workflows.load_requests import replayed
from labwatt_client import AsyncClient, Client
from labwatt_loadtest.plan import Plan
from labwatt_loadtest.run import run_load

from .processes import LABWATT, Service, service

_ROUNDS = 9


class _Discard(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(HTTPStatus.OK)
        self.end_headers()


@contextmanager
def _collector() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Discard) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _microseconds_a_call(server: Service, requests: Sequence[TaskRequest]) -> float:
    connect, before = partial(AsyncClient, server.address, retry=False), server.cpu_seconds()
    calls = run_load(connect, requests, Plan(concurrency=32, duration=1)).result.requests
    return 1e6 * (server.cpu_seconds() - before) / calls


def compare(models: Path, task: str, file: Path, variables: Mapping[str, Sequence[str]]) -> None:
    """Runs a server with each named list of environment variables, and prints what a call costs."""
    with ExitStack() as stack:
        audit = stack.enter_context(tempfile.TemporaryDirectory())
        command = "serve", models, "--port=0", f"--audit-dir={audit}"
        servers = {}
        for name, settings in variables.items():
            program = "env", *settings, *LABWATT
            servers[name] = stack.enter_context(service(*command, program=program))
        with Client(next(iter(servers.values())).address) as client:
            requests = replayed(file, client.task(task), FileOptions(), 1, packed=True)
        costs: dict[str, list[float]] = {name: [] for name in servers}
        for _ in range(_ROUNDS):
            for name, server in servers.items():
                costs[name].append(_microseconds_a_call(server, requests))
    for name, each in costs.items():
        print(f"{name}: {statistics.median(each):.0f} µs ({min(each):.0f} to {max(each):.0f})")


def main() -> None:
    """Compares the three settings, with a collector that discards what it is sent."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path)
    parser.add_argument("task")
    parser.add_argument("file", type=Path)
    with _collector() as url:
        on = [f"OTEL_EXPORTER_OTLP_ENDPOINT={url}"]
        sampled = [*on, "OTEL_TRACES_SAMPLER=traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.01"]
        variables = {"off": [], "one call in 100": sampled, "every call": on}
        compare(**vars(parser.parse_args()), variables=variables)


if __name__ == "__main__":
    main()
