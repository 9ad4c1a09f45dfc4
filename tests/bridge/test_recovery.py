"""A wrong result does not stand because the queue was restored, or the LIS was busy."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from labwatt.bridge import sender
from labwatt.bridge.config import Destination
from labwatt.bridge.delivery_state import DeliveryState
from tests.bridge.desk import CORRECTED, CORRECTION, FIRST, START, WITHDRAWN, ManualClock
from tests.bridge.lis import USUAL, listening, oru, segments, with_field

WRONG_PATIENT = oru("W", {"WBC": ("12", "W")}, status="C", minute=9)
CANCELLED = segments(
    "ORM^O01", "PID|||P1^^^H^MR", "ORC|CA|PL1|A1", "OBR|1|PL1|A1|UA|||202601011100", minute=9
)


@pytest.mark.parametrize(
    "backed_up",
    [[], [oru("0", {"WBC": "12"})], [oru("0", USUAL | {"NIT": "blue"})]],
    ids=["nothing", "part", "refusal"],
)
@pytest.mark.parametrize(
    ("message", "answer"),
    [
        (WRONG_PATIENT, ("W", '""')),
        (CANCELLED, WITHDRAWN),
        (oru("2", {}, status="X", minute=9), WITHDRAWN),
        (oru("2", {"PH": ("", "D")}, minute=9), WITHDRAWN),
        (oru("2", CORRECTION, status="C", minute=9), WITHDRAWN),
        (oru("2", USUAL | CORRECTION, status="C", minute=9), ("C", CORRECTED)),
    ],
    ids=["wrong", "order", "cancelled", "deleted", "part", "whole"],
)
def test_an_answer_that_a_restored_queue_forgot_is_still_amended(
    desk, tmp_path, backed_up, message, answer
):
    desk.send(*backed_up)
    (restored := tmp_path / "restored").mkdir()
    with (
        closing(sqlite3.connect(tmp_path / "queue.sqlite")) as live,
        closing(sqlite3.connect(restored / "queue.sqlite")) as backup,
    ):
        live.backup(backup)
    assert desk.told(oru("1", minute=1)) == [("F", FIRST)]
    desk = desk.restarted(restored)
    assert desk.told(message) == [answer]
    assert desk.restarted().told(with_field(message, "MSH", 10, "again")) == []


def test_what_was_collected_since_the_start_is_withdrawn_only_if_answered(desk):
    next_week = START + timedelta(days=7)
    desk.clock.seconds = next_week.timestamp()
    assert desk.told(with_field(CANCELLED, "OBR", 7, f"{next_week:%Y%m%d}")) == []
    misdated = with_field(oru("2", {}, "A2", status="X"), "OBR", 7, "29990101")
    assert desk.told(misdated) == [WITHDRAWN]


@pytest.fixture
def delivery(desk):
    """A mock LIS, and the desk's sender on a clock that the test sets."""
    with listening() as lis:
        destination = Destination(host="127.0.0.1", port=lis.port)
        clock = ManualClock(0)
        with closing(sender.Sender(destination, desk.outbox, clock)) as sending:

            def deliver_at(seconds):
                """The statuses of what is sent at this time."""
                clock.seconds = seconds
                count = len(lis.received)
                while sending.send_next():
                    pass
                return [answer["status"] for answer in lis.answers()[count:]]

            desk.send(oru("1"))
            desk.take(WRONG_PATIENT)
            yield lis, deliver_at


@pytest.mark.parametrize(
    "reply",
    [
        "AR\nERR|||207^Application internal error^HL70357|E",
        "AE\nERR|||206|E",
        "CR\nERR|^^^207&Application internal error&HL70357",
        "AR",
        "CE",
    ],
)
def test_a_rejection_that_may_pass_is_retried_with_growing_pauses(desk, delivery, reply):
    lis, deliver_at = delivery
    lis.reply = lambda _: reply
    assert [second for second in range(40) if deliver_at(second)] == [0, 2, 6, 14, 30]
    assert len(desk.outbox.listed(DeliveryState.REJECTED)) == 1
    assert all(deliver_at(600 * n) for n in range(1, 10))
    lis.reply = lambda _: "AA"
    assert (deliver_at(6000), deliver_at(9000)) == (["W"], [])
    assert len(set(lis.received)) == 1 and desk.outbox.listed(DeliveryState.REJECTED) == []


@pytest.mark.parametrize("reply", ["AE", "CR", "AR\nERR|||203|E"])
def test_a_rejection_of_the_content_waits_for_a_person(delivery, reply):
    lis, deliver_at = delivery
    lis.reply = lambda _: reply
    assert (deliver_at(0), deliver_at(9000)) == (["W"], [])


def test_a_retry_keeps_its_place_in_its_accession_and_holds_up_no_other(desk, delivery):
    lis, deliver_at = delivery
    lis.reply = lambda _: "AR"
    deliver_at(0)
    lis.reply = lambda _: "AA"
    desk.take(oru("3", patient="P2", minute=10), oru("4", USUAL | {"NIT": "blue"}, "A2"))
    assert (deliver_at(1), deliver_at(2)) == (["X"], ["W", "F"])


def test_an_unacknowledged_answer_is_resent_unchanged_and_holds_up_only_its_accession(
    desk, delivery
):
    lis, deliver_at = delivery
    lis.reply = lambda message: None if b"|A1|" in message else "AA"
    desk.take(oru("3", USUAL | CORRECTION, status="C", minute=10), oru("4", accession="A2"))
    assert (deliver_at(0), deliver_at(1), deliver_at(2)) == (["W"], [], ["F"])
    lis.reply = lambda _: "AA"
    assert deliver_at(4) == ["W", "C"]
    assert lis.received[0] == lis.received[2]


def test_a_retry_never_follows_the_answer_that_replaced_it(desk, delivery):
    lis, deliver_at = delivery
    lis.reply = lambda _: "AR"
    deliver_at(0)
    lis.reply = lambda _: "AA"
    desk.take(oru("3", USUAL | CORRECTION, status="C", minute=10))
    assert (deliver_at(1), deliver_at(9000)) == (["C"], [])
