"""A server's memory is bounded, and what it sheds is RESOURCE_EXHAUSTED and counted."""

import asyncio
import math
import queue
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from labwatt.backends.remote import RemoteBackend
from labwatt.backends.settings import RemoteSettings
from labwatt.core.errors import OverloadedError
from labwatt.service.rpc import transfers, transport
from labwatt.service.rpc.limits import (
    MAX_CALLS,
    MAX_CALLS_A_CONNECTION,
    MAX_STREAMS_A_CONNECTION,
    SMALL_BYTES,
    InFlight,
)
from labwatt.service.rpc.parts import MAX_INNER_PARTS, MAX_OUTER_PARTS, MAX_PARTS, count_parts
from labwatt.service.rpc.rpcs import Traffic
from labwatt_client import AsyncClient, CallError, pb, specimen
from labwatt_client.stubs import open_inference_pb2
from tests.service.echo import PREDICT, SECONDS, asking, echoing, ending
from tests.support.servers import call_error, eventually

MIB = 2**20


@pytest.fixture(scope="module")
def echo():
    with echoing(in_flight_mib=64) as echo:
        yield echo


def shed(echo, limit):
    return echo.service.metric("labwatt_shed_calls_total", limit=limit)


@contextmanager
def flood(echo, task, calls):
    """Starts the calls on as many connections as they fill."""
    message, started = asking(task).SerializeToString(), []
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    with ExitStack() as channels:
        for index in range(calls):
            if index % MAX_CALLS_A_CONNECTION == 0:
                channel = grpc.insecure_channel(echo.service.address, options)
                predict = channels.enter_context(channel).unary_unary(PREDICT)
            started.append(predict.future(message, SECONDS))
        yield started


def test_calls_beyond_the_limit_are_shed_and_health_still_answers(echo):
    with flood(echo, "hold", MAX_CALLS + 100) as calls:
        eventually(lambda: shed(echo, "calls") == 100)
        assert echo.service.metric("labwatt_in_flight_calls") == MAX_CALLS
        health = health_pb2_grpc.HealthStub(echo.channel).Check(
            health_pb2.HealthCheckRequest(), SECONDS
        )
        assert health.status == health.SERVING
        # A call that has been admitted may not have reached its method yet.
        eventually(lambda: echo.release() or all(call.done() for call in calls))
    codes = Counter(call.code() for call in calls)
    assert codes == {StatusCode.OK: MAX_CALLS, StatusCode.RESOURCE_EXHAUSTED: 100}


def test_a_flood_on_one_connection_waits_in_its_client_and_loses_no_call(echo):
    calls = [echo.start("hold") for _ in range(MAX_CALLS + 100)]
    eventually(lambda: echo.service.metric("labwatt_in_flight_calls") == MAX_CALLS_A_CONNECTION)
    eventually(lambda: echo.release() or all(call.done() for call in calls))
    assert {call.code() for call in calls} == {StatusCode.OK}


def test_calls_that_grpc_ends_before_they_are_taken_are_counted(tmp_path):
    with echoing(unread_calls=300) as echo:
        # Open calls make the server review its state often.
        waiting = [echo.start_silent() for _ in range(5)]
        blocking = echo.start("block", version=str(tmp_path / "go"))
        assert echo.service.process.stdout.readline() == "blocked\n"
        with flood(echo, "", 500) as calls:
            eventually(lambda: any(call.done() for call in calls))
            (tmp_path / "go").touch()
            codes = Counter(call.code() for call in calls)
        eventually(lambda: shed(echo, "unread") == codes[StatusCode.CANCELLED] > 0)
        assert blocking.code() == StatusCode.OK
        assert all(call.cancel() for call in waiting)


