import asyncio
import signal
import time

import pytest
from pytest import approx

from labwatt_client import AsyncClient, CallError, predict_request, specimen
from labwatt_loadtest import pacing
from labwatt_loadtest.plan import Plan
from labwatt_loadtest.run import run_load
from tests.support.bundles import DEFAULT, TASK, VALUES
from tests.support.servers import serving

GOOD = predict_request(TASK, [specimen("a", VALUES), specimen("b", VALUES | {"wbc": "?!"})])
BAD = predict_request("absent", [specimen("a", VALUES)])
STREAMED_OR_NOT = pytest.mark.parametrize("stream", [False, True])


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
    result = load(server, [GOOD], concurrency=4, duration=0.5, stream=stream)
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
    result = load(server, [GOOD, GOOD, GOOD, BAD], rate=40, duration=0.5)
    assert (result.requests, result.errors_by_status) == (20, {"NOT_FOUND": 5})


def test_a_stream_that_an_error_ends_is_opened_again(server):
    result = load(server, [GOOD, BAD], concurrency=1, duration=1, stream=True)
    assert result.errors_by_status == {"NOT_FOUND": result.requests // 2}
    assert result.requests > 2


def test_a_call_that_cannot_succeed_stops_the_test_at_once(server):
    with pytest.raises(CallError, match="absent"):
        load(server, [BAD], duration=600)


@STREAMED_OR_NOT
def test_a_stall_in_the_generator_counts_from_when_requests_were_due(server, stream):
    def stall():
        asyncio.get_running_loop().call_soon(time.sleep, 0.5)

    result = load(server, [GOOD], client=doing(stall), rate=100, duration=0.5, stream=stream)
    assert result.latency_p50_seconds > 0.2
    assert result.requests == 50


def test_requests_that_a_slow_server_held_back_are_errors(server, monkeypatch):
    def pause():
        server.process.send_signal(signal.SIGSTOP)
        asyncio.get_running_loop().call_later(1, server.process.send_signal, signal.SIGCONT)

    monkeypatch.setattr(pacing, "MAX_IN_FLIGHT", 5)
    monkeypatch.setattr(pacing, "_GRACE_SECONDS", 0.25)
    result = load(server, [GOOD], client=doing(pause), rate=1000, duration=0.1)
    assert result.requests == 100
    assert result.errors_by_status["NOT_SENT"] >= 95


def test_a_silent_stream_times_out(server):
    send = server.process.send_signal
    pausing = doing(lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT))
    result = load(server, [GOOD], client=pausing, timeout_seconds=0.2, duration=0.5, stream=True)
    assert result.errors_by_status == {"DEADLINE_EXCEEDED": result.requests}


def test_a_server_that_dies_leaves_unknown_figures_not_zeros(store):
    def kill():
        doomed.process.kill()
        doomed.process.wait()

    with serving(store) as doomed:
        result = load(doomed, [GOOD], client=doing(kill), rate=20, duration=0.3)
    assert result.errors_by_status == {"UNAVAILABLE": 6}
    assert result.joules_per_request is result.latency_p50_seconds is None
    assert any("stopped during the run" in note for note in result.notes)
