"""A review counts only the answers that the LIS was given and still holds."""

import time
from collections import Counter
from hashlib import sha256

import pytest
from grpc import StatusCode

import labwatt
from labwatt.bridge.interventions import resend_rejected
from labwatt.bridge.notes import Auditor
from labwatt.service.permissions import ANONYMOUS
from labwatt_client import pb
from tests.bridge.desk import CORRECTION, Desk, ManualClock
from tests.bridge.lis import USUAL, oru
from tests.support.bundles import request
from tests.support.servers import call_error, serving

WRONG = {"WBC": ("12", "W")}


@pytest.fixture(scope="module")
def audited(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    with serving(store, "--audit-dir", folder) as server, server.client() as client:
        yield client, folder


@pytest.fixture
def desk(audited, tmp_path):
    """The audit log has real times, so this desk's clock does too."""
    return Desk(audited[0], tmp_path, clock=ManualClock(time.time()))


@pytest.fixture
def counted(audited, store):
    """Audits a desk's notes, and returns how the review's counts have grown since the last time."""
    last = Counter()

    def count(desk=None, **options):
        if desk:
            Auditor(desk.database, lambda: desk.gateway).send_next()
        review = labwatt.review(task="uti", models=store, audit_dir=audited[1], **options)
        counts = review.left_out + Counter(answered=review.answered)
        growth = {str(name): counts[name] - last[name] for name in counts | last}
        last.clear()
        last.update(counts)
        return {name: change for name, change in growth.items() if change}

    count()
    return count


def test_withdrawals_and_own_refusals_are_left_out(desk, counted):
    desk.send(oru("1", accession="W1"), oru("2", accession="W2"), oru("3", {"WBC": "1"}, "W3"))
    desk.send(oru("4", WRONG, "W1", status="C", minute=1))
    desk.clock.seconds += 3601
    desk.send()
    assert counted(desk) == {"answered": 1, "withdrawn": 1, "refused by the caller": 1}


def test_a_wrong_patients_withdrawal_spares_the_right_patients_answer(desk, counted):
    desk.send(oru("1", accession="P1"))
    wrong = oru("2", WRONG, "P1", status="C", minute=1)
    desk.send(wrong, oru("3", accession="P1", patient="P2", minute=2))
    assert counted(desk) == {"answered": 1, "not the last answer": 1}


def test_an_answer_that_a_lost_queue_forgot_is_withdrawn_too(desk, counted, tmp_path):
    desk.send(oru("1", accession="L1"))
    desk.clock.seconds = time.time()
    desk = desk.restarted(tmp_path / "new")
    desk.send(oru("2", WRONG, "L1", status="C", minute=1))
    assert counted(desk) == {"withdrawn": 1}


def test_so_is_one_that_was_filed_under_another_pooled_order(audited, counted, tmp_path):
    pooled = {"top": r"pooling.suffix = '-\d'", "orders": ("UA", "MIC"), "rule": "reflexes = []"}
    desk = Desk(audited[0], tmp_path / "old", clock=ManualClock(time.time()), **pooled)
    first = oru("1", accession="S1-1")
    desk.send(first)
    desk.clock.seconds = time.time()
    desk = desk.restarted(tmp_path / "new", **pooled)
    desk.send(oru("2", CORRECTION, "S1-2", status="C", order="MIC", minute=1), first)
    assert counted(desk)["withdrawn"] == 1


def test_a_rejected_answer_counts_only_once_it_is_delivered(desk, counted):
    desk.send(oru("1", accession="R1"))
    desk.send(oru("2", USUAL | CORRECTION, "R1", status="C", minute=1), rejection="AE")
    assert counted(desk) == {"answered": 1, "scored but not given": 1}
    desk.operate(resend_rejected)
    desk.send()
    assert counted(desk) == {"scored but not given": -1, "not the last answer": 1}


def test_withdrawing_an_unsent_correction_does_not_bring_back_the_first_answer(desk, counted):
    desk.send(oru("1", accession="U1"))
    desk.take(oru("2", USUAL | CORRECTION, "U1", status="C", minute=1))
    desk.send(oru("3", WRONG, "U1", status="C", minute=2))
    assert counted(desk) == {"withdrawn": 1, "not the last answer": 1}


def test_an_answer_that_waits_long_for_the_lis_is_not_given(desk, counted):
    desk.take(oru("1", accession="Q1"))
    desk.outbox.note_overdue(desk.clock.now() + 1, desk.clock.now())
    assert counted(desk) == {"scored but not given": 1}


def test_an_answer_that_a_message_overtook_is_not_given(desk, counted, monkeypatch):
    predict = desk.gateway.predict

    def predict_while_a_message_comes(request):
        desk.receiver.receive(oru("2", WRONG, "O1", status="C", minute=1), ANONYMOUS)
        return predict(request)

    monkeypatch.setattr(desk.gateway, "predict", predict_while_a_message_comes)
    desk.send(oru("1", accession="O1"))
    assert counted(desk) == {"scored but not given": 1}


def test_a_silent_trial_is_counted_only_when_asked_for(desk, counted):
    desk = desk.restarted(port=None)
    desk.take(oru("1", accession="T1"))
    assert counted(desk) == {"silent trial": 1}
    assert counted(silent_trial=True) == {"silent trial": -1, "answered": 1}


@pytest.mark.parametrize(
    "changes", [{"kind": 0}, {"specimen_id": ""}, {"comment": "x" * 257}, {"time": float("nan")}]
)
def test_one_bad_note_refuses_the_whole_call(audited, counted, changes):
    good = {"kind": pb.NOTE_KIND_REFUSED, "specimen_id": "B1"}
    error = call_error(audited[0].record_notes, "uti", [pb.Note(**good), pb.Note(**good | changes)])
    assert error.code == StatusCode.INVALID_ARGUMENT
    assert counted() == {}


def test_one_caller_cannot_withdraw_anothers_answers(store, tmp_path):
    callers = tmp_path / "callers.toml"
    entry = '[[callers]]\nname = "{0}"\ntoken_sha256 = "{1}"\ntasks = ["uti"]\n'
    callers.write_text("".join(entry.format(n, sha256(n.encode()).hexdigest()) for n in "ab"))
    with (
        serving(store, "--callers", callers, "--audit-dir", tmp_path) as server,
        server.client(token="a") as owner,
        server.client(token="b") as other,
    ):
        named = owner.predict(request()).request_id
        notes = [
            pb.Note(kind=pb.NOTE_KIND_WITHDRAWN, specimen_id="S1", request_id=request_id)
            for request_id in (named, "")
        ]
        assert call_error(other.record_notes, "years", notes).code == StatusCode.PERMISSION_DENIED
        for client, sent, answered in (other, notes, 1), (owner, notes[1:], 0):
            assert client.record_notes("uti", sent)
            assert labwatt.review(task="uti", models=store, audit_dir=tmp_path).answered == answered
