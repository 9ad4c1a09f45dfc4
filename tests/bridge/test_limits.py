"""One sender's oversized or repeated input must not hold up the rest."""

import pytest

from labwatt.bridge.backlog import Backlog
from labwatt.bridge.events import MAX_EVENTS_PER_NUMBER
from labwatt.bridge.interventions import resend_rejected
from labwatt.bridge.waits import count_waiting
from labwatt.service.permissions import ANONYMOUS
from tests.bridge.desk import CORRECTION, FIRST
from tests.bridge.lis import USUAL, oru, segments

PID = "PID|||P1^^^H^MR||Doe^Jane||19800615|F"


def obr(accession="A1"):
    return f"OBR|1|PL1|{accession}|UA^Urinalysis|||202601011100{'|' * 18}F"


def test_an_accession_too_large_to_send_is_refused_and_blocks_no_other(desk):
    text = "x" * 7_000_000
    desk.take(oru("0", {"WBC": "12"}, status="P"))
    large = [oru(str(n), {code: text}, minute=n) for n, code in enumerate(USUAL, 1)]
    refusal, answer = desk.send(*large, oru("9", accession="A2"))
    assert (refusal["accession"], answer["accession"], answer["value"]) == ("A1", "A2", FIRST)
    assert "over 1 MiB of text" in refusal["notes"]


def test_an_accession_is_read_and_written_once_for_all_of_a_messages_orders(desk):
    lines = [PID]
    for code, text in [*USUAL.items()] + [(f"C{number}", "1") for number in range(200)]:
        lines += [obr(), f"OBX|1|ST|{code}||{text}||||||F"]
    statements = []
    with desk.database.transaction() as sql:
        sql.set_trace_callback(statements.append)
    assert b"MSA|AA|" in desk.receiver.receive(segments("ORU^R01", *lines), ANONYMOUS)
    assert len(statements) < 20
    assert desk.told() == [("F", FIRST)]


def test_a_cancellation_finds_results_that_came_earlier_in_its_own_message(desk):
    results = [f"OBX|1|ST|{code}||{text}||||||F" for code, text in USUAL.items()]
    by_placer_alone = "ORC|CA|PL1"
    assert desk.told(segments("ORU^R01", PID, obr(), *results, by_placer_alone)) == []
    assert desk.told(segments("ORU^R01", PID, obr("A2"), *results, minute=1)) == [("F", FIRST)]


@pytest.mark.parametrize(
    ("kind", "lines", "problem"),
    [
        ("ORM^O01", [PID, *["ORC|CA|PL1"] * (MAX_EVENTS_PER_NUMBER + 1)], "share one number"),
        ("ADT^A08", [PID] * (MAX_EVENTS_PER_NUMBER + 1), "share one number"),
        ("ORU^R01", [PID + "|" + "x" * 100_000, *[obr()] * 100], "Too many orders share"),
        ("ORU^R01", [PID, *["SPM|1||||||||||P"] * 1000, *[obr()] * 1000], "Too many orders share"),
    ],
    ids=["cancellations", "updates", "a long PID", "many SPM"],
)
def test_a_message_whose_work_would_grow_with_its_square_is_refused(desk, kind, lines, problem):
    reply = desk.receiver.receive(segments(kind, *lines), ANONYMOUS).decode()
    assert "MSA|AE|" in reply and problem in reply


def test_the_running_count_of_the_backlog_equals_a_full_count(desk):
    desk.take(oru("1"), oru("2", {"WBC": "12"}, accession="A2", status="P"))
    backlog = Backlog(desk.database)

    def check(expected):
        with desk.database.transaction() as sql:
            waiting = count_waiting(sql)
        del waiting["unaudited"]
        assert backlog.size() == sum(count for count, _ in waiting.values()) == expected

    check(2)
    desk.receiver.receive(oru("3", accession="A2", minute=1), ANONYMOUS)
    check(2)
    desk.send(oru("4", accession="A3"), rejection="No such order")
    check(3)
    with pytest.raises(ZeroDivisionError), desk.database.transaction() as sql:
        sql.execute("DELETE FROM answers")
        raise ZeroDivisionError
    check(3)
    desk.send(oru("5", CORRECTION, minute=2))
    check(2)
    desk.operate(resend_rejected)
    check(2)
    desk.send()
    desk.purge()
    check(0)