def test_our_clients_take_a_call_that_grpc_ends_unread_for_an_overload(tmp_path):
    async def call_from_the_loop(address):
        async with AsyncClient(address) as client:
            with pytest.raises(CallError, match="overloaded") as caught:
                await client.predict(asking())
        assert caught.value.code == StatusCode.RESOURCE_EXHAUSTED
        with pytest.raises(OverloadedError):
            await RemoteBackend("trees", address, RemoteSettings()).probe()

    with echoing(unread_calls=1) as echo, echo.service.client() as client:
        blocking = echo.start("block", version=str(tmp_path / "go"))
        assert echo.service.process.stdout.readline() == "blocked\n"
        with flood(echo, "", 100) as calls:
            eventually(lambda: any(call.done() for call in calls))
            assert call_error(client.predict, asking()).code == StatusCode.RESOURCE_EXHAUSTED
            asyncio.run(call_from_the_loop(echo.service.address))
            (tmp_path / "go").touch()
        assert blocking.code() == StatusCode.OK


def test_a_call_that_its_own_client_closes_is_not_taken_for_an_overload(echo):
    with ThreadPoolExecutor(1) as pool:
        with echo.service.client() as client:
            holding = pool.submit(call_error, client.predict, asking("hold"))
            eventually(lambda: echo.service.metric("labwatt_in_flight_calls") == 1)
        assert holding.result().code == StatusCode.CANCELLED
    eventually(lambda: echo.release() or not echo.service.metric("labwatt_in_flight_calls"))


def test_nor_is_a_stream_that_its_own_client_closes(echo):
    requests = queue.SimpleQueue()
    requests.put(asking())
    with echo.service.client() as client:
        responses = client.predict_stream(iter(requests.get, None))
        next(responses)
    assert call_error(next, responses).code == StatusCode.CANCELLED
    requests.put(None)
    eventually(lambda: not echo.service.metric("labwatt_in_flight_calls"))


def test_streams_are_refused_before_they_fill_a_connection_and_hang_its_calls(echo):
    def watch():
        return health.Watch(health_pb2.HealthCheckRequest(), SECONDS)

    health = health_pb2_grpc.HealthStub(echo.channel)
    streams = [watch() for _ in range(MAX_STREAMS_A_CONNECTION)]
    assert all(next(stream).status for stream in streams)
    for _ in range(MAX_CALLS_A_CONNECTION - MAX_STREAMS_A_CONNECTION + 1):
        assert ending(echo.open_stream(asking())[1]) == ([], StatusCode.RESOURCE_EXHAUSTED)
    assert shed(echo, "streams") > 0
    assert echo.start().code() == StatusCode.OK
    with grpc.insecure_channel(echo.service.address, [("grpc.enable_http_proxy", 0)]) as other:
        assert next(health_pb2_grpc.HealthStub(other).Watch(health_pb2.HealthCheckRequest())).status
    assert all(stream.cancel() for stream in streams)
    echo.await_count("rpcs", 0)
    assert ending(echo.open_stream(asking("", "again"), None)[1]) == (["again"], StatusCode.OK)


def test_a_flood_of_events_and_a_backlog_keep_no_method_from_its_turn():
    def poll(_deadline):
        return SimpleNamespace(tag=events.append)

    def check(calls):
        answered.append(calls)

    events, answered, backlog = [], [], list(range(MAX_CALLS))
    traffic = Traffic(callers=None, in_flight=InFlight(MIB))
    traffic.arrived |= {answered.append: backlog, check: ["health"]}
    flooded = transport.Transport(SimpleNamespace(poll=poll, calls_started=int), traffic)
    for _ in range(2):
        flooded._take_events()
        flooded._answer_arrived()
    assert answered == [backlog[:256], ["health"], backlog[256:512]]
    # These are the events of the calls that were answered, and of an eighth as many shed.
    assert len(events) <= 512 * 3 + 64 * 2


def test_large_requests_beyond_the_limit_are_shed_and_small_ones_are_not(echo):
    held = []
    for count in 1, 2:
        held.append(echo.start("hold", size_bytes=32 * MIB - 100))
        echo.await_count("held", count)
    assert echo.start(size_bytes=MIB).code() == StatusCode.RESOURCE_EXHAUSTED
    assert ending(echo.open_stream(asking(size_bytes=MIB))[1]) == (
        [],
        StatusCode.RESOURCE_EXHAUSTED,
    )
    assert shed(echo, "bytes") == 2
    assert echo.start(size_bytes=10_000).code() == StatusCode.OK
    echo.release()
    assert [call.code() for call in held] == [StatusCode.OK] * 2
    assert echo.start(size_bytes=MIB).code() == StatusCode.OK


