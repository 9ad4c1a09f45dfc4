"""The HTTP port's own behaviour, in front of methods that do as each request says."""

import asyncio
import gzip
import hashlib
import json
import os
import select
import signal
import socket
import ssl
import subprocess
import sys
import zlib
from contextlib import ExitStack, closing, suppress
from http.client import HTTPException, parse_headers

import pytest
from aiohttp import web

from labwatt.service.http.protocol import protocol_factory
from tests.service.echo import echoing
from tests.support.bundles import ROW, add_version
from tests.support.certificates import Authority
from tests.support.servers import eventually, failure, serving
from tests.support.web import answer_on, connect, fetch

PREDICT = "/v1/predict"
MIB = 2**20


@pytest.fixture(scope="module")
def echo():
    with echoing(http=True) as echo:
        yield echo


@pytest.fixture
def start():
    """Sends a call, or only its start, on a new connection, and returns that."""
    with ExitStack() as stack:

        def start(echo, body, headers=(), padding=0, missing_bytes=0):
            connection = stack.enter_context(connect(echo.service))
            sent = json.dumps(body).encode() + b" " * padding
            length = {"Content-Length": str(len(sent) + missing_bytes)}
            connection.request("POST", PREDICT, sent, length | dict(headers))
            return connection

        yield start


def shed(echo, limit):
    return echo.service.metric("labwatt_shed_calls_total", limit=limit)


def is_closed(connection):
    with suppress(ConnectionResetError):
        return connection.sock.recv(1) == b""
    return True


def test_calls_that_arrive_together_are_answered_together(echo, start, tmp_path):
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(echo.service)) for _ in range(8)]
        for connection in connections:
            connection.request("POST", PREDICT, "{}")
            assert answer_on(connection).json["model"] == "1"
        start(echo, {"task": "block", "version": str(tmp_path / "go")})
        assert echo.service.process.stdout.readline() == "blocked\n"
        for number, connection in enumerate(connections):
            connection.request("POST", PREDICT, json.dumps({"request_id": str(number)}).encode())
        (tmp_path / "go").touch()
        answers = [answer_on(connection).json for connection in connections]
    assert [each["request_id"] for each in answers] == list("01234567")
    # Calls had been coming alone, so the first may have been answered at once.
    assert sorted(int(each["model"]) for each in answers)[1] >= 7


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://example.org"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "example.org:8080"}, 403),
        ({"Host": "127.0.0.1.example.org"}, 403),
        ({"Content-Type": "Text/Plain; charset=utf-8"}, 415),
        ({"Content-Type": "multipart/form-data; boundary=x"}, 415),
        ({"Host": "LOCALHOST:8080", "Sec-Fetch-Site": "none"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "[::1]:8080", "Content-Type": "application/json"}, 200),
    ],
)
def test_a_web_page_cannot_call(echo, headers, status):
    before = echo.count("received")
    answer = fetch(echo.service, PREDICT, {}, headers)
    assert (answer.status, echo.count("received") - before) == (status, status == 200)
    assert (answer.json.get("reason") == "WEB_PAGE") == (status == 403)
    assert "Access-Control-Allow-Origin" not in answer.headers


def test_a_call_is_dropped_when_its_caller_leaves_or_its_time_is_up(echo, start):
    cancelled = echo.count("cancelled")
    connection = start(echo, {"task": "hold"})
    echo.await_count("held", 1)
    connection.close()
    echo.await_count("cancelled", cancelled + 1)

    late = fetch(echo.service, PREDICT, {"task": "hold"}, {"Timeout-Seconds": "0.2"})
    assert (late.status, late.json["reason"]) == (504, "DEADLINE_PASSED")
    echo.await_count("held", 0)
    eventually(lambda: echo.service.metric("labwatt_in_flight_calls") == 0)

    in_time = fetch(echo.service, PREDICT, {}, {"Timeout-Seconds": "1000"})
    assert 900 < float(in_time.json["version"]) < 1000
    assert fetch(echo.service, PREDICT, {}, {"Timeout-Seconds": "nan"}).status == 400


@pytest.mark.parametrize(("task", "status"), [("crash", 500), ("panic", 500), ("garbled", 404)])
def test_a_bug_is_reported_without_its_text(echo, task, status):
    answer = fetch(echo.service, PREDICT, {"task": task})
    assert answer.status == status
    assert "4711" not in answer.json["error"] + echo.service.log()


