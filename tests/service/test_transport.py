"""What the gRPC server promises, whatever its methods do."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_status import rpc_status

from labwatt.service.rpc.rpcs import MAX_MESSAGES_AHEAD
from labwatt_client import Tls, pb
from labwatt_client.channel import channel_options
from labwatt_client.stubs.diagnostics_pb2_grpc import DiagnosticsServiceStub
from tests.service.echo import PREDICT, SECONDS, asking, echoing, ending
from tests.support.certificates import Authority
from tests.support.servers import eventually

HEALTH = health_pb2.HealthCheckResponse


@pytest.fixture(scope="module")
def shared():
    with echoing() as echo:
        yield echo


@pytest.fixture
def echo(shared):
    """The shared server, which must be left with nothing of the test's calls."""
    yield shared
    shared.await_count("rpcs", 0)
    eventually(lambda: shared.service.metric("labwatt_in_flight_calls") == 0)
    assert shared.service.metric("labwatt_in_flight_bytes") == 0


def test_calls_that_arrive_during_a_batch_are_answered_together(echo, tmp_path):
    def batch_sizes():
        go = tmp_path / "go"
        blocking = echo.start("block", version=str(go))
        assert echo.service.process.stdout.readline() == "blocked\n"
        calls = [echo.start("", n) for n in range(20)]
        go.touch()
        assert blocking.result().model == "1"
        go.unlink()
        assert [call.result().request_id for call in calls] == [str(n) for n in range(20)]
        return [int(call.result().model) for call in calls]

    # The client cannot tell when its calls have reached the server, so it may have to try again.
    eventually(lambda: batch_sizes() == [20] * 20)


def test_an_error_has_its_code_text_and_reason(echo):
    error = echo.start("fail").exception()
    assert (error.code(), error.details()) == (StatusCode.NOT_FOUND, "No such café: 100% gone.")
    info = error_details_pb2.ErrorInfo()
    assert rpc_status.from_call(error).details[0].Unpack(info)
    assert info.reason == "NOT_FOUND"


def test_an_error_whose_text_is_not_unicode_is_still_reported(echo):
    error = echo.start("garbled").exception()
    assert (error.code(), error.details()) == (StatusCode.NOT_FOUND, "No caf?.")


@pytest.mark.parametrize("task", ["crash", "panic"])
def test_a_method_that_raises_fails_its_calls_and_no_later_ones(echo, task):
    error = echo.start(task).exception()
    assert error.code() == StatusCode.INTERNAL
    assert "4711" not in error.details()
    assert echo.start("", "next").result().request_id == "next"


def test_calls_that_cannot_be_read(echo):
    def code(path, *messages):
        return echo.channel.stream_unary(path).future(iter(messages), timeout=SECONDS).code()

    assert code("/labwatt.v1.DiagnosticsService/Guess", b"") == StatusCode.UNIMPLEMENTED
    assert code(PREDICT) == StatusCode.INVALID_ARGUMENT
    assert code(PREDICT, b"\xff" * 2**21) == StatusCode.INVALID_ARGUMENT
    assert code(PREDICT, bytes(2**25 + 1)) == StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_compressed_requests(echo, compression):
    request, options = asking("", "small", size_bytes=2**20), {"compression": compression}
    assert echo.stub.Predict(request, **options).request_id == "small"
    assert ending(echo.stub.PredictStream(iter([request]), **options)) == (["small"], StatusCode.OK)
    too_large = echo.stub.Predict.future(asking(size_bytes=2**25), **options)
    assert too_large.code() == StatusCode.RESOURCE_EXHAUSTED


def test_a_method_is_told_the_deadline(echo):
    assert echo.start(timeout=None).result().version == ""
    assert 500 < float(echo.start(timeout=1000).result().version) < 1100


