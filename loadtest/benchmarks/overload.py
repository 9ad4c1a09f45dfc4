"""Floods a server with calls, and accounts for every one of them and for the CPU time.

h2load shares the machine with the server, and takes more of it in a flood. So the answers are also
given for each second of the server's own CPU time, which leaves that loss out.
"""

import resource
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from labwatt_client import CallError, Client, pb

from . import h2load
from .processes import Service

# The flood offers this many times the server's capacity, for this long.
OVERLOAD, OVERLOAD_SECONDS = 10, 3
_PROBE_CALLS, _PROBE_SECONDS = 500, 3
_COUNTING_SECONDS = 7
# This many calls at once keep a server busy, and fit in every queue.
_BUSY = "-m48"


@dataclass(frozen=True)
class _Outcome:
    """What became of a load's calls, by the server's own metrics, and what they cost."""

    calls: int
    answered: float
    shed: float
    seconds: float
    server_cpu_seconds: float
    h2load_cpu_seconds: float

    @property
    def answers_per_second(self) -> float:
        return self.answered / self.seconds

    @property
    def answers_per_cpu_second(self) -> float:
        return self.answered / self.server_cpu_seconds

    def __str__(self) -> str:
        return (
            f"{self.answers_per_second:,.0f} answers a second, on "
            f"{self.server_cpu_seconds / self.seconds:.2f} cores for the server and "
            f"{self.h2load_cpu_seconds / self.seconds:.2f} for h2load"
        )


def flood(server: Service, request: pb.PredictRequest, connections: int) -> str:
    """Returns a report of how the server copes with a flood of this request, and recovers."""
    message = request.SerializeToString()
    _send(server, message, _PROBE_CALLS, _BUSY)
    # Batches make the server move a tree model to its kernel, with the help of a child process.
    while len(server.pids) > 1:
        time.sleep(0.2)
    warm_up = _send(server, message, _PROBE_CALLS, _BUSY)
    busy = _send(server, message, round(warm_up.answers_per_second * _PROBE_SECONDS), _BUSY)
    rate, megabytes_before = OVERLOAD * busy.answers_per_second, server.megabytes()
    # h2load keeps to no limit of its own, but like any client it keeps to the server's.
    pace = f"-c{connections}", f"--rps={rate / connections:.0f}", "-m100000"

    peak_megabytes, health_seconds, counts_before = megabytes_before, [], _counts(server)
    with ThreadPoolExecutor(1) as pool, grpc.insecure_channel(server.address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        sending = pool.submit(_send, server, message, round(rate * OVERLOAD_SECONDS), *pace)
        while not sending.done():
            health_seconds.append(
                _seconds_until(lambda: check(health_pb2.HealthCheckRequest(), 30))
            )
            peak_megabytes = max(peak_megabytes, server.megabytes())
            time.sleep(0.2)
    with Client(server.address, retry=False) as client:
        recovery_seconds = _seconds_until(lambda: client.predict(request))

    flooded = sending.result()
    # The server takes two of its reviews to learn of the last calls that gRPC ended.
    time.sleep(_COUNTING_SECONDS)
    unread = (_counts(server) - counts_before)["unread"]
    uncounted = flooded.calls - flooded.answered - flooded.shed - unread
    return (
        f"  At capacity: {busy}\n"
        f"  Flooded: {flooded}\n"
        f"  That is {flooded.answers_per_second / busy.answers_per_second:.0%} of capacity, or "
        f"{flooded.answers_per_cpu_second / busy.answers_per_cpu_second:.0%} for each second of "
        "the server's CPU\n"
        f"  Of {flooded.calls:,} calls, {flooded.answered:,.0f} were answered, "
        f"{flooded.shed:,.0f} shed as RESOURCE_EXHAUSTED, {unread:,} cancelled unread, "
        f"and {uncounted:,.0f} not counted\n"
        f"  {megabytes_before:.0f} to at most {peak_megabytes:.0f} MB; slowest health check "
        f"{max(health_seconds):.2f} s; answering {recovery_seconds:.2f} s after it"
    )


def _send(server: Service, message: bytes, calls: int, *options: str) -> _Outcome:
    counts, server_seconds, h2load_seconds = _counts(server), server.cpu_seconds(), _child_seconds()
    sent = h2load.send(server.address, h2load.PREDICT, [message], calls, *options)
    server_seconds = server.cpu_seconds() - server_seconds
    h2load_seconds = _child_seconds() - h2load_seconds
    counts = _counts(server) - counts
    return _Outcome(
        calls, counts["answered"], counts["shed"], sent.seconds, server_seconds, h2load_seconds
    )


def _counts(server: Service) -> Counter[str]:
    """Returns how many calls the server's metrics say that it has answered, and shed."""
    with urllib.request.urlopen(server.metrics_url, timeout=30) as response:
        families = text_string_to_metric_families(response.read().decode())
    counts = Counter[str]()
    for family in families:
        for sample in family.samples:
            is_queue_full = sample.labels.get("code") == "RESOURCE_EXHAUSTED"
            if family.name == "labwatt_requests":
                counts["answered"] += int(sample.value)
            elif sample.labels.get("limit") == "unread":
                counts["unread"] += int(sample.value)
            elif family.name == "labwatt_shed_calls" or is_queue_full:
                counts["shed"] += int(sample.value)
    return counts


def _child_seconds() -> float:
    """Returns the CPU time of the child processes that have ended, which the server has not."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _seconds_until(succeeds: Callable[[], object]) -> float:
    started = time.perf_counter()
    while True:
        with suppress(grpc.RpcError, CallError):
            succeeds()
            return time.perf_counter() - started
