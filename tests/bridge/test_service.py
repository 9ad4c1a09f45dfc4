import resource
import socket
import sqlite3
import ssl
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from labwatt.service.sockets import MAX_CONNECTIONS
from tests.bridge import lis as mock
from tests.bridge.lis import USUAL, config, listening, oru, send, summary
from tests.support.bundles import probability
from tests.support.certificates import Authority
from tests.support.servers import eventually, failure, free_port, labwatt, running, serving
from tests.support.urine import rows_of

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def gateway(server):
    return server.address


@contextmanager
def bridging(folder, text, gateway, *options):
    (folder / "lis.toml").write_text(text)
    where = "--queue", folder, "--server", gateway, "--port=0", "--metrics-port=0"
    with running("bridge", folder / "lis.toml", *where, *options) as bridge:
        yield bridge


def listed(folder, state):
    return rows_of(labwatt("bridge", "--queue", folder, "--list", state).stdout)


def test_an_answer_outlasts_a_hang_up_and_no_patient_is_logged(gateway, tmp_path):
    with listening() as lis, bridging(tmp_path, config(lis.port), gateway) as bridge:
        lis.reply = lambda _: "AA" if lis.received else None
        assert send(bridge.port, oru("1")) == "AA"
        eventually(lambda: "Delivering again" in bridge.log())
        first, again = lis.received
        assert first == again and summary(first)["value"] == f"{probability():.4f}"
        assert bridge.metric("labwatt_bridge_answers_total", kind="prediction") == 1
        assert not any(text in bridge.log() for text in ("Doe", "P1", "positive"))
        assert bridge.stop() == 0


def test_what_the_lis_rejects_is_listed_and_sent_again(gateway, tmp_path):
    with listening() as lis, bridging(tmp_path, config(lis.port), gateway) as bridge:
        lis.reply = lambda _: "AE"
        send(bridge.port, oru("1"))
        eventually(lambda: bridge.metric("labwatt_bridge_queue", state="rejected"))
        [row] = listed(tmp_path, "rejected")
        assert (row["accession"], row["rejection"]) == ("A1", "AE Says the LIS")
        lis.reply = lambda _: "AA"
        labwatt("bridge", "--queue", tmp_path, "--resend", "all")
        eventually(lambda: listed(tmp_path, "delivered"))
        assert lis.received[0] == lis.received[1]


def test_a_senders_text_cannot_control_the_terminal(gateway, tmp_path):
    hostile = "\x1b[2J\x9b1m\u202e\\X0D\\=1+1\\.br\\\x07"
    message = oru("1", USUAL | {"NIT": hostile}, f"={hostile}", f"P{hostile}")
    with listening() as lis, bridging(tmp_path, config(lis.port), gateway) as bridge:
        lis.reply = lambda _: "AE"
        assert send(bridge.port, message) == "AA"
        eventually(lambda: bridge.metric("labwatt_bridge_queue", state="rejected"))
    (tmp_path / "a.hl7").write_bytes(message)
    listing = labwatt("bridge", "--queue", tmp_path, "--list", "rejected").stdout
    options = "--check", tmp_path / "a.hl7", "--server", gateway
    preview = labwatt("bridge", tmp_path / "lis.toml", *options).stdout
    for shown in listing, preview:
        assert shown.replace("\n", "").isprintable()
        assert r"\x1b[2J\x9b1m\u202e\r=1+1\n\x07" in shown
    assert len(listing.splitlines()) == 2
    assert rows_of(listing)[0]["accession"].startswith("'=")


def test_a_silent_trial_only_records(gateway, tmp_path):
    with bridging(tmp_path, config(top="keep_days = 1e-6"), gateway) as bridge:
        send(bridge.port, oru("1"))
        [row] = eventually(lambda: listed(tmp_path, "recorded"))
        assert float(row["probability"]) == pytest.approx(probability())
        eventually(lambda: not any(b"Doe" in path.read_bytes() for path in tmp_path.glob("queue*")))
        assert listed(tmp_path, "recorded") == [row]
        assert (tmp_path / "queue.sqlite").stat().st_mode & 0o077 == 0
        assert "Another bridge" in failure(
            "bridge", tmp_path / "lis.toml", "--queue", tmp_path, "--server", gateway, "--port=0"
        )


def test_a_wait_ends_if_the_configuration_changed_while_the_bridge_was_stopped(gateway, tmp_path):
    unmapped = config(rule="wait_minutes = 600").replace("NIT =", "NITRITE =")
    with bridging(tmp_path, unmapped, gateway) as bridge:
        assert send(bridge.port, oru("1")) == "AA"
        eventually(lambda: "nitrite" in labwatt("bridge", "--queue", tmp_path, "--status").stdout)
    assert not listed(tmp_path, "recorded")
    with bridging(tmp_path, config(rule="wait_minutes = 600"), gateway):
        [row] = eventually(lambda: listed(tmp_path, "recorded"))
    assert float(row["probability"]) == pytest.approx(probability())


