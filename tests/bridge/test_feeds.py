"""The kinds of message that a feed may carry, and what the bridge writes in reply."""

import hl7
import pytest

from labwatt.bridge.hl7 import parse
from labwatt.bridge.oru import read_reports
from labwatt.bridge.receiver import Receiver
from labwatt.service.permissions import ANONYMOUS
from tests.bridge.desk import CORRECTED, CORRECTION, FIRST, WITHDRAWN, Desk
from tests.bridge.lis import USUAL, oru, segments

PID = "PID|||P1^^^H^MR||Doe^Jane||19800615|F"
RESULTS = [f"OBX|1|ST|{code}||{text}||||||F" for code, text in USUAL.items()]


def obr(filler="A1", status="F"):
    return f"OBR|1|PL{filler}|{filler}|UA|||202601011100{'|' * 18}{status}"


def reply_to(desk, message):
    return hl7.parse(desk.receiver.receive(message, ANONYMOUS).decode())


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("ORU^R30^ORU_R30", ["ORC|NW", obr(), *RESULTS]),
        ("OUL^R22", ["SPM|1|S1", "OBX|1|NM|WBC||99", "SAC|||C1", obr(), "ORC|SC", *RESULTS]),
        ("OUL^R23", ["SPM|1|S1", "SAC|||C1", obr(), RESULTS[0], "SAC|||C2", obr(), *RESULTS[1:]]),
    ],
)
def test_other_result_messages_are_scored(desk, kind, lines):
    assert desk.told(segments(kind, PID, *lines)) == [("F", FIRST)]


def test_each_order_of_an_oul_has_its_own_specimen_and_orc(desk):
    control, rejected = f"SPM|1|S2{'|' * 9}Q", f"SPM|1|S3{'|' * 19}RH"
    lines = ["SPM|1|S1", obr(), *RESULTS, control, obr("A2"), *RESULTS]
    lines += [rejected, obr("A3"), *RESULTS, "SPM|1|S4", obr("A4"), *RESULTS]
    answers = desk.send(segments("OUL^R22", PID, *lines))
    assert {each["accession"]: each["status"] for each in answers} == {
        "A1": "F",
        "A3": "X",
        "A4": "F",
    }
    lines = "SPM|1|S1", obr(), "ORC|OC", "SPM|1|S4", obr("A4")
    [answer] = desk.send(segments("OUL^R22", PID, *lines, minute=1))
    assert (answer["accession"], answer["status"]) == ("A1", "D")


def test_an_analyser_may_give_only_the_specimens_number_and_time(gateway, tmp_path):
    desk = Desk(gateway, tmp_path, top='pooling.by = "SPM-2"')
    lines = f"SPM|1|S1{'|' * 15}202601011100", "OBR|1|||UA", *RESULTS
    [answer] = desk.answers(segments("OUL^R22", PID, *lines))
    assert (answer["OBR.3"], answer["OBR.7"], answer["OBX.5"]) == ("S1", "202601011100", FIRST)


def test_each_message_of_a_batch_is_acknowledged_in_one_batch(desk):
    messages = oru("1"), oru("2", accession=""), oru("3", accession="A3")
    batch = b"FHS|^~\\&|LIS|LAB\rBHS|^~\\&|LIS|LAB|||||||B7\r%bBTS|3\rFTS|1\r" % b"".join(messages)
    [replies] = hl7.parse_file(desk.receiver.receive(batch, ANONYMOUS).decode())
    assert [(each["MSA.1"], each["MSA.2"]) for each in replies] == [
        ("AA", "1"),
        ("AE", "2"),
        ("AA", "3"),
    ]
    assert (str(replies.header[12]), str(replies.trailer[1])) == ("B7", "3")
    assert [each["accession"] for each in desk.send()] == ["A1", "A3"]
    assert reply_to(desk, b"BHS|^~\\&\r" + oru("4"))["MSA.1"] == "AA"
    assert reply_to(desk, oru("5") + oru("6"))["MSA.1"] == "AE"


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (segments("ADT^A01", PID, sender="OTHER"), "AA"),
        (segments("MDM^T02", PID, "OBX|1|TX|||A letter", "with a line break"), "AA"),
        (segments("OUL^R21", PID, obr().replace("UA", "CBC"), *RESULTS), "AA"),
        (segments("OUL^R21", PID, obr(), *RESULTS), "AR"),
        (segments("OMG^O19", PID, "ORC|CA", obr()), "AR"),
        (segments("ORU", PID, obr(), *RESULTS), "AR"),
        (segments("ADT", PID), "AR"),
        (segments("", PID), "AR"),
        (segments("ADT^A01", PID) + oru("1"), "AE"),
    ],
)
def test_another_type_is_ignored_only_if_it_cannot_concern_a_task(desk, message, code):
    assert reply_to(desk, message)["MSA.1"] == code
    assert +desk.receiver.outcomes == {"ignored" if code == "AA" else "rejected": 1}


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        (b"202601011100|", b"202601011100\rLAB|", "AE"),
        (b"||12|", b"||1\rHPF|", "AE"),
        (b"||||||F\rOBX|2", b"\rZPS|1\rOBX|2", "AA"),
        (b"\rOBX|2", b"\rXYZ|1\rOBX|2", "AA"),
    ],
)
def test_a_line_break_whose_rest_looks_like_a_segment(desk, old, new, code):
    assert reply_to(desk, oru("1").replace(old, new))["MSA.1"] == code


