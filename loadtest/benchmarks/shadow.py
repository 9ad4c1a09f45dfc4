"""A live call's latency with no shadow, and with each of some versions as the shadow.

    python -m loadtest.benchmarks.shadow STORE TASK FILE VERSION...

It works on a copy of the store. One caller sends a specimen at a time, and the shadows take short
turns on one server, so that a change in the machine's load falls on all of them alike.
"""

import argparse
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from labwatt import promote
from labwatt.files.options import FileOptions
from labwatt.workflows.load_requests import replayed
from labwatt_client import Client, pb

from .processes import Service, cpu_seconds_of, service

NO_SHADOW = "none"
ROUNDS = 5
CALLS_PER_TURN = 1000
PAUSE_SECONDS = 0.001


def _change_shadow(client: Client, store: Path, task: str, version: str) -> None:
    """Makes the version the shadow, and returns once the server has seen that."""
    promote(store, task, version, shadow=True)
    wanted = [] if version == NO_SHADOW else [version]
    while [shadow.version for shadow in client.status().shadows] != wanted:
        time.sleep(0.1)


def _turn(
    server: Service, client: Client, requests: Sequence[pb.PredictRequest]
) -> tuple[list[float], float]:
    """Returns each call's latency, and the gateway's own CPU time for a call, in seconds."""
    latencies, first_cpu_seconds = [], cpu_seconds_of(server.process.pid)
    for request in islice(cycle(requests), CALLS_PER_TURN):
        started = time.perf_counter()
        client.predict(request)
        latencies.append(time.perf_counter() - started)
        time.sleep(PAUSE_SECONDS)
    return latencies, (cpu_seconds_of(server.process.pid) - first_cpu_seconds) / CALLS_PER_TURN


def _scored(client: Client) -> int:
    return sum(shadow.scored for shadow in client.status().shadows)


def _measure(store: Path, task: str, file: Path, versions: Sequence[str]) -> None:
    latencies: defaultdict[str, list[float]] = defaultdict(list)
    cpu_seconds: defaultdict[str, list[float]] = defaultdict(list)
    options = "--port=0", "--poll-seconds=0.5", f"--audit-dir={store / '.audit'}"
    with service("serve", store, *options) as server, Client(server.address) as client:
        requests = []
        for request in replayed(file, client.task(task), FileOptions(), 1, packed=False):
            assert isinstance(request, pb.PredictRequest)
            request.request_id = ""  # A call that is marked as a load test is not shadowed.
            requests.append(request)
        for version in [NO_SHADOW, *versions] * ROUNDS:
            _change_shadow(client, store, task, version)
            scored = _scored(client)
            client.predict(requests[0])
            # The turn begins when the new shadow has scored that call, and the last one has gone.
            processes = 1 if version == NO_SHADOW else 2
            while len(server.pids) > processes or (processes > 1 and _scored(client) == scored):
                time.sleep(0.1)
            turn_latencies, turn_cpu_seconds = _turn(server, client, requests)
            latencies[version] += turn_latencies
            cpu_seconds[version].append(turn_cpu_seconds)
    for version, seconds in latencies.items():
        median, p99 = 1e6 * np.percentile(seconds, [50, 99])
        cpu = 1e6 * np.median(cpu_seconds[version])
        print(
            f"Shadow {version}: median {median:.0f} µs, p99 {p99:.0f} µs, gateway CPU {cpu:.0f} µs"
        )


def main() -> None:
    """Runs the experiment on a copy of the task."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("task")
    parser.add_argument("file", type=Path)
    parser.add_argument("versions", nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(arguments.store / arguments.task, Path(scratch, arguments.task))
        _measure(Path(scratch), arguments.task, arguments.file, arguments.versions)


if __name__ == "__main__":
    main()