def test_a_full_queue_refuses_and_a_dead_backend_is_waited_for(store, tmp_path):
    absent = f"--trees=unix:{tmp_path}/trees"
    with (
        running("gateway", store, "--port=0", absent) as gateway,
        bridging(tmp_path, config(top="max_queued = 2"), gateway.address) as bridge,
    ):
        assert [send(bridge.port, oru(n, accession=f"A{n}")) for n in "123"] == ["AA", "AA", "AR"]
        eventually(lambda: bridge.metric("labwatt_bridge_queue", state="awaiting_gateway") == 2)
        with running("backend", "trees", store, f"--unix-socket={tmp_path}/trees"):
            eventually(lambda: not bridge.metric("labwatt_bridge_queue"))
        assert [row["model"] for row in listed(tmp_path, "recorded")] == ["lean", "lean"]


def test_mutual_tls_on_all_three_hops(store, tmp_path):
    authority = Authority(tmp_path)
    cert, key = authority.issue("any")
    protected = "--tls-cert", cert, "--tls-key", key, "--client-ca", authority.path
    calling = "--server-ca", authority.path, "--client-cert", cert, "--client-key", key
    theirs, named, nameless = (
        ssl.create_default_context(purpose, cafile=authority.path)
        for purpose in (ssl.Purpose.CLIENT_AUTH, ssl.Purpose.SERVER_AUTH, ssl.Purpose.SERVER_AUTH)
    )
    for context in theirs, named:
        context.load_cert_chain(cert, key)
        context.verify_mode = ssl.CERT_REQUIRED
    files = 'ca = "ca.pem"\ncert = "any.pem"\nkey = "any.key"'
    with (
        serving(store, *protected) as gateway,
        listening(tls=theirs) as lis,
        bridging(
            tmp_path, config(lis.port, destination=files), gateway.address, *protected, *calling
        ) as bridge,
    ):
        for context in nameless, None:
            with pytest.raises(OSError):
                send(bridge.port, oru("0", accession="A0"), context)
        assert send(bridge.port, oru("1"), named) == "AA"
        assert [answer["accession"] for answer in eventually(lis.answers)] == ["A1"]


def test_mistakes(gateway, tmp_path):
    def refusal(text, *options):
        (tmp_path / "lis.toml").write_text(text)
        return failure(
            "bridge",
            tmp_path / "lis.toml",
            "--queue",
            tmp_path,
            "--port=0",
            "--server",
            gateway,
            *options,
        )

    assert "in the clear" in refusal(config(1).replace("127.0.0.1", "lis.invalid"))
    assert "routing.allow_fallback" in refusal(config(rule="routing.allow_fallback = true"))
    with closing(sqlite3.connect(tmp_path / "queue.sqlite")) as later:
        later.execute("PRAGMA user_version = 99")
    assert "format version 99" in refusal(config())


def test_check_shows_the_answer_and_stores_nothing(gateway, tmp_path):
    (tmp_path / "lis.toml").write_text(config().replace('wbc = "", ', ""))
    (tmp_path / "a.hl7").write_bytes(oru("1") + oru("2", {"PH": "6"}, "A2"))
    arguments = (
        "bridge",
        tmp_path / "lis.toml",
        "--check",
        tmp_path / "a.hl7",
        "--queue",
        tmp_path / "q",
    )
    shown = labwatt(*arguments, "--server", gateway).stdout
    assert (
        "Not scored: wbc has no unit" in shown
        and "Waits: There is no final result for wbc" in shown
    )
    assert "NIT = 'positive'" in labwatt(*arguments).stdout
    assert not (tmp_path / "q").exists()


def test_the_published_urinalysis_message_is_scored_end_to_end(shared_data, tmp_path):
    table = shared_data / "tables/urinalysis_mindanao/urinalysis_tests.csv"
    options = "--target=Diagnosis", "--task=uti", "--quick", "--only=lr"
    labwatt("train", table, *options, "--out", tmp_path / "models")
    example = (ROOT / "deploy/bridge.toml").read_text()
    with serving(tmp_path / "models") as gateway, listening() as lis:
        text = example.replace("port = 2576", f"port = {lis.port}")
        with bridging(tmp_path, text, gateway.address) as bridge:
            assert (
                send(bridge.port, (shared_data / "lis/hl7/ahrq_03_urinalysis.hl7").read_bytes())
                == "AA"
            )
            [answer] = eventually(lis.answers)
        header = table.read_text().splitlines()[0].split(",")
        same = (
            "1,43,M,yellow,clear,neg,neg,7,1.03,0-1,0-2,occasional,none seen,none seen,none seen,"
        )
        (tmp_path / "same.csv").write_text(f"{','.join(header)}\n{same}")
        [row] = rows_of(
            labwatt(
                "predict", tmp_path / "same.csv", "--task=uti", "--server", gateway.address
            ).stdout
        )
    assert (answer["accession"], answer["value"]) == (
        "E2905965",
        f"{float(row['probability']):.4f}",
    )


