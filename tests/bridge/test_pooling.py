"""A dipstick (DIP) and its reflex microscopy (MIC) have filler numbers of their own."""

from itertools import permutations

import pytest

from labwatt.bridge.delivery_state import DeliveryState
from tests.bridge.desk import CORRECTED, FIRST, WITHDRAWN, Desk
from tests.bridge.lis import segments
from tests.support.bundles import probability

DIPSTICK, MICROSCOPY = {"PH": "6", "NIT": "positive"}, {"WBC": "12"}
HOUR = 3600
PREDICTED = [("A1", "F", FIRST)]


def report(
    order, filler, results, specimen="S1", status="F", patient="P1", at="1100", minute=0, parent=""
):
    lines = [
        f"PID|||{patient}^^^H^MR||Doe^Jane||19800615|F",
        f"OBR|1|PL{filler}|{filler}|{order}|||20260101{at}{'|' * 18}{status}||||{parent}",
    ]
    lines += [f"OBX|1|ST|{code}||{text}||||||{status}" for code, text in results.items()]
    lines += [f"SPM|1|^{specimen}&LAB"] if specimen else []
    return segments("ORU^R01", *lines, minute=minute)


def dipstick(**changes):
    return report("DIP", "A1", DIPSTICK, **changes)


def microscopy(results=MICROSCOPY, minute=1, **changes):
    return report("MIC", "A1-2", results, minute=minute, **changes)


def pooling(gateway, folder, pool='by = "SPM-2"', rule=""):
    top = f"pooling = {{ {pool} }}"
    return Desk(gateway, folder, f'status = "F"\n{rule}', top=top, orders=("DIP", "MIC"))


@pytest.fixture
def desk(gateway, tmp_path):
    return pooling(gateway, tmp_path)


def filed(desk, *messages):
    return [(each["accession"], each["status"], each["value"]) for each in desk.send(*messages)]


@pytest.mark.parametrize(
    ("pool", "details"),
    [
        ('by = "SPM-2"', {}),
        (r"suffix = '-\d'", {"specimen": ""}),
        ('by = "OBR-29"', {"parent": "PLA1^A1&LAB"}),
    ],
)
def test_the_site_chooses_what_pools_orders(gateway, tmp_path, pool, details):
    desk = pooling(gateway, tmp_path, pool)
    assert filed(desk, dipstick()) == []
    assert filed(desk, microscopy(**details)) == PREDICTED


def test_orders_are_not_pooled_unasked_or_by_a_placeholder(gateway, desk, tmp_path):
    assert filed(desk, dipstick(specimen="NA"), microscopy(specimen="NA")) == []
    unasked = Desk(gateway, tmp_path / "other", orders=("DIP", "MIC"))
    assert filed(unasked, dipstick(), microscopy()) == []


@pytest.mark.parametrize("specimen", ["S1", ""])
def test_a_correction_reaches_the_order_that_holds_the_answer(desk, specimen):
    desk.send(dipstick(), microscopy())
    correction = microscopy({"WBC": "2"}, 2, status="C", specimen=specimen)
    assert filed(desk, correction) == [("A1", "C", CORRECTED)]


@pytest.mark.parametrize("is_purged", [False, True])
@pytest.mark.parametrize(
    ("retraction", "status"),
    [
        (microscopy({}, 2, status="X"), "D"),
        (microscopy({}, 2, status="X", specimen=""), "D"),
        (segments("ORM^O01", "PID|||P1^^^H^MR", "ORC|CA|PLA1-2|A1-2", minute=2), "D"),
        (microscopy(minute=2, status="W", specimen=""), "W"),
    ],
)
def test_a_retracted_half_is_withdrawn_once_where_it_was_filed(desk, retraction, status, is_purged):
    desk.send(dipstick(), microscopy())
    if is_purged:
        desk.purge()
    assert filed(desk, retraction) == [("A1", status, '""')]
    desk.clock.seconds += HOUR
    assert filed(desk) == []


@pytest.mark.parametrize("status", ["C", "X", "W"])
def test_the_last_answer_is_the_same_in_any_order_of_arrival(gateway, tmp_path, status):
    amendment = microscopy({} if status == "X" else {"WBC": "2"}, 2, status=status)
    for number, messages in enumerate(permutations([dipstick(), microscopy(), amendment])):
        desk = pooling(gateway, tmp_path / str(number))
        answers = [answer for message in messages for answer in filed(desk, message)]
        desk.clock.seconds += HOUR
        answers += filed(desk)
        # Each order's chart keeps the last value that it was sent, until that is erased.
        chart = {accession: value for accession, _, value in answers if value}
        standing = [value for value in chart.values() if value != '""']
        assert standing == ([CORRECTED] if status == "C" else []), number


@pytest.mark.parametrize("status", ["C", "X", "W"])
def test_a_lost_queue_leaves_no_prediction_under_the_first_order(desk, tmp_path, status):
    answers = filed(desk, dipstick(), microscopy())
    lost = desk.restarted(tmp_path / "new", top='pooling.by = "SPM-2"', orders=("DIP", "MIC"))
    # The amendment comes by the live feed, before the LIS resends the day's messages.
    answers += filed(lost, microscopy({} if status == "X" else {"WBC": "2"}, 2, status=status))
    answers += filed(lost, dipstick(), microscopy())
    chart = {accession: value for accession, _, value in answers}
    assert chart == {"A1": '""', "A1-2": CORRECTED if status == "C" else '""'}