def test_work_is_dropped_when_its_caller_cancels_or_its_deadline_passes(echo):
    received, cancelled = echo.count("received"), echo.count("cancelled")
    calls = [
        echo.start("hold"),
        echo.open_stream(asking("hold"))[1],
        echo.stub.Detect.future(pb.DetectRequest()),
    ]
    echo.await_count("received", received + 3)
    assert echo.count("cancelled") == cancelled
    for call in calls:
        call.cancel()
    echo.await_count("cancelled", cancelled + 3)

    assert echo.start("hold", timeout=0.3).code() == StatusCode.DEADLINE_EXCEEDED
    echo.await_count("held", 0)


def test_nothing_is_left_of_calls_that_are_cancelled_at_any_moment(echo):
    for n in range(300):
        task = ("", "hold", "fail", "large")[n % 4]
        calls = [echo.start(task), echo.stub.PredictStream(iter([asking(task)] * 5))]
        if n % 3:
            echo.start().result()
        for call in calls:
            call.cancel()
    echo.await_count("held", 0)


def test_a_stream_is_read_only_so_far_ahead_and_is_answered_in_order(echo):
    quick = [asking("", n) for n in range(100)]
    held = [asking("hold", n) for n in range(100, 100 + MAX_MESSAGES_AHEAD)]
    received = echo.count("received")
    _, stream = echo.open_stream(*quick, *held, asking("", "last"), None)
    assert [next(stream).request_id for _ in quick] == [each.request_id for each in quick]
    echo.await_count("held", len(held))
    assert echo.count("received") == received + len(quick) + len(held)
    echo.release()
    assert ending(stream) == ([*(each.request_id for each in held), "last"], StatusCode.OK)


def test_a_stream_of_slow_messages_is_read_one_at_a_time():
    with echoing(quick_seconds=0) as echo:
        _, stream = echo.open_stream(*[asking()] * 50, *[asking("hold")] * 5)
        assert len([next(stream) for _ in range(50)]) == 50
        eventually(lambda: echo.count("held"))
        assert echo.count("held") == 1


def test_a_failure_ends_a_stream_after_the_answers_before_it(echo):
    quick = [asking("", "quick")] * 10
    _, stream = echo.open_stream(*quick, asking("hold", "slow"), asking("fail"), asking("", "late"))
    echo.await_count("held", 1)
    echo.release()
    assert ending(stream) == (["quick"] * 10 + ["slow"], StatusCode.NOT_FOUND)


def test_a_caller_that_takes_no_answers_is_read_no_further_and_delays_nobody(echo):
    received = echo.count("received")
    _, stream = echo.open_stream(*(asking("large", n) for n in range(100)), None)
    eventually(lambda: echo.count("received") > received)
    assert all(echo.start().code() == StatusCode.OK for _ in range(100))
    assert echo.count("received") - received - 100 <= MAX_MESSAGES_AHEAD + 1
    assert ending(stream) == ([str(n) for n in range(100)], StatusCode.OK)


def test_health_of_a_service_that_is_not_there(echo):
    health = health_pb2_grpc.HealthStub(echo.channel)
    known = health_pb2.HealthCheckRequest(service="labwatt.v1.DiagnosticsService")
    unknown = health_pb2.HealthCheckRequest(service="absent")
    assert health.Check(known).status == HEALTH.SERVING
    assert health.Check.future(unknown).code() == StatusCode.NOT_FOUND
    for request, status in (known, HEALTH.SERVING), (unknown, HEALTH.SERVICE_UNKNOWN):
        watch = health.Watch(request)
        assert next(watch).status == status
        watch.cancel()


