"""One scrape of `serve --split` covers all its processes."""

import os
import signal
import sys

import psutil
import pytest

from labwatt import promote
from tests.support.bundles import TASK, add_version, request
from tests.support.servers import eventually, serving

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Processes are found in /proc.")

JOULES = "labwatt_energy_joules_total"
MEMORY = "labwatt_process_memory_bytes"
CPU = "labwatt_process_cpu_seconds_total"
BACKENDS = ("trees", "neural", "vision")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = tmp_path_factory.mktemp("models")
    add_version(store)
    add_version(store, shift=1)
    promote(store, TASK, 2, shadow=True)
    options = "--split", "--shadow-priority=normal", "--meter=none"
    with serving(store, *options) as server, server.client() as client:
        eventually(lambda: client.predict(request()) and client.status().shadows[0].scored)
        eventually(lambda: server.metric(MEMORY, process="shadow"))
        yield server


def test_each_process_is_counted_once(server):
    for job in ("supervisor", "gateway", "shadow", *BACKENDS):
        assert server.metric(MEMORY, process=job) > 5e6
        assert server.metric(CPU, process=job) > 0
    pids = {"supervisor": server.process.pid, "trees": server.child_pid("backend", "trees")}
    for job, pid in pids.items():
        process = psutil.Process(pid)
        before = sum(process.cpu_times()[:2])
        assert (
            before - 1e-6 <= server.metric(CPU, process=job) <= sum(process.cpu_times()[:2]) + 1e-6
        )
        # The processes share their libraries, which resident sizes would count again and again.
        sizes = process.memory_full_info()
        assert 0.9 * sizes.uss < server.metric(MEMORY, process=job) < 0.95 * sizes.rss


def test_the_backends_energy_is_what_they_report(server):
    def reported():
        with server.client() as client:
            return {each.service: each.request_joules for each in client.status().energy}

    before = reported()
    scraped = {name: server.metric(JOULES, service=name) for name in BACKENDS}
    after = reported()
    for name in BACKENDS:
        assert 0 < before[name] <= scraped[name] * (1 + 1e-9)
        assert scraped[name] <= after[name] * (1 + 1e-9)


def test_the_counters_outlast_a_backend(server):
    joules, seconds = server.metric(JOULES, service="trees"), server.metric(CPU, process="trees")
    os.kill(server.child_pid("backend", "trees"), signal.SIGKILL)

    def has_returned():
        now = server.metric(JOULES, service="trees"), server.metric(CPU, process="trees")
        assert now[0] >= joules and now[1] >= seconds
        return now[1] > 1.2 * seconds and server.metric("labwatt_backend_up") == len(BACKENDS)

    eventually(has_returned)