def test_a_body_may_not_be_too_large_however_it_comes(echo, start):
    assert answer_on(start(echo, {}, missing_bytes=32 * MIB)).status == 413
    spaces = b" " * MIB
    assert fetch(echo.service, PREDICT, iter([spaces] * 33)).status == 413
    zipped = {"Content-Encoding": "gzip"}
    assert fetch(echo.service, PREDICT, gzip.compress(spaces * 33, 1), zipped).status == 413
    parts = fetch(echo.service, PREDICT, b'{"specimens": [' + b"{}," * 600_000 + b"{}]}")
    assert "600,000 parts" in parts.json["error"]


LONG = b'{"request_id": "%b"}' % (b"x" * MIB)


@pytest.mark.parametrize(
    ("encoding", "body", "status"),
    [
        ("gzip", gzip.compress(LONG), 200),
        ("deflate", zlib.compress(LONG), 200),
        ("gzip", b"{}", 400),
        ("gzip", gzip.compress(b"{}")[:-8], 400),
        ("gzip", gzip.compress(b"{}") * 2, 400),
        ("compress", b"{}", 415),
    ],
    ids=["gzip", "deflate", "plain", "cut short", "more after it", "unknown"],
)
def test_a_compressed_body_is_read_whole_or_not_at_all(echo, encoding, body, status):
    answer = fetch(echo.service, PREDICT, body, {"Content-Encoding": encoding})
    assert answer.status == status
    assert status != 200 or len(answer.json["request_id"]) == MIB


def test_the_deadline_covers_a_body_that_is_still_arriving(echo, start):
    assert answer_on(start(echo, {}, {"Timeout-Seconds": "0.05"}, missing_bytes=1)).status == 504


