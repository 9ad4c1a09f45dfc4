"""Cancelled orders, corrected patients and merges, which come in messages of their own."""

from itertools import permutations

import pytest

from labwatt.bridge.delivery_state import DeliveryState
from labwatt.service.permissions import ANONYMOUS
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
        ("ORM^O01", [PATIENT, "ORC|CA|PL1|A1", "OBR|1|PL1|A1|LAB348"]),
        ("ORR^O02", ["MSA|AA|1", PATIENT, "ORC|CR|PL1|A1"]),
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
        [PATIENT, "ORC|CA|PL2|A1", "OBR|1|PL2|A1|CBC"],
        [PATIENT, "ORC|CA||A1", "OBR|1||A1|CBC"],
        [PATIENT, "ORC|CA|PL1", "OBR|1|PL1||CBC"],
        ["ORC|CA|PL1", "OBR|1|PL1||CBC|||202601011100"],
        [PATIENT, "ORC|CA|PL2|A1", "OBR|1|PL2|A1|UA|||202601011100"],
        [PATIENT, "ORC|CA|PL2|A1", "OBR|1|PL2|A1|UA|||202601021100"],
        ["PID|||P2^^^H^MR", "ORC|CA|PL2|A1", "OBR|1|PL2|A1|UA"],
        [PATIENT, "ORC|CA|PL2|A1"],
        ["PID|||P2^^^H^MR", "ORC|CA|PL1"],
        [PATIENT, "ORC|CA|PL9|A9", "OBR|1|PL9|A9|UA"],
    ],
)
def test_other_order_messages_change_nothing(desk, lines):
    desk.send(oru("1"))
    assert desk.told(segments("ORM^O01", *lines, minute=1)) == []


def test_another_test_under_the_same_numbers_is_cancelled_alone(gateway):
    desk = Desk(gateway, None, f'{RULE}\nignore = ["CBC"]', task="years")
    desk.send(oru("1"))
    order = segments("ORM^O01", PATIENT, "ORC|CA|PL1|A1", "OBR|1|PL1|A1|CBC", minute=1)
    assert desk.told(order, oru("2", {}, status="X", order="CULTURE", minute=1)) == []


@pytest.mark.parametrize("sender", ["LIS", "HIS"])
@pytest.mark.parametrize(
    "lines",
    [
        [PATIENT, "ORC|CA|PL1|A1", ORDER],
        [PATIENT, "ORC|OC|PL1|A1", "OBR|1|PL1|A1|UA"],
        ["PID|||P1", "ORC|CA|PL1"],
        ["ORC|CA|PL1|A1"],
    ],
)
def test_a_cancellation_holds_from_any_sender_and_in_any_order_of_arrival(gateway, sender, lines):
    cancellation = segments("ORM^O01", *lines, minute=1, sender=sender)
    assert last_answer(gateway, [oru("1"), cancellation]) == ("P1", '""')
    desk = Desk(gateway, None, RULE, task="years")
    desk.send(cancellation)
    assert desk.told(oru("1")) == []
    assert desk.told(oru("2", status="C", minute=2))[0][1] == shown_probability()


@pytest.mark.parametrize("lines", [["ORC|CA||A1"], ["ORC|CA|PL1"], ["PID|||P2", "ORC|CA||A1"]])
def test_one_number_from_another_system_cancels_nothing(desk, lines):
    desk.send(oru("1"))
    assert desk.told(segments("ORM^O01", *lines, minute=1, sender="HIS")) == []


def test_a_cancelled_duplicate_that_overtakes_the_results_does_not_stop_them(desk):
    duplicate = segments("ORM^O01", PATIENT, "ORC|OC|PL2|A1", ORDER.replace("PL1", "PL2"), minute=1)
    desk.send(duplicate)
    assert desk.told(oru("1")) == [("F", shown_probability())]


@pytest.mark.parametrize(("day", "withdrawn"), [("20260103", []), ("20260102", ["A2"])])
def test_one_occurrence_of_a_standing_order_is_cancelled_alone(desk, day, withdrawn):
    desk.send(oru("1"), with_field(oru("2", accession="A2"), "OBR", 7, "20260102"))
    lines = PATIENT, "ORC|CA|PL1", f"OBR|1|PL1||UA|||{day}"
    answers = desk.send(segments("ORM^O01", *lines, minute=1, sender="HIS"))
    assert [each["accession"] for each in answers] == withdrawn


