import os
import signal
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from grpc import StatusCode

from labwatt.backends.settings import QueueSettings
from labwatt.backends.workers import Workers
from labwatt.core.errors import DeadlineError, OverloadedError
from labwatt_client import pb
from tests.support.bundles import add_version, probability, request
from tests.support.servers import call_error, eventually, outcome, running, serving


@pytest.fixture
def start(tmp_path):
    add_version(tmp_path)
    with ExitStack() as services:
        yield lambda *command, port=0: services.enter_context(
            running(*command, tmp_path, f"--port={port}")
        )


def test_losing_replicas_one_by_one(start):
    first, second, neural = (start("backend", kind) for kind in ("trees", "trees", "neural"))
    trees = f"ipv4:{first.address},{second.address}"
    gateway = start("gateway", "--trees", trees, "--neural", neural.address)
    with gateway.client(retry=False) as client:
        for call in range(200):
            if call == 50:
                threading.Thread(target=first.process.kill).start()
            assert client.predict(request()).model == "lean"

        second.process.kill()
        second.process.wait()
        assert call_error(client.predict, request()).code == StatusCode.UNAVAILABLE
        status = client.status()
        assert status.ready
        assert {b.name: b.available for b in status.backends} == {"trees": False, "neural": True}

        fallback = client.predict(request(allow_fallback=True))
        assert (fallback.model, fallback.route_reason) == ("lr", pb.ROUTE_REASON_FALLBACK)
        assert fallback.results[0].prediction.probability == pytest.approx(probability("lr"))
        for strict in ({"min_auroc": 0.86}, {"model": "lean"}):
            asked = request(allow_fallback=True, **strict)
            assert call_error(client.predict, asked).code == StatusCode.UNAVAILABLE

        start("backend", "trees", port=first.port)
        eventually(lambda: client.predict(request(allow_fallback=True)).model == "lean")


def test_a_frozen_backend_is_noticed_and_used_again(start):
    trees = start("backend", "trees")
    gateway = start("gateway", "--trees", trees.address)
    with gateway.client(retry=False) as client, gateway.client(timeout_seconds=0.2) as hurried:
        client.predict(request())
        trees.process.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(trees.process.pid, os.WUNTRACED)
            # This call is abandoned, unless the gateway notices first. Neither may block the next.
            abandoned = call_error(hurried.predict, request())
            assert abandoned.code in (StatusCode.DEADLINE_EXCEEDED, StatusCode.UNAVAILABLE)
            assert call_error(client.predict, request()).code == StatusCode.UNAVAILABLE
        finally:
            trees.process.send_signal(signal.SIGCONT)
        eventually(lambda: outcome(client.predict, request()) != StatusCode.UNAVAILABLE)
        assert "--neural" in str(call_error(client.predict, request(model="lr")))


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc")
def test_split_restarts_a_backend_and_leaves_no_orphans(tmp_path):
    add_version(tmp_path)
    with serving(tmp_path, "--split") as server, server.client() as client:
        os.kill(server.child_pid("backend", "trees"), signal.SIGKILL)
        eventually(lambda: "Restarting" in server.log())
        eventually(lambda: outcome(client.predict, request()) != StatusCode.UNAVAILABLE)

        orphans = server.child_pids()
        server.process.kill()
        eventually(lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in orphans))


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc")
def test_split_replaces_a_frozen_backend_and_stops_despite_one(tmp_path):
    add_version(tmp_path)
    with serving(tmp_path, "--split") as server, server.client() as client:
        frozen = server.child_pid("backend", "trees")
        os.kill(frozen, signal.SIGSTOP)
        eventually(lambda: "Restarting" in server.log())
        eventually(lambda: outcome(client.predict, request()) != StatusCode.UNAVAILABLE)
        assert frozen not in server.child_pids()
        assert server.log().count("Restarting") == 1

        os.kill(server.child_pid("backend", "neural"), signal.SIGSTOP)
        assert server.stop() == 0


def test_slow_work_waits_in_a_bounded_queue_and_stale_work_is_dropped():
    workers = Workers("test", QueueSettings(threads=1, queue_length=3))
    release, ran = threading.Event(), []

    def slow(name, deadline=None, may_shed=True):
        return workers.submit(lambda: ran.append(name), 0.01, deadline, may_shed)

    workers.submit(release.wait, 0.01)
    try:
        cancelled, late = slow("cancelled"), slow("late", time.monotonic() - 1)
        slow("patient")
        with pytest.raises(OverloadedError):
            slow("shed")
        begun = slow("begun", may_shed=False)
        cancelled.cancel()
    finally:
        release.set()
    begun.result()
    with pytest.raises(DeadlineError):
        late.result()
    slow("afterwards").result()
    assert ran == ["patient", "begun", "afterwards"]