def test_a_caller_who_asks_first_is_told_to_go_on(echo, start):
    connection = start(echo, {}, {"Expect": "100-continue"}, missing_bytes=1)
    assert connection.sock.recv(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.send(b" ")
    assert answer_on(connection).status == 200


def test_both_transports_share_the_bytes_in_flight(echo, start):
    over_grpc = echo.start("hold", size_bytes=30 * MIB)
    over_http = start(echo, {"task": "hold"}, padding=30 * MIB)
    echo.await_count("held", 2)
    assert answer_on(start(echo, {}, padding=10 * MIB)).status == 429
    assert shed(echo, "bytes") == 1
    assert fetch(echo.service, PREDICT, {}).status == 200
    echo.release()
    assert answer_on(over_http).status == 200
    over_grpc.result()


def test_the_objects_of_a_body_count_among_the_bytes_in_flight(echo, start):
    body = {"task": "hold", "specimens": [{}] * 2000}
    held = start(echo, body)
    echo.await_count("held", 1)
    assert echo.service.metric("labwatt_in_flight_bytes") == len(json.dumps(body)) + 16 * 2001
    echo.release()
    assert answer_on(held).status == 200
    assert echo.service.metric("labwatt_in_flight_bytes") == 0


def test_unfinished_bodies_cannot_fill_the_memory(echo, start):
    before = shed(echo, "transfers")
    unfinished = [start(echo, {}, padding=30 * MIB, missing_bytes=1) for _ in range(5)]
    eventually(lambda: shed(echo, "transfers") > before)
    readable, _, _ = select.select([each.sock for each in unfinished], [], [], 60)
    assert answer_on(next(each for each in unfinished if each.sock in readable)).status == 429
    assert fetch(echo.service, PREDICT, {}).status == 200


def test_replies_that_nobody_takes_cannot_fill_the_memory(echo, start):
    before, connections = shed(echo, "transfers"), []
    for _ in range(7):
        connections.append(start(echo, {"request_id": "x" * 25 * MIB}))
        select.select([connections[-1].sock], [], [], 60)
    assert shed(echo, "transfers") > before
    with pytest.raises((OSError, HTTPException)):
        answer_on(connections[0])
    assert len(answer_on(connections[-1]).body) > 25 * MIB


def post_bytes(body, headers=b""):
    start = b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n" % len(body)
    return start + headers + b"\r\n" + body


CHUNKED = b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
PADDING = b"Padding: %b\r\n" % (b"x" * 8000) * 20


@pytest.mark.parametrize(
    "ahead",
    [
        post_bytes(b"{}", PADDING),
        CHUNKED + b"2\r\n{}\r\n0\r\n" + PADDING,
        post_bytes(b"{}" + b" " * 20_000) * 10,
    ],
    ids=["headers", "trailers", "pipelined"],
)
def test_what_is_sent_ahead_cannot_fill_the_memory(echo, start, ahead):
    before, connection = shed(echo, "transfers"), start(echo, {"task": "hold"})
    echo.await_count("held", 1)
    with suppress(ConnectionError):
        connection.send(ahead)
    assert is_closed(connection)
    assert shed(echo, "transfers") == before + 1
    echo.release()


def test_a_long_body_may_come_in_small_chunks_with_a_trailer(echo):
    chunks = b"2\r\n{}\r\n" + (b"40\r\n" + b" " * 64 + b"\r\n") * 30_000
    with connect(echo.service) as connection:
        connection.send(CHUNKED + chunks + b"0\r\nChecksum: 1\r\n\r\n")
        assert connection.sock.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize("change", ["removed", "unused"])
def test_a_change_to_aiohttps_queue_is_logged_and_calls_are_still_served(
    monkeypatch, caplog, change
):
    def changed_queue(protocol):
        """aiohttp itself finds its queue, and nobody else does."""
        if sys._getframe(1).f_globals["__name__"].startswith("aiohttp"):
            return slot.__get__(protocol)
        return protocol.no_such_queue if change == "removed" else ()

    async def reply_to(call):
        async def handle(request):
            return web.Response(body=await request.content.read())

        new_protocol = protocol_factory(web.Server(handle), in_flight=None)
        ours, theirs = socket.socketpair()
        await asyncio.get_running_loop().connect_accepted_socket(new_protocol, theirs)
        reader, writer = await asyncio.open_connection(sock=ours)
        with closing(writer):
            writer.write(call)
            return await reader.read()

    slot = web.RequestHandler._messages
    monkeypatch.setattr(web.RequestHandler, "_messages", property(changed_queue, slot.__set__))
    assert asyncio.run(reply_to(post_bytes(LONG, b"Connection: close\r\n"))).endswith(LONG)
    assert "cannot be limited" in caplog.text


def test_a_caller_may_keep_a_few_calls_pipelined(echo):
    call = post_bytes(b"{}" + b" " * 4000)
    with connect(echo.service) as connection:
        connection.send(call * 8)
        with connection.sock.makefile("rb") as replies:
            for _ in range(50):
                assert b" 200 " in replies.readline()
                replies.read(int(parse_headers(replies)["Content-Length"]))
                connection.send(call)


def test_what_is_not_http_is_counted_and_leaves_no_traceback(echo):
    before = echo.service.metric("labwatt_rejected_calls_total", code="INVALID_ARGUMENT")
    with connect(echo.service) as connection:
        connection.send(b"POST /v1/predict HTTP/1.1\r\nContent-Length: many\r\n\r\n")
        assert b" 400 " in connection.sock.recv(100)
    assert echo.service.metric("labwatt_rejected_calls_total", code="INVALID_ARGUMENT") > before
    assert "aiohttp" not in echo.service.log()


def test_a_slow_sender_is_ended_but_a_slow_answer_is_not(start):
    with echoing(http=True, longest_seconds=1) as echo, connect(echo.service) as silent:
        held = start(echo, {"task": "hold"})
        echo.await_count("held", 1)
        silent.send(b"POST /v1/pre")
        slow = start(echo, {}, missing_bytes=1)
        assert is_closed(silent)
        assert is_closed(slow)
        assert shed(echo, "time") == 1
        echo.release()
        assert answer_on(held).status == 200


def test_silent_connections_cannot_shut_a_caller_out(start):
    with echoing(http=True, max_connections=4) as echo:
        held = start(echo, {"task": "hold"})
        echo.await_count("held", 1)
        silent = [start(echo, {}, missing_bytes=1) for _ in range(4)]
        assert fetch(echo.service, PREDICT, {}).status == 200
        assert is_closed(silent[0])
        for connection in silent:
            connection.close()
        echo.release()
        assert answer_on(held).status == 200


def test_stopping_finishes_the_calls_that_were_taken(start):
    with echoing(http=True) as echo:
        idle, held = start(echo, {}), start(echo, {"task": "hold"})
        answer_on(idle)
        echo.await_count("held", 1)
        os.kill(echo.service.process.pid, signal.SIGTERM)

        def is_refused():
            try:
                return fetch(echo.service, PREDICT, {}).status == 503
            except ConnectionError:
                return True

        eventually(is_refused)
        idle.request("POST", PREDICT, "{}")
        late = answer_on(idle)
        assert (late.status, late.headers["Connection"]) == (503, "close")
        echo.release()
        assert answer_on(held).status == 200
        assert echo.service.process.wait(60) == 0


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    add_version(folder)
    add_version(folder, task="hiv")
    return folder


def test_the_name_for_a_tasks_fields_is_allowed_audited_and_counted_as_the_task(store, tmp_path):
    digest, callers = hashlib.sha256(b"secret").hexdigest(), tmp_path / "callers.toml"
    callers.write_text(f'[[callers]]\nname = "lis"\ntoken_sha256 = "{digest}"\ntasks = ["uti"]\n')
    body = {"inputs": [{"name": "features", "datatype": "FP32", "shape": [1, 3], "data": ROW}]}
    with serving(store, "--callers", callers, "--audit-dir", tmp_path, "--http-port=0") as server:

        def statuses(name):
            calls = {"": None, "/config": None, "/stats": None, "/ready": None, "/infer": body}
            token = {"Authorization": "Bearer secret"}
            return [
                fetch(server, f"/v2/models/{name}{path}", sent, token).status
                for path, sent in calls.items()
            ]

        assert statuses("uti:fields") == statuses("uti.lr:fields") == [200] * 5
        assert statuses("hiv:fields") == statuses("hiv.lr:fields") == [403, 403, 403, 400, 403]
        stats = fetch(server, "/v2/models/uti/stats", headers={"Authorization": "Bearer secret"})
        assert stats.json["model_stats"][0]["inference_count"] == 2
    audited = "".join(path.read_text() for path in tmp_path.glob("*.jsonl"))
    assert audited.count('"task":"uti"') == 2 and ":fields" not in audited


def test_certificates_and_tokens_name_callers_and_are_renewed(store, tmp_path):
    authority, callers = Authority(tmp_path), tmp_path / "callers.toml"
    digest = hashlib.sha256(b"secret").hexdigest()
    callers.write_text(
        f'[[callers]]\nname = "lis"\ntoken_sha256 = "{digest}"\ntasks = ["uti"]\n'
        '[[callers]]\nname = "ward"\ncertificate = "ward-pc"\n'
    )
    cert, key = authority.issue("gateway")
    options = ["--tls-cert", cert, "--tls-key", key, "--client-ca", authority.path]
    options += ["--callers", callers, "--audit-dir", tmp_path, "--http-port=0"]

    def showing(name, signer=authority):
        context = ssl.create_default_context(cafile=authority.path)
        if name:
            context.load_cert_chain(*signer.issue(name))
        return context

    with serving(store, *options) as server:

        def status(tls, task="uti", token=None):
            body = {"task": task, "specimens": [{}]}
            headers = {"Host": "labwatt.example.org"}
            headers |= {"Authorization": f"Bearer {token}"} if token else {}
            return fetch(server, PREDICT, body, headers, tls).status

        ward, other = showing("ward-pc"), showing("other")
        assert status(ward, "hiv") == 200
        assert [status(other), status(other, token=digest)] == [401, 401]
        assert [status(other, task, "secret") for task in ("uti", "hiv")] == [200, 403]
        assert fetch(server, "/v2/models/uti", tls=other).status == 401
        assert fetch(server, "/v2/health/ready", tls=other).status == 200
        index = fetch(server, "/v2/repository/index", {}, {"Authorization": "Bearer secret"}, other)
        assert [each["name"] for each in index.json] == ["uti"]
        (tmp_path / "rogue").mkdir()
        for tls in None, showing(None), showing("ward-pc", Authority(tmp_path / "rogue")):
            with pytest.raises((OSError, HTTPException)):
                status(tls, token="secret")
        eventually(lambda: "TLS failed" in server.log())
        assert '"method":"/v1/predict","reason":"UNKNOWN_CALLER"' in server.log()

        def served_certificate():
            with connect(server, ward) as connection:
                connection.connect()
                return connection.sock.getpeercert(binary_form=True)

        first = served_certificate()
        authority.issue("gateway")
        eventually(lambda: served_certificate() != first)
        callers.write_text("")
        eventually(lambda: status(ward) == 401)
    audited = "".join(file.read_text() for file in tmp_path.glob("*.jsonl"))
    assert '"caller":"ward"' in audited
    assert '"caller":"lis"' in audited


def test_a_port_that_is_taken_is_named(store):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        option = f"--http-port={taken.getsockname()[1]}"
        assert "choose another --http-port" in failure("serve", store, "--port=0", option)


def test_aiohttp_is_loaded_only_when_it_is_asked_for():
    check = "import sys, labwatt.gateway.service; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