def test_a_thousand_messages_with_each_party_killed_on_the_way(store, tmp_path):
    gateway_port, bridge_port, lis_port, log = (
        free_port(),
        free_port(),
        free_port(),
        tmp_path / "lis.log",
    )
    with ExitStack() as stack:

        def start_lis():
            command = [sys.executable, "-m", "tests.bridge.lis", str(lis_port), log]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE)
            )
            stack.callback(process.kill)
            process.stdout.readline()
            return process

        starts = {
            "gateway": lambda: (
                stack.enter_context(serving(store, f"--port={gateway_port}")).process
            ),
            "lis": start_lis,
            "bridge": lambda: (
                stack.enter_context(
                    bridging(
                        tmp_path,
                        config(lis_port),
                        f"127.0.0.1:{gateway_port}",
                        f"--port={bridge_port}",
                    )
                ).process
            ),
        }
        processes = {name: start() for name, start in starts.items()}
        victims = dict(zip(range(150, 1000, 150), [*starts, *starts], strict=True))

        def deliver(number):
            """Like an LIS, until it is acknowledged. A victim dies with the message in flight."""
            while True:
                with (
                    suppress(OSError),
                    socket.create_connection(("127.0.0.1", bridge_port), 30) as connection,
                ):
                    connection.sendall(b"\x0b" + oru(number, accession=f"A{number}") + b"\x1c\r")
                    if name := victims.pop(number, None):
                        eventually(lambda: len(log.read_bytes().split(b"\n")) > number - 100, 300)
                        processes[name].kill()
                        processes[name].wait()
                        processes[name] = starts[name]()
                    if b"MSA|AA|" in mock.read_frame(connection):
                        return
                time.sleep(0.01)

        def answers():
            by_accession = defaultdict(set)
            for message in log.read_bytes().split(b"\n")[:-1]:
                by_accession[message.partition(b"\rOBR")[2].split(b"|")[3]].add(message)
            return by_accession

        for number in range(1000):
            deliver(number)
        eventually(lambda: len(answers()) == 1000 and not listed(tmp_path, "queued"), 300)
    assert {len(messages) for messages in answers().values()} == {1}
    assert {summary(message)["value"] for [message] in answers().values()} == {
        f"{probability():.4f}"
    }


def test_idle_connections_give_way_but_silent_ones_do_not_push_out_the_lis(gateway, tmp_path):
    with bridging(tmp_path, config(), gateway) as bridge, ExitStack() as stack:

        def connect():
            return stack.enter_context(socket.create_connection(("127.0.0.1", bridge.port), 30))

        lis = connect()
        assert mock.exchange(lis, oru("1")) == "AA"
        silent = [connect() for _ in range(MAX_CONNECTIONS)]
        assert send(bridge.port, oru("2")) == "AA"
        assert silent[0].recv(1) == b""
        assert mock.exchange(lis, oru("3")) == "AA"

        # An LIS that opens a connection for each message, and closes none, is not locked out.
        for number in range(2 * MAX_CONNECTIONS):
            assert mock.exchange(connect(), oru(str(number), order="OTHER")) == "AA"
        assert lis.recv(1) == b""


def readiness(bridge):
    try:
        return urlopen(bridge.metrics_url.replace("metrics", "readyz"), timeout=30).status
    except HTTPError as error:
        return error.code


def test_the_bridge_is_not_ready_while_its_queue_cannot_be_written(gateway, tmp_path):
    with bridging(tmp_path, config(), gateway) as bridge:
        assert readiness(bridge) == 200
        pid = bridge.process.pid
        usual = resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        assert send(bridge.port, oru("1")) == "AR"
        assert readiness(bridge) == 503
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
        assert readiness(bridge) == 200
        assert send(bridge.port, oru("1")) == "AA"


def test_the_bridge_is_not_ready_while_its_queue_is_full(gateway, tmp_path):
    with bridging(tmp_path, config(top="max_queued = 1"), gateway) as bridge:
        assert send(bridge.port, oru("1", {"WBC": "12"}, status="P")) == "AA"
        assert readiness(bridge) == 503