def test_revoking_a_token_ends_its_stream_and_its_unfinished_call(tmp_path):
    authority, callers = Authority(tmp_path), tmp_path / "callers.toml"
    digest = hashlib.sha256(b"secret").hexdigest()
    callers.write_text(f'[[callers]]\nname = "lis"\ntoken_sha256 = "{digest}"')
    cert, key = authority.issue("gateway")
    token = {"metadata": [("authorization", "Bearer secret")]}
    credentials = Tls(authority.path).credentials()
    with echoing(credentials, tls_cert=cert, tls_key=key, callers=callers) as echo:
        # A stranger is refused before it can send anything, but may ask for health.
        assert echo.start_silent().code() == StatusCode.UNAUTHENTICATED
        check = health_pb2_grpc.HealthStub(echo.channel).Check
        assert check(health_pb2.HealthCheckRequest()).status == HEALTH.SERVING

        unary_outbox, messages = echo.outbox()
        unfinished = echo.channel.stream_unary(PREDICT).future(messages, **token)
        outbox, stream = echo.open_stream(asking("", "before"), **token)
        assert next(stream).request_id == "before"
        callers.write_text("")
        eventually(lambda: echo.stub.Predict.future(asking(), **token).code() != StatusCode.OK)
        outbox.put(asking("", "after"))
        unary_outbox.put(b"")
        assert ending(stream) == ([], StatusCode.UNAUTHENTICATED)
        assert unfinished.code() == StatusCode.UNAUTHENTICATED


def test_stopping_answers_what_was_accepted_and_ends_the_rest_as_unavailable(tmp_path):
    socket = tmp_path / "echo.sock"
    with echoing(unix_socket=socket, latecomer_seconds=0) as echo:
        watch = health_pb2_grpc.HealthStub(echo.channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == HEALTH.SERVING
        silent, (_, idle) = echo.start_silent(), echo.open_stream()
        held, (_, busy) = echo.start("hold", "unary"), echo.open_stream(asking("hold", "streamed"))
        echo.await_count("held", 2)

        echo.service.process.terminate()
        assert next(watch).status == HEALTH.NOT_SERVING
        # These end while the held calls still keep the process alive.
        assert ending(watch) == ending(idle) == ([], StatusCode.UNAVAILABLE)
        assert silent.code() == StatusCode.UNAVAILABLE
        assert all("stopping" in call.details() for call in (watch, silent, idle))
        assert echo.start().code() == StatusCode.UNAVAILABLE

        echo.release()
        assert held.result().request_id == "unary"
        assert ending(busy) == (["streamed"], StatusCode.UNAVAILABLE)
        assert echo.service.process.wait(SECONDS) == 0
        assert not socket.exists()


def test_a_replica_that_is_slow_to_stop_uses_up_no_calls_retries():
    with echoing() as leaving, echoing() as staying:
        replicas = f"ipv4:{leaving.service.address},{staying.service.address}"
        with grpc.insecure_channel(replicas, channel_options(retry=True)) as channel:
            predict = DiagnosticsServiceStub(channel).Predict
            eventually(lambda: predict(asking(), SECONDS) and leaving.count("received"))
            held, (_, idle) = leaving.start("hold"), leaving.open_stream()
            leaving.await_count("rpcs", 2)
            leaving.await_count("held", 1)
            leaving.service.process.terminate()
            assert idle.code() == StatusCode.UNAVAILABLE

            calls = [predict.future(asking(), SECONDS) for _ in range(400)]
            # The stop lasts for longer than all of the client's pauses between its attempts.
            time.sleep(1.5)
            leaving.release()
            assert {call.code() for call in [held, *calls]} == {StatusCode.OK}


def test_stopping_under_load_cancels_no_call():
    def call_until_gone():
        codes = set()
        while echo.service.process.poll() is None:
            codes |= {call.code() for call in [echo.start() for _ in range(16)]}
        return codes | {echo.start().code()}

    with echoing() as echo, ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(call_until_gone) for _ in range(4)]
        try:
            eventually(lambda: echo.count("received") > 500)
        finally:
            assert echo.service.stop() == 0
        codes = set().union(*(caller.result() for caller in callers))
    assert codes == {StatusCode.OK, StatusCode.UNAVAILABLE}
