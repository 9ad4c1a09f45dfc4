"""What an operator does to the queue: look, withdraw, resend, back up, restore and reload."""

import json
import shutil
import signal
import sqlite3
from contextlib import closing
from urllib.request import urlopen

import pytest

from labwatt.bridge.backlog import Backlog
from labwatt.bridge.database import Database
from labwatt.bridge.interventions import resend, resend_rejected, withdraw
from labwatt.core.errors import InputError, LabwattError
from labwatt.workflows import bridge_queue
from tests.bridge.desk import CORRECTED, CORRECTION, FIRST, WITHDRAWN
from tests.bridge.lis import USUAL, config, listening, oru, send
from tests.bridge.test_service import bridging
from tests.support.servers import eventually, free_port, labwatt, serving

WRONG = oru("W", {"WBC": ("12", "W")}, status="C", minute=9)


def corrected(minute, results=USUAL | CORRECTION):
    return oru(f"C{minute}", results, status="C", minute=minute)


def test_the_status_says_what_waits_and_why(desk, tmp_path):
    assert bridge_queue.status(tmp_path) == ["The bridge is not running.", "Nothing waits."]
    [rejected] = desk.send(oru("1"), rejection="AE No such order")
    desk.take(oru("2", {"WBC": "3"}, "A2"), oru("3", accession="A3"))
    status = "\n".join(bridge_queue.status(tmp_path))
    assert "A2  uti  There is no final result for" in status
    assert "Answers that wait for the LIS: 1\n  2027-01-01 00:00:00 UTC  A3  uti" in status
    assert f"A1  uti  prediction {rejected['control_id']}: AE No such order" in status


def test_an_accession_is_found_with_its_own_messages_and_answers(desk, tmp_path):
    [first, _] = desk.send(oru("1"), oru("1"), oru("other", accession="A2"))
    desk.send(WRONG)
    _, *history = bridge_queue.find(tmp_path, "A1", with_hl7=False)
    assert [line.split()[3] for line in history] == [
        *("Received", "Prediction", "Received", "Withdrawal")
    ]
    assert f"{first['control_id']} (delivered): " in history[1] and FIRST in history[1]
    assert "Doe" not in str(history)
    assert bridge_queue.find(tmp_path, first["control_id"], False)[1:] == history
    assert str(bridge_queue.find(tmp_path, "A1", with_hl7=True)).count("Doe^Jane") == 4
    desk.purge()
    assert "purged" in bridge_queue.find(tmp_path, "A1", with_hl7=True)[1]
    with pytest.raises(LabwattError, match="nothing for 'A9'"):
        bridge_queue.find(tmp_path, "A9", False)


def test_a_withdrawal_by_hand_holds_until_it_is_undone(desk):
    [first] = desk.send(oru("1"))
    desk.operate(withdraw, first["control_id"])
    assert desk.told() == [WITHDRAWN]
    assert desk.told(oru("1"), corrected(1)) == []
    with pytest.raises(InputError, match="already"):
        desk.operate(withdraw, first["control_id"])
    desk.operate(resend, first["control_id"])
    assert desk.told() == [("C", CORRECTED)]


def test_a_queued_prediction_is_stopped_before_the_scorer_runs(desk):
    desk.take(oru("1"))
    control_id = desk.outbox.next(desk.clock.now()).control_id
    desk.operate(withdraw, control_id)
    assert desk.outbox.next(desk.clock.now()) is None
    desk.operate(resend, control_id)
    assert desk.told() == [("C", FIRST)]


def test_only_the_last_answer_is_resent_or_withdrawn(desk):
    [first], [second] = desk.send(oru("1")), desk.send(corrected(1))
    for intervention in resend, withdraw:
        with pytest.raises(LabwattError, match="has replaced"):
            desk.operate(intervention, first["control_id"])
    desk.operate(resend, second["control_id"])
    assert desk.send() == [second]