@pytest.mark.parametrize("order", [dipstick, microscopy])
def test_a_lost_queue_leaves_no_prediction_on_a_patient_who_was_corrected(desk, tmp_path, order):
    desk.send(dipstick(), microscopy())
    lost = desk.restarted(tmp_path / "new", top='pooling.by = "SPM-2"', orders=("DIP", "MIC"))
    lost.send(order(minute=2, status="C", patient="P2"))
    [answer] = [each for each in lost.send(dipstick(), microscopy()) if each["patient"] == "P1"]
    assert (answer["accession"], answer["status"], answer["value"]) == ("A1", *WITHDRAWN)


def test_after_a_restore_a_pool_that_has_lost_its_other_half_is_withdrawn(desk):
    desk.scorer.is_held = True
    desk.send(microscopy(minute=2, status="W", specimen=""), dipstick(), microscopy())
    desk.scorer.is_held = False
    assert filed(desk) == [("A1", *WITHDRAWN)]


def test_a_rejected_withdrawal_is_not_replaced_by_another_orders_answer(desk):
    desk.send(microscopy(minute=2, status="C"))
    desk.send(dipstick(), rejection="AE")
    rejected = desk.outbox.listed(DeliveryState.REJECTED)
    assert [(each["accession"], each["kind"]) for each in rejected] == [
        ("A1", "withdrawal"),
        ("A1-2", "prediction"),
    ]


def test_cancelling_one_order_of_one_accession_sends_one_withdrawal(gateway, tmp_path):
    desk = Desk(gateway, tmp_path, orders=("DIP", "MIC"))
    desk.send(dipstick(), report("MIC", "A1", MICROSCOPY))
    [answer] = desk.send(report("MIC", "A1", {}, status="X", minute=1))
    assert (answer["status"], answer["value"]) == WITHDRAWN and "cancelled MIC" in answer["notes"]
    desk.clock.seconds += HOUR
    assert desk.send() == []


def test_an_order_that_was_cancelled_before_any_answer_gets_none(desk):
    # A bridge that started before the collection knows that it has not answered.
    desk.clock.seconds -= 400 * 24 * HOUR
    desk = desk.restarted(top='pooling.by = "SPM-2"', orders=("DIP", "MIC"))
    desk.clock.seconds += 35 * 24 * HOUR
    assert filed(desk, dipstick(), report("DIP", "A1", {}, status="X", minute=1)) == []
    again = report("DIP", "A2", DIPSTICK, minute=2)
    assert filed(desk, again, microscopy(minute=3)) == [("A2", "F", FIRST)]


def test_two_patients_with_one_specimen_number_are_both_refused(desk):
    answers = desk.send(dipstick(), microscopy(patient="P2"))
    assert [(each["patient"], each["accession"], each["status"]) for each in answers] == [
        ("P1", "A1", "X"),
        ("P2", "A1-2", "X"),
    ]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (microscopy(minute=2, status="C", specimen="S2"), "no longer name one specimen"),
        (microscopy(minute=2, status="C", at="0700"), "time of collection"),
        (report("MIC", "A1-3", {"WBC": "2"}, minute=2), "not clear which result for wbc"),
    ],
)
def test_orders_that_may_not_belong_together_are_not_scored(desk, message, reason):
    desk.send(dipstick(), microscopy())
    [answer] = desk.send(message)
    assert (answer["accession"], answer["status"]) == ("A1", "D") and reason in answer["notes"]


def test_cancelling_a_repeated_test_leaves_the_first(desk):
    desk.send(dipstick(), microscopy(), report("MIC", "A1-3", {"WBC": "2"}, minute=2))
    [answer] = desk.send(report("MIC", "A1-3", {}, status="X", minute=3))
    assert answer["value"] == FIRST


def test_a_reflex_with_only_optional_fields_is_waited_for(gateway, desk, tmp_path):
    enough = report("DIP", "A1", {"WBC": "12", "NIT": "positive"})
    without_ph = [("A1", "F", f"{probability(row=(12, 0, 1)):.4f}")]
    assert filed(desk, enough) == []
    desk.clock.seconds += HOUR
    assert filed(desk) == without_ph
    assert filed(desk, microscopy({"PH": "6"})) == [("A1", "C", FIRST)]
    assert filed(pooling(gateway, tmp_path / "other", rule="reflexes = []"), enough) == without_ph


def test_an_answer_from_before_pooling_was_turned_on_is_corrected(gateway, tmp_path):
    before = Desk(gateway, tmp_path, orders=("DIP", "MIC"))
    assert filed(before, report("DIP", "A1", DIPSTICK | MICROSCOPY)) == PREDICTED
    after = before.restarted(top='pooling.by = "SPM-2"', orders=("DIP", "MIC"))
    correction = report("DIP", "A1", {"WBC": "2"}, status="C", minute=1)
    assert filed(after, correction) == [("A1", "C", CORRECTED)]