def test_silent_callers_and_idle_streams_shut_nobody_out(echo):
    waiting = [call for _ in range(50) for call in (echo.start_silent(), echo.open_stream()[1])]
    echo.await_count("rpcs", len(waiting))
    assert echo.start().code() == echo.start(size_bytes=8 * MIB).code() == StatusCode.OK
    assert all(call.cancel() for call in waiting)


def test_a_message_that_never_comes_is_given_up():
    with echoing(longest_seconds=0.2) as echo:
        outbox, stream = echo.open_stream()
        assert echo.start_silent().code() == StatusCode.RESOURCE_EXHAUSTED
        assert shed(echo, "time") == 1
        outbox.put(asking("", "a stream may be idle"))
        assert next(stream).request_id == "a stream may be idle"


def histories(specimens, observations, observation):
    """A serialized request, which is made without holding millions of messages."""
    history = pb.Specimen(history=[observation]).SerializeToString() * observations
    # Field 3 of this message is sent as a specimen is, and takes the bytes as they are.
    specimen = pb.PackedSpecimens(ids=[history.decode()]).SerializeToString()
    return specimen * specimens


@pytest.mark.parametrize(
    ("specimens", "observations", "limit"),
    [
        (100_000, 0, MAX_OUTER_PARTS),
        (7_000_000, 0, MAX_OUTER_PARTS),
        (1, 7_000_000, MAX_INNER_PARTS),
        (5000, 1000, MAX_PARTS),
        (7000, 1000, MAX_PARTS),
    ],
)
def test_millions_of_empty_parts_are_refused_before_they_are_parsed(
    echo, specimens, observations, limit
):
    message = histories(specimens, observations, {})
    call = echo.channel.unary_unary(PREDICT).future(message, timeout=SECONDS)
    assert call.code() == StatusCode.RESOURCE_EXHAUSTED
    assert f"{limit:,} parts" in call.details()


@pytest.mark.parametrize(("specimens", "observations"), [(1, 200_000), (10_000, 50)])
def test_the_longest_history_and_the_most_specimens_are_parsed(echo, specimens, observations):
    message = histories(specimens, observations, {"field": "Mean arterial pressure"})
    call = echo.channel.unary_unary(PREDICT).future(message, timeout=SECONDS)
    assert call.code() == StatusCode.OK


def test_the_largest_requests_of_gaps_and_of_loose_tensor_elements_are_within_the_limit():
    gaps = specimen("", dict.fromkeys(map(str, range(380))))
    message = pb.PredictRequest(specimens=[gaps]).SerializeToString() * 10_000
    assert len(message) <= 32 * MIB
    assert count_parts(message, pb.PredictRequest.DESCRIPTOR) == 381 * 10_000

    request = open_inference_pb2.ModelInferRequest()
    request.inputs.add().contents.bytes_contents.extend([bytes(50)] * (MAX_INNER_PARTS + 1))
    assert count_parts(request.SerializeToString(), request.DESCRIPTOR) == 2


def test_a_request_of_many_parts_leaves_less_room_for_large_ones_but_not_for_small(echo):
    message = asking("hold", size_bytes=20 * MIB).SerializeToString() + histories(4000, 1000, {})
    held = echo.channel.unary_unary(PREDICT).future(message, timeout=SECONDS)
    echo.await_count("held", 1)
    assert echo.start(size_bytes=8 * MIB).code() == StatusCode.RESOURCE_EXHAUSTED
    assert echo.start().code() == StatusCode.OK
    echo.release()
    assert held.code() == StatusCode.OK
    assert echo.service.metric("labwatt_in_flight_bytes") == 0