def test_the_backlog_follows_an_operator_in_another_process(desk):
    backlog = Backlog(desk.database)
    [first] = desk.send(oru("1"))
    assert backlog.size() == 0
    desk.operate(resend, first["control_id"])
    assert backlog.size() == 1
    desk.send()
    assert backlog.size() == 0


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_a_copy_without_its_log_is_refused_but_a_whole_one_opens(desk, tmp_path, is_checkpointed):
    desk.database.checkpoint()
    desk.take(oru("1"))
    if is_checkpointed:
        desk.database.truncate_wal()
    for name in "bare", "whole", "by_sqlite":
        (tmp_path / name).mkdir()
    shutil.copy(tmp_path / "queue.sqlite", tmp_path / "bare")
    for name in "queue.sqlite", "queue.sqlite-wal":
        shutil.copy(tmp_path / name, tmp_path / "whole")
    with (
        closing(sqlite3.connect(tmp_path / "queue.sqlite")) as live,
        closing(sqlite3.connect(tmp_path / "by_sqlite/queue.sqlite")) as backup,
    ):
        live.backup(backup)
    for _ in range(2):
        with pytest.raises(InputError, match=r"without queue\.sqlite-wal"):
            Database(tmp_path / "bare")
        for name in "whole", "by_sqlite":
            assert "A1" in bridge_queue.status(tmp_path / name)[-1]


def test_a_bare_copy_of_a_new_released_queue_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "queue.sqlite")) as only_a_header:
        only_a_header.execute("PRAGMA journal_mode = WAL")
    with pytest.raises(InputError, match="copied from a running bridge"):
        Database(tmp_path)


def restored(desk, tmp_path):
    bridge_queue.restore(tmp_path / "restored", tmp_path / "backup")
    desk = desk.restarted(tmp_path / "restored")
    desk.scorer.is_held = True
    desk.outbox.queue_held()
    return desk


def resumed(desk, tmp_path):
    bridge_queue.resume(tmp_path / "restored")
    desk.scorer.is_held = False
    desk.outbox.queue_held()
    answers = desk.send()
    desk.outbox.queue_held()
    return answers + desk.send()


def test_a_restored_queue_sends_nothing_stale_and_uses_no_control_id_again(desk, tmp_path):
    desk.take(oru("1"), oru("2", accession="A2"))
    bridge_queue.back_up(tmp_path, tmp_path / "backup")
    since = corrected(1, USUAL | {"WBC": "40"}), corrected(2)
    sent = desk.send(since[0]) + desk.send(since[1])
    desk = restored(desk, tmp_path)
    assert desk.send() == desk.send(since[0]) == desk.send(since[1]) == []
    with pytest.raises(InputError, match="--resume"):
        desk.operate(resend_rejected)
    newest, unchanged = sorted(resumed(desk, tmp_path), key=lambda answer: answer["accession"])
    assert (newest["accession"], newest["value"]) == ("A1", CORRECTED)
    assert newest["control_id"] not in [answer["control_id"] for answer in sent]
    assert unchanged == sent[1]


def test_values_that_are_back_at_the_backups_are_answered_again(desk, tmp_path):
    desk.send(oru("1"))
    bridge_queue.back_up(tmp_path, tmp_path / "backup")
    desk.send(corrected(1))
    desk = restored(desk, tmp_path)
    desk.take(corrected(1), corrected(2, USUAL))
    assert [answer["value"] for answer in resumed(desk, tmp_path)] == [FIRST]


def test_a_held_queue_still_withdraws_what_it_has_forgotten(desk, tmp_path):
    bridge_queue.back_up(tmp_path, tmp_path / "backup")
    desk.send(oru("1"))
    assert restored(desk, tmp_path).told(WRONG) == [("W", '""')]


def test_backing_up_and_restoring_overwrite_nothing(desk, tmp_path):
    bridge_queue.back_up(tmp_path, backup := tmp_path / "backup")
    assert backup.stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="exists already"):
        bridge_queue.back_up(tmp_path, backup)
    with pytest.raises(InputError, match="has a queue"):
        bridge_queue.restore(tmp_path, backup)
    for content in b"", b"not a database" * 20, backup.read_bytes()[:9000]:
        backup.write_bytes(content)
        with pytest.raises(InputError):
            bridge_queue.restore(tmp_path / "new", backup)
        assert [path.name for path in (tmp_path / "new").iterdir()] == ["bridge.lock"]


