import asyncio
import os
import signal
import time

import pytest
from pytest import approx

from labwatt_client import AsyncClient, CallError, predict_request, specimen
from labwatt_loadtest import pacing
from labwatt_loadtest.plan import Plan
from labwatt_loadtest.run import run_load
from labwatt_loadtest.senders import sender
from tests.support.bundles import DEFAULT, TASK, VALUES
from tests.support.servers import serving

GOOD = predict_request(TASK, [specimen("a", VALUES), specimen("b", VALUES | {"wbc": "?!"})])
BAD = predict_request("absent", [specimen("a", VALUES)])
STREAMED_OR_NOT = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(autouse=True)
def no_request_is_too_late(monkeypatch):
    """A busy machine can delay the generator, which would then leave requests unsent."""
    monkeypatch.setattr(pacing, "_GRACE_SECONDS", 600)


def load(server, requests, *, client=AsyncClient, timeout_seconds=60, **plan):
    def connect():
        return client(server.address, retry=False)

    return run_load(connect, requests, Plan(**plan), timeout_seconds).result


def doing(at_start, at_end=lambda: None):
    """A client that acts just inside the two readings of the counters, of three calls each."""

    class Acting(AsyncClient):
        calls = 0

        async def status(self):
            self.calls += 1
            if self.calls == 4:
                at_end()
            status = await super().status()
            if self.calls == 3:
                at_start()
            return status

    return Acting


@STREAMED_OR_NOT
def test_the_figures_agree_with_the_servers_own(server, stream):
    before = server.metric("labwatt_requests_total")
    result = load(server, [GOOD], concurrency=4, duration=0.1, stream=stream)
    assert server.metric("labwatt_requests_total") - before == result.requests + 1
    assert (result.errors, result.models) == (0, {DEFAULT: result.requests})
    assert (result.specimens, result.refusals) == (2 * result.requests, result.requests)
    assert 0 < result.latency_p50_seconds <= result.latency_p99_seconds < result.seconds
    assert result.energy_source == "estimate"
    cpu_seconds = result.server_cpu_seconds_per_request
    assert result.joules_per_request == approx(2.76 * cpu_seconds, rel=0.01)
    assert result.joules_per_specimen == approx(result.joules_per_request / 2)
    assert result.joules_per_request < result.joules_per_request_with_idle


def test_a_fixed_rate_sends_what_was_planned_and_counts_errors_by_status(server):
    result = load(server, [GOOD, GOOD, GOOD, BAD], rate=200, duration=0.1)
    assert (result.requests, result.errors_by_status) == (20, {"NOT_FOUND": 5})


def test_each_caller_sends_a_request_however_short_the_run(server):
    result = load(server, [GOOD], concurrency=3, duration=1e-9)
    assert (result.requests, result.errors) == (3, 0)


def test_a_stream_that_an_error_ends_is_opened_again(server):
    async def send_in_turn():
        async with AsyncClient(server.address) as client, sender(client, True, 60) as send:
            for _ in range(2):
                assert (await send(GOOD)).model == DEFAULT
                with pytest.raises(CallError, match="absent"):
                    await send(BAD)

    asyncio.run(send_in_turn())


def test_a_call_that_cannot_succeed_stops_the_test_at_once(server):
    with pytest.raises(CallError, match="absent"):
        load(server, [BAD], duration=600)


@STREAMED_OR_NOT
def test_a_stall_in_the_generator_counts_from_when_requests_were_due(server, stream):
    def stall():
        asyncio.get_running_loop().call_soon(time.sleep, 0.2)

    result = load(server, [GOOD], client=doing(stall), rate=250, duration=0.2, stream=stream)
    assert result.latency_p50_seconds > 0.09
    assert result.requests == 50


def test_requests_that_a_slow_server_held_back_are_errors(server, monkeypatch):
    class Slow(AsyncClient):
        async def predict(self, request):
            await asyncio.sleep(0.1)  # This outlasts the run and its grace.
            return await super().predict(request)

    monkeypatch.setattr(pacing, "MAX_IN_FLIGHT", 5)
    monkeypatch.setattr(pacing, "_GRACE_SECONDS", 0.05)
    result = load(server, [GOOD], client=Slow, rate=10_000, duration=0.01)
    assert result.requests == 100
    assert result.errors_by_status["NOT_SENT"] >= 95


def test_a_silent_stream_times_out(server):
    def pause():
        server.process.send_signal(signal.SIGSTOP)
        os.waitpid(server.process.pid, os.WUNTRACED)  # It stops only when it is next scheduled.

    pausing = doing(pause, lambda: server.process.send_signal(signal.SIGCONT))
    result = load(server, [GOOD], client=pausing, timeout_seconds=0.05, duration=0.1, stream=True)
    assert result.errors_by_status == {"DEADLINE_EXCEEDED": result.requests}


def test_a_server_that_dies_leaves_unknown_figures_not_zeros(store):
    def kill():
        doomed.process.kill()
        doomed.process.wait()

    with serving(store) as doomed:
        result = load(doomed, [GOOD], client=doing(kill), rate=60, duration=0.1)
    assert result.errors_by_status == {"UNAVAILABLE": 6}
    assert result.joules_per_request is result.latency_p50_seconds is None
    assert any("stopped during the run" in note for note in result.notes)