@pytest.mark.parametrize(("observations", "calls"), [(100_000, 100), (30_000, 300)])
def test_short_requests_of_empty_parts_are_shed_before_they_fill_the_memory(
    echo, observations, calls
):
    message = asking("hold").SerializeToString() + histories(1, observations, {})
    room_bytes = (64 if len(message) > SMALL_BYTES else 80) * MIB
    admitted = math.ceil((room_bytes - len(message)) / (len(message) + 16 * (observations + 2)))
    predict = echo.channel.unary_unary(PREDICT)
    started = [predict.future(message, timeout=SECONDS) for _ in range(calls)]
    eventually(lambda: sum(call.done() for call in started) == calls - admitted)
    echo.await_count("held", admitted)
    echo.release()
    codes = Counter(call.code() for call in started)
    assert codes == {StatusCode.OK: admitted, StatusCode.RESOURCE_EXHAUSTED: calls - admitted}


class Waiting:
    """An RPC that has been waiting for its caller since the given time."""

    def __init__(self, since, is_stream=False):
        self.waiting_since, self.is_aborted, self.may_hold_much = since, False, True
        self.endpoint = SimpleNamespace(is_stream=is_stream, is_subscription=False)

    def abort(self, _status):
        self.waiting_since, self.is_aborted = None, True


def test_slow_transfers_are_shed_only_when_the_process_grows():
    watched = transfers.Transfers(InFlight(100 * MIB), 100 * MIB, now=0)
    unary, streams = [Waiting(0) for _ in range(6)], [Waiting(0, True) for _ in range(6)]

    def aborted(now, mib, rpcs):
        watched.review(rpcs, mib * MIB, now)
        return [rpc for rpc in rpcs if rpc.is_aborted]

    # Growth while few transfers are under way has another cause.
    assert aborted(1, 1000, unary[:4]) == []
    assert aborted(2, 1290, unary + streams) == []
    assert aborted(3, 1310, [*unary, Waiting(3), *streams]) == unary[4:]
    assert aborted(4, 1810, streams) == streams[4:]
    # A second wave does not start from the size that the first reached, unless there was a lull.
    assert aborted(5, 1810, []) == []
    assert len(aborted(6, 1810, [Waiting(0) for _ in range(6)])) == 2
    assert aborted(20, 1810, []) == aborted(21, 1810, [Waiting(0) for _ in range(6)]) == []


def test_calls_are_not_shed_as_slow_when_it_is_the_server_that_was_busy(tmp_path):
    def codes():
        go = tmp_path / "go"
        outboxes, messages = zip(*(echo.outbox() for _ in range(8)), strict=True)
        predict = echo.channel.stream_unary(PREDICT)
        calls = [predict.future(each, timeout=SECONDS) for each in messages]
        echo.await_count("rpcs", len(calls))
        growing = echo.start("grow", version=str(go))
        assert echo.service.process.stdout.readline() == "blocked\n"
        for outbox in outboxes:
            outbox.put(b"")
        # The server is known to be running while this is answered, and the messages travel.
        echo.service.metric("labwatt_in_flight_calls")
        go.touch()
        growing.result()
        go.unlink()
        return {call.code() for call in calls}

    # The client cannot tell when its messages have reached the server, so it may have to try again.
    with echoing() as echo:
        eventually(lambda: codes() == {StatusCode.OK})


def test_small_answers_on_their_way_out_are_not_shed_for_memory():
    watched = transfers.Transfers(InFlight(100 * MIB), 100 * MIB, now=0)
    rpcs = [Waiting(0) for _ in range(10)]
    for rpc in rpcs[6:]:
        rpc.may_hold_much = False
    watched.review(rpcs, 1000 * MIB, now=1)
    assert [rpc for rpc in rpcs if rpc.is_aborted] == rpcs[4:6]


def test_large_requests_that_are_caught_in_cycles_are_freed(monkeypatch):
    def resident_mib():
        return echo.service.metric("process_resident_memory_bytes") / MIB

    # Otherwise glibc keeps some free memory for each thread, and how much is a matter of chance.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    with echoing() as echo:
        before_mib = resident_mib()
        for _ in range(5):
            assert echo.start("cycle", size_bytes=30 * MIB).code() == StatusCode.OK
        eventually(lambda: resident_mib() < before_mib + 64)