def test_sighup_reloads_and_a_bad_file_keeps_the_last_good_one(server, tmp_path):
    def reload(text):
        count = bridge.log().count("eload")
        (tmp_path / "lis.toml").write_text(text)
        bridge.process.send_signal(signal.SIGHUP)
        eventually(lambda: bridge.log().count("eload") > count)

    with listening() as lis, bridging(tmp_path, config(), server.address) as bridge:
        assert send(bridge.port, oru("1", {"WBC": "12", "PH": "6", "N2": "positive"})) == "AA"
        eventually(lambda: "N2" in str(bridge_queue.status(tmp_path)))
        for text, problem in ("[tasks", "lis.toml"), (config(rule="flags.odd = 'A'"), "odd"):
            reload(text)
            eventually(lambda words=problem: words in bridge_queue.status(tmp_path)[1])
        assert bridge.metric("labwatt_bridge_config_ok") == 0
        assert send(bridge.port, oru("2", order="OTHER")) == "AA"
        reload(config(lis.port).replace("NIT =", "N2 ="))
        assert [answer["value"] for answer in eventually(lis.answers)] == [FIRST]
        assert bridge.metric("labwatt_bridge_config_ok") == 1


def test_notes_outlast_a_kill_and_an_absent_gateway_and_a_restore_is_held(store, tmp_path):
    port, audit = free_port(), ("--audit-dir", tmp_path / "audit")
    address, restored_queue = f"127.0.0.1:{port}", tmp_path / "restored"
    with listening() as lis:
        with bridging(tmp_path, config(lis.port), address) as bridge:
            assert (
                'cause="wrong patient",task="uti"} 0.0'
                in urlopen(bridge.metrics_url).read().decode()
            )
            with serving(store, f"--port={port}", *audit):
                send(bridge.port, oru("1"))
                [first] = eventually(lis.answers)
            order = "--withdraw", first["control_id"], "--by=Ana", "--reason=Tubes swapped"
            labwatt("bridge", "--queue", tmp_path, *order)
            send(bridge.port, oru("2", accession="A2") + b"SPM|1" + b"|" * 20 + b"RH\r")
            eventually(lambda: len(lis.received) == 3)
            assert bridge.metric("labwatt_bridge_withdrawals_total", cause="operator") == 1
            assert bridge.metric("labwatt_bridge_refusals_total", cause="unfit specimen") == 1
            assert bridge.metric("labwatt_bridge_queue", state="unaudited") == 2
            last_result = bridge.metric("labwatt_bridge_last_result_timestamp_seconds")
            bridge_queue.back_up(tmp_path, tmp_path / "backup")
            bridge.process.kill()
            bridge.process.wait()
        restored_queue.mkdir()
        shutil.copy(tmp_path / "backup", restored_queue / "queue.sqlite")
        with serving(store, f"--port={port}", *audit):
            with bridging(tmp_path, config(lis.port), address) as bridge:
                eventually(lambda: not bridge.metric("labwatt_bridge_queue", state="unaudited"))
                remembered = bridge.metric("labwatt_bridge_last_result_timestamp_seconds")
                assert remembered == pytest.approx(last_result, abs=1)
            with bridging(restored_queue, config(lis.port), address) as bridge:
                send(bridge.port, oru("3", accession="A3"))
                eventually(lambda: bridge.metric("labwatt_bridge_queue", state="awaiting_gateway"))
                eventually(lambda: not bridge.metric("labwatt_bridge_queue", state="unaudited"))
                assert bridge.metric("labwatt_bridge_held") == 1
                bridge_queue.resume(restored_queue)
                eventually(lambda: lis.answers()[-1]["accession"] == "A3")
    answer, note = json.loads(labwatt("audit", "A1", *audit, "--json", "--notes").stdout)
    assert answer["fate"] == note["note"] == "withdrawn"
    assert note["operator"].startswith("Ana (") and note["comment"] == "Tubes swapped"
    assert labwatt("audit", "A2", *audit).stdout.count("refused (unfit specimen)") == 1