def test_a_full_queue_asks_for_the_message_again_in_each_dialect(desk):
    desk.receiver = Receiver(desk.config, desk.inbox, lambda: True, desk.clock)
    assert reply_to(desk, oru("1").replace(b"2.5.1", b"2.5.1|||AL"))["MSA.1"] == "CE"
    old = reply_to(desk, oru("1").replace(b"2.5.1", b"2.3"))
    assert (old["MSA.1"], old["ERR.F1.R1.C4.S1"]) == ("AR", "207")


@pytest.mark.parametrize(
    ("charset", "unit"), [("8859/1", r"\XB5\g"), ("UNICODE", "µg"), ("", r"\XC2B5\g")]
)
def test_text_is_read_in_the_messages_character_set(charset, unit):
    message = oru("1", {}).replace(b"2.5.1", f"2.5.1||||||{charset}".encode())
    [report] = read_reports(parse(message + f"OBX|1|NM|X||\\E\\XB5\\E\\|{unit}\r".encode()))
    assert (report.results[0].text, report.results[0].unit) == ("\\XB5\\", "µg")


def with_identifiers(message, identifiers):
    return message.replace(b"P1^^^H^MR", identifiers.encode())


@pytest.mark.parametrize("top", ["", 'patient_id = { type = "NH" }'])
def test_identifiers_in_another_order_are_the_same_patient(gateway, tmp_path, top):
    desk = Desk(gateway, tmp_path, top=top)
    desk.send(with_identifiers(oru("1"), "P1^^^H^PI~N1^^^NHS^NH"))
    correction = with_identifiers(oru("2", CORRECTION, minute=1), "N1^^^NHS^NH~P1^^^H^PI")
    assert desk.told(correction) == [("C", CORRECTED)]


def test_the_sites_choice_of_identifier_tells_patients_apart(gateway, tmp_path):
    desk = Desk(gateway, tmp_path, top='patient_id = { authority = "NHS" }')
    assert reply_to(desk, oru("0"))["MSA.1"] == "AE"
    assert desk.told(with_identifiers(oru("1"), "FAMILY^^^H^MR~N1^^^NHS")) == [("F", FIRST)]
    sibling = with_identifiers(oru("2", minute=1), "FAMILY^^^H^MR~N2^^^NHS")
    assert desk.told(sibling) == [WITHDRAWN, ("X", "")]


def flags(answer):
    return [str(each[8]) for each in answer.segments("OBX")]


def test_an_answer_carries_the_visit_the_doctor_and_the_flag(desk):
    visit, doctor = "PV1|1|I|W7^12", "D1^Roe^Richard"
    message = segments("ORU^R01", PID, visit, f"ORC|RE{'|' * 11}{doctor}", obr(), *RESULTS)
    correction = oru("2", {"WBC": "0", "NIT": "negative"}, status="C", minute=1)
    [first], [second] = desk.answers(message), desk.answers(correction)
    for answer in first, second:
        assert [str(each[0]) for each in answer[:5]] == ["MSH", "PID", "PV1", "ORC", "OBR"]
        assert (str(answer.segment("PV1")), answer["ORC.1"], answer["ORC.3"]) == (visit, "RE", "A1")
        assert str(answer.segment("ORC")[12]) == str(answer.segment("OBR")[16]) == doctor
    assert (flags(first), flags(second)) == (["", "A", ""], ["", "", ""])


def test_the_site_sets_the_header_the_flags_and_the_statuses(gateway, tmp_path):
    top = """answers.sending_application = "AI^1.2^ISO"
        answers.receiving_facility = "R|D"
        answers.omit = ["ORC"]"""
    rule = """status = "F"
        refusal_status = "F"
        withdrawal_status = "C"
        flags.positive = "AA" """
    desk = Desk(gateway, tmp_path, rule, top=top)
    [refusal] = desk.answers(oru("1", USUAL | {"WBC": "?!"}))
    [prediction] = desk.answers(oru("2", status="C", minute=1))
    [withdrawal] = desk.answers(oru("3", {}, status="X", minute=2))
    assert [
        (each["OBR.25"], each["OBX2.F11"], each["OBX2.F5.R1.C1"], flags(each)[1])
        for each in (refusal, prediction, withdrawal)
    ] == [("F", "F", "Not scored", ""), ("C", "C", "positive", "AA"), ("C", "C", "Withdrawn", "")]
    assert withdrawal["OBX.5"] == '""' and "ORC|" not in str(refusal)
    assert str(refusal).startswith("MSH|^~\\&|AI^1.2^ISO||LIS|R\\F\\D|")
