import socket
import threading

import hl7
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labwatt.bridge import mllp
from labwatt.bridge.clock import Clock
from labwatt.bridge.config import Config
from labwatt.bridge.database import Database
from labwatt.bridge.hl7 import escape, parse, split_messages, unescape
from labwatt.bridge.inbox import Inbox
from labwatt.bridge.oru import read_reports
from labwatt.bridge.receiver import Receiver
from labwatt.service.permissions import ANONYMOUS
from tests.bridge.lis import oru

CONFIG = Config(tasks={"uti": {"orders": ["UA"]}}, senders=["LIS|LAB"])


def take(message):
    clock = Clock()
    receiver = Receiver(CONFIG, Inbox(Database(None), clock), lambda: False, clock)
    return receiver.receive(message, ANONYMOUS)


def results(message):
    return [
        (each.codes[0], each.text, each.unit)
        for report in read_reports(parse(message))
        for each in report.results
    ]


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\r", b"\n"),
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\r", b"\r\n\r\n"),
        lambda data: b"FHS|^~\\&\rBHS|^~\\&\r" + data + b"ZZ1|x\rBTS|1\r",
        lambda data: data.translate(bytes.maketrans(b"|^", b"!@")),
    ],
)
def test_a_message_however_saved_has_all_its_results(saved):
    [message] = split_messages(saved(oru("1")))
    assert results(message) == [("WBC", "12", ""), ("PH", "6", ""), ("NIT", "positive", "")]


@pytest.mark.parametrize(
    ("observation", "text", "unit"),
    [
        ("SN|X||<^5|mg/L", "<5", "mg/L"),
        ("SN|X||^1^-^3", "1-3", ""),
        ("SN|X||^2^+", "2+", ""),
        ("NM|X||7.1|10^9/L", "7.1", "10^9/L"),
        ("CWE|X||260385009^Negative^SCT", "Negative", ""),
        ("ST|X||a\\F\\b\\.br\\c|mg/dL^milligrams^UCUM", "a|b\nc", "mg/dL"),
    ],
)
def test_values_and_units(observation, text, unit):
    assert results(oru("1", {}) + f"OBX|1|{observation}\r".encode()) == [("X", text, unit)]


@given(st.text(st.characters(codec="utf-8")))
def test_text_stays_text(text):
    escaped = escape(text)
    assert not set(escaped) & set("|^~&\r\n\x0b\x1c")
    assert unescape(escaped) == text


@pytest.mark.parametrize(
    ("old", "new", "code", "fault"),
    [
        (b"ORU^R01", b"OUL^R24", "AR", "200"),
        (b"|P|2.5.1", b"|T|2.5.1", "AR", "202"),
        (b"2.5.1", b"3.0", "AR", "203"),
        (b"LIS|LAB", b"OTHER|LAB", "AR", "204"),
        (b"|A1|", b"||", "AE", "101"),
        (b"P1^^^H^MR", b"", "AE", "101"),
        (b"Doe", b"Do\xe9", "AE", "102"),
        (b"Doe", b"Do\re", "AE", "100"),
        (b"|A1|UA", b"|A1\rLAB|UA", "AE", "100"),
        (b"ORU^R01", b"ADT^A40", "AE", "101"),
        (b"2.5.1", b"3.0|||AL|NE", "CR", "203"),
    ],
)
def test_a_rejection_says_why(old, new, code, fault):
    reply = hl7.parse(take(oru("77").replace(old, new)).decode())
    assert (reply["MSA.1"], reply["MSA.2"], reply["ERR.3"]) == (code, "77", fault)


@pytest.mark.parametrize(
    ("modes", "code"),
    [("", "AA"), ("AL|NE", "CA"), ("NE|AL", "AA"), ("NE|NE", None), ("ER|NE", None)],
)
def test_acknowledgement_modes(modes, code):
    reply = take(oru("1").replace(b"2.5.1", f"2.5.1|||{modes}".encode()))
    assert (reply and hl7.parse(reply.decode())["MSA.1"]) == code


def test_an_acknowledgement_is_never_acknowledged():
    assert take(take(oru("1"))) is None


@settings(max_examples=1500)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 260),
            st.integers(0, 4),
            st.binary(max_size=2) | st.sampled_from([bytes([c]) for c in b'|^~\\&\r"WD']),
        ),
        max_size=6,
    )
)
def test_any_damage_gets_a_well_formed_acknowledgement(edits):
    message = bytearray(oru("1"))
    for start, length, replacement in edits:
        message[start : start + length] = replacement
    if reply := take(bytes(message)):
        assert not set(reply) & set(b"\x0b\x1c\n")
        assert hl7.parse(reply.decode("latin-1"))["MSA.1"] in ("AA", "AE", "AR", "CA", "CE", "CR")


@pytest.mark.parametrize("size", [1, 3, 1000])
def test_frames_however_they_are_cut(size):
    stream = b"noise\x0bone\x1c\r\x0babandoned\x0btwo\x1c\r\n\x0bunfinished"
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        for start in range(0, len(stream), size):
            theirs.send(stream[start : start + size])
        theirs.shutdown(socket.SHUT_WR)
        assert list(mllp.messages(ours)) == [b"one", b"two"]


def test_a_frame_past_the_limit():
    ours, theirs = socket.socketpair()
    with ours, theirs, pytest.raises(mllp.OversizedError):
        threading.Thread(
            target=theirs.sendall, args=[b"\x0b" + bytes(mllp.MAX_MESSAGE_BYTES + 1)]
        ).start()
        next(mllp.messages(ours))


def test_every_published_message_is_read_with_all_its_results(shared_data):
    files = sorted((shared_data / "lis/hl7").glob("*.hl7"))
    assert len(files) == 23
    for file in files:
        messages = split_messages(file.read_bytes())
        ours = [
            result
            for data in messages
            for report in read_reports(parse(data))
            for result in report.results + report.about_specimen
        ]
        lines = [line.split("|") for line in file.read_text("utf-8").splitlines()]
        observations = [fields for fields in lines if fields[0] == "OBX"]
        assert len(ours) == sum(
            max(1, len(list(filter(None, each[5].split("~"))))) for each in observations
        ), file.name
        numbers = {
            each[5].strip()
            for each in observations
            if each[2] == "NM" and each[11:12] not in (["W"], ["X"])
        }
        assert numbers - {'""'} <= {result.text for result in ours} | {""}, file.name