def test_a_cancellation_that_names_no_occurrence_of_a_standing_order_withdraws_all(desk):
    desk.send(oru("1"), with_field(oru("2", accession="A2"), "OBR", 7, "20260102"))
    assert desk.send(segments("ORM^O01", PATIENT, "ORC|DC|PL1", minute=1, sender="HIS")) == []
    answers = desk.send(segments("ORM^O01", PATIENT, "ORC|CA|PL1", minute=2, sender="HIS"))
    statuses = {each["accession"]: each["status"] for each in answers}
    assert statuses == {"A1": "D", "A2": "D"}


def deleted_under_another_placer(minute):
    return with_field(oru("X", {}, status="X", minute=minute), "OBR", 2, "PL2")


def test_the_laboratory_deletes_its_results_under_any_placer_number(gateway):
    for arrival in permutations([oru("1"), deleted_under_another_placer(minute=1)]):
        assert last_answer(gateway, arrival) == ("P1", '""'), arrival


def test_a_deletion_under_another_placer_number_spares_later_results(gateway):
    for arrival in permutations([deleted_under_another_placer(minute=0), oru("1", minute=1)]):
        assert last_answer(gateway, arrival) == ("P1", shown_probability()), arrival


@pytest.mark.parametrize("change", [("OBR", 7, "20260102"), ("PID", 3, "P2"), ("MSH", 3, "HIS")])
def test_a_deletion_under_another_placer_number_spares_other_specimens(desk, change):
    desk.send(oru("1"))
    deletion = with_field(deleted_under_another_placer(minute=1), *change)
    desk.send(deletion)
    # The first results are still held, so a correction of one of them can be scored.
    correction = oru("2", CORRECTION, status="C", minute=2)
    assert desk.told(correction) == [("C", shown_probability(wbc=2))]


def test_another_patients_cancellation_long_after_spares_the_numbers_first_use(desk):
    desk.send(oru("1"))
    cancellation = segments("ORM^O01", "PID|||P2^^^H^MR", "ORC|CA|PL1|A1")
    assert desk.told(with_field(cancellation, "MSH", 7, "202604011200")) == []


def ordering(control, minute):
    return segments("ORM^O01", PATIENT, f"ORC|{control}|PL1|A1", ORDER, minute=minute)


def test_an_order_that_cannot_be_cancelled_is_answered_in_any_order_of_arrival(gateway):
    correction = oru("2", CORRECTION, status="C", minute=1)
    for arrival in permutations([oru("1"), correction, ordering("CA", 2), ordering("UC", 3)]):
        assert last_answer(gateway, arrival) == ("P1", shown_probability(wbc=2)), arrival


@pytest.mark.parametrize("controls", [("OC", "CA", "UC"), ("CA", "CR", "UC"), ("CA", "UC", "CA")])
def test_being_unable_to_cancel_undoes_only_an_earlier_request(gateway, controls):
    orders = [ordering(control, minute) for minute, control in enumerate(controls, 1)]
    for arrival in permutations(orders):
        assert last_answer(gateway, [oru("1"), *arrival]) == ("P1", '""'), arrival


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
        update("P2^^^H^MR~P1^^^H^PI"),
        update("P1", sender="HIS"),
        with_field(update(sender="HIS"), "MSH", 7, "202512011200"),
    ],
)
def test_an_update_that_changes_no_input_yields_no_answer(desk, message):
    desk.send(oru("1"))
    assert desk.told(message) == []


def under(identifiers, message):
    return message.replace(b"P1^^^H^MR", identifiers.encode())


