"""Cancelled orders, corrected patients and merges, which come in messages of their own."""

from itertools import permutations

import pytest

from labwatt.bridge.outbox import State
from tests.bridge.desk import CORRECTION, WITHDRAWN, Desk
from tests.bridge.lis import oru, segments, with_field
from tests.bridge.patients import RULE, shown_probability

PATIENT = "PID|||P1^^^H^MR"
ORDER = "OBR|1|PL1|A1|UA|||202601011100"
AS_AN_OLDER_MAN = shown_probability(age=55, male=True)


@pytest.fixture
def desk(gateway, tmp_path):
    return Desk(gateway, tmp_path, RULE, task="years")


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("ORM^O01", [PATIENT, "ORC|CA|PL1|A1", ORDER]),
        ("OML^O21", [PATIENT, "ORC|OC|PL1|A1", ORDER, "OBX|1|ST|QUESTION||yes"]),
        ("ORM^O01", [PATIENT, "ORC|SC|PL1|A1||CA", "OBR|1|||UA"]),
        ("ORM^O01", [PATIENT, "ORC|CA|PL0|A0", "ORC|CA|PL1|A1", "ORC|NW|PL2|A2"]),
        ("ORM^O01", ["ORC|CA||A1"]),
        ("ORM", [PATIENT, "ORC|CA|PL1"]),
        ("ORM^O01", ["ORC|CA|PL1", "OBR|1|PL1||UA"]),
        ("ORU^R01", [PATIENT, "ORC|CA|PL1|A1"]),
    ],
)
def test_a_cancelled_order_is_withdrawn_once(desk, kind, lines):
    desk.send(oru("1"))
    assert desk.told_whom(segments(kind, *lines, minute=1)) == [("P1", *WITHDRAWN)]
    assert desk.told(segments(kind, *lines, minute=2), oru("2", minute=3)) == []


@pytest.mark.parametrize(
    "lines",
    [
        [PATIENT, "ORC|NW|PL1|A1", ORDER, "OBX|1|NM|WBC||99"],
        [PATIENT, "ORC|UC|PL1|A1", ORDER],
        [PATIENT, "ORC|CA|PL1|A1", "OBR|1|PL1|A1|CBC"],
        [PATIENT, "ORC|CA|PL2|A1"],
        ["PID|||P2^^^H^MR", "ORC|CA|PL1"],
        [PATIENT, "ORC|CA|PL9|A9", "OBR|1|PL9|A9|UA"],
    ],
)
def test_other_order_messages_change_nothing(desk, lines):
    desk.send(oru("1"))
    assert desk.told(segments("ORM^O01", *lines, minute=1)) == []


def test_a_cancellation_after_the_purge(desk):
    desk.send(oru("1"))
    desk.purge()
    assert desk.told(segments("ORM^O01", PATIENT, "ORC|CA|PL1|A1", minute=1)) == [WITHDRAWN]


def update(identifiers="P1^^^H^MR", born="19700615", sex="M", event="A08", minute=1, **options):
    patient = f"PID|||{identifiers}||Doe^J||{born}|{sex}"
    return segments(f"ADT^{event}", f"EVN|{event}", patient, minute=minute, **options)


@pytest.mark.parametrize(
    "message",
    [update(), update(event="A31"), update("N1^^^NHS^NH~P1^^^H"), update(sender="HIS", minute=0)],
)
def test_a_corrected_patient_has_each_specimen_scored_again(desk, message):
    desk.send(oru("1"), oru("2", accession="A2"), oru("3", accession="A3", patient="P2"))
    answers = sorted((each["accession"], each["value"]) for each in desk.send(message))
    assert answers == [("A1", AS_AN_OLDER_MAN), ("A2", AS_AN_OLDER_MAN)]


@pytest.mark.parametrize(
    "message",
    [
        update(born="19800615", sex="F"),
        update(born="", sex=""),
        update("P1^^^ELSEWHERE^MR"),
        update("P2^^^H^MR~P1^^^H^AN"),
    ],
)
def test_an_update_that_changes_no_input_yields_no_answer(desk, message):
    desk.send(oru("1"))
    assert desk.told(message) == []


def test_an_erased_birth_date_withdraws_the_answer(desk):
    desk.send(oru("1"))
    assert desk.told(update(born='""')) == [WITHDRAWN]


def merge(into="P1", prior="TEMP", born="19800615", sex="F", event="A40", minute=1):
    survivor = update(f"{into}^^^H^MR", born, sex, event, minute)
    return survivor + f"MRG|{prior}^^^H^MR\r".encode()


def last_answer(gateway, messages):
    desk, answers = Desk(gateway, None, RULE, task="years"), []
    for message in messages:
        answers += desk.told_whom(message)
    patient, _, value = answers[-1]
    return patient, value


def test_the_newest_details_hold_in_any_order_of_arrival(gateway):
    for arrival in permutations([oru("1"), update(born="19600615"), update(minute=2)]):
        assert last_answer(gateway, arrival) == ("P1", AS_AN_OLDER_MAN), arrival


def test_an_update_does_not_undo_newer_results(gateway):
    for arrival in permutations([update(), oru("1", minute=2)]):
        assert last_answer(gateway, arrival) == ("P1", shown_probability())


@pytest.mark.parametrize("event", ["A40", "A34", "A47"])
def test_a_merge_is_followed_in_any_order_of_arrival(gateway, event):
    correction = oru("2", CORRECTION, status="C", minute=2)
    for arrival in permutations([oru("1", patient="TEMP"), merge(event=event), correction]):
        assert last_answer(gateway, arrival) == ("P1", shown_probability(wbc=2)), arrival


def test_a_merge_brings_the_survivors_details_and_a_stale_id_does_not_undo_them(desk):
    desk.send(oru("1", patient="TEMP"))
    assert desk.told(merge(into="MIDDLE")) == []
    second = merge(prior="MIDDLE", born="19700615", sex="M", minute=2)
    assert desk.told_whom(second) == [("P1", "C", AS_AN_OLDER_MAN)]
    stale = oru("2", CORRECTION, patient="TEMP", status="C", minute=3)
    assert desk.told_whom(stale) == [("P1", "C", shown_probability(2, 55, male=True))]


def test_a_merge_after_the_purge_and_nothing_of_it_is_kept(desk, tmp_path):
    desk.send(oru("1", patient="TEMP"))
    desk.purge()
    desk.send(merge())
    corrected = oru("2", {"WBC": "2", "PH": "6", "NIT": "positive"}, status="C", minute=2)
    assert desk.told_whom(corrected) == [("P1", "C", shown_probability(wbc=2))]
    desk.purge()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("queue*"))
    assert not any(text in stored for text in (b"Doe", b"19800615", b"P1^", b"TEMP", b"PL1"))


def test_a_rejected_refusal_cannot_be_sent_after_the_merge_that_ended_it(desk):
    desk.send(oru("1", patient="TEMP"))
    assert len(desk.send(oru("2", CORRECTION, status="C", minute=2), rejection="AE")) == 2
    assert desk.told(merge()) == [("C", shown_probability(wbc=2))]
    assert desk.outbox.listed(State.REJECTED) == []


def test_a_temporary_id_that_is_used_again_is_another_patient(desk):
    desk.send(oru("1", patient="TEMP"), merge())
    stranger = with_field(oru("2", accession="A2", patient="TEMP", minute=2), "PID", 7, "19900615")
    assert desk.told_whom(stranger) == [("TEMP", "F", shown_probability(age=35))]
    assert [each["accession"] for each in desk.send(update(minute=3))] == ["A1"]