@pytest.mark.parametrize(
    ("in_results", "in_adt"),
    [
        ("P1^^^H^MR", "P1^^^H&1.2.3&ISO^MR"),
        ("P1^^^H&1.2.3&ISO^MR", "P1^^^&1.2.3&ISO^MR"),
        ("P1^^^H^MR", "P1"),
        ("P1", "P1^^^H^MR"),
        ("P1^^^L^PI", "P1^^^L^PI~77^^^H^MR"),
        ("P1^^^L^PI~77^^^H^MR", "P1^^^L^PI"),
    ],
)
def test_a_patient_is_found_however_the_identifier_is_written(desk, in_results, in_adt):
    desk.send(under(in_results, oru("1")))
    assert desk.told(update(in_adt)) == [("C", AS_AN_OLDER_MAN)]
    merged = update("P2^^^H^MR", "19800615", "F", "A40", 2) + f"MRG|{in_adt}\r".encode()
    assert desk.told_whom(merged) == [("P2", "C", shown_probability())]


def test_a_number_that_a_family_shares_finds_nobody(desk):
    desk.send(under("P1^^^H^MR~9^^^INSURER^SN", oru("1")))
    assert desk.told(update("P2^^^H^MR~9^^^INSURER^SN")) == []


def test_a_number_of_two_issuers_needs_its_issuer(desk):
    desk.send(oru("1"), under("P1^^^OTHER^MR", oru("2", accession="A2")))
    assert b"MSA|AE|" in desk.receiver.receive(update("P1"), ANONYMOUS)
    assert desk.told() == []


@pytest.mark.parametrize("sent", ["202601011300+0800", "202601010500+0000", "202601011300-0500"])
def test_an_update_with_a_zone_follows_results_with_none(desk, sent):
    desk.send(oru("1"))
    assert desk.told(with_field(update(), "MSH", 7, sent)) == [("C", AS_AN_OLDER_MAN)]


def test_an_update_with_a_zone_overtakes_results_with_none(gateway):
    overtaking = with_field(update(), "MSH", 7, "202601011300+0800")
    assert last_answer(gateway, [overtaking, oru("1")]) == ("P1", AS_AN_OLDER_MAN)


def test_an_adult_with_only_a_year_of_birth_is_scored_and_a_child_is_not(desk):
    [exact] = desk.send(oru("1"))
    [adult] = desk.send(oru("2", accession="A2").replace(b"19800615", b"1980"))
    assert adult["value"] == exact["value"] and "counted from 1980-07-01" in adult["notes"]
    [child] = desk.send(oru("3", accession="A3").replace(b"19800615", b"2020"))
    assert child["status"] == "X" and "cannot be worked out" in child["notes"]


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


@pytest.mark.parametrize(("born", "filed_under"), [("19800615", "P1"), ("19000101", "TEMP")])
def test_results_that_still_have_the_merged_id_are_corrected_under_the_new(desk, born, filed_under):
    stale = with_field(oru("1", patient="TEMP", minute=2), "PID", 7, born)
    assert [each["patient"] for each in desk.send(merge(), stale)] == [filed_under]
    correction = oru("2", CORRECTION, status="C", minute=3)
    assert desk.told_whom(correction)[-1][::2] == ("P1", shown_probability(wbc=2))


def test_results_that_still_have_the_merged_id_get_the_survivors_later_details(desk):
    stale = oru("1", patient="TEMP", minute=3)
    assert desk.told_whom(merge(), update(minute=2), stale) == [("P1", "F", AS_AN_OLDER_MAN)]


def test_wrong_patient_under_a_merged_id_holds_for_the_survivor_until_corrected(desk):
    desk.send(oru("1", patient="TEMP"), merge(), oru("2", minute=2))
    assert desk.told_whom(oru("3", patient="TEMP", status="W", minute=3)) == [("P1", "W", '""')]
    assert desk.told_whom(oru("4", status="C", minute=4)) == [("P1", "C", shown_probability())]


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
    assert desk.outbox.listed(DeliveryState.REJECTED) == []


def test_a_temporary_id_that_is_used_again_is_another_patient(desk):
    desk.send(oru("1", patient="TEMP"), merge())
    stranger = with_field(oru("2", accession="A2", patient="TEMP", minute=2), "PID", 7, "19900615")
    assert desk.told_whom(stranger) == [("TEMP", "F", shown_probability(age=35))]
    assert [each["accession"] for each in desk.send(update(minute=3))] == ["A1"]
