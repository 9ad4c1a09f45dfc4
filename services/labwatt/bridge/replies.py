"""Writes the bridge's HL7 messages: acknowledgements (ACK) and answers (ORU^R01)."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from labwatt.bridge.cases import AnswerKind, Case
from labwatt.bridge.config import AnswerFormat, Config, TaskMapping
from labwatt.bridge.hl7 import (
    ENCODING_CHARACTERS,
    ERASED,
    ErrorCode,
    MessageError,
    Segment,
    escape,
    write_segment,
    write_time,
)
from labwatt.bridge.oru import ORDERING_DOCTOR, EchoedSegments
from labwatt.lab.mapping.inputs import gap_notes
from labwatt.lab.refusal import INDETERMINATE_PREFIX
from labwatt_client import pb

_OLDEST_VERSION_WITH_STRUCTURE = "2.3.1"
_OLDEST_VERSION_WITH_CWE = "2.5"
_OLDEST_VERSION_WITH_ERR_3 = "2.5"
_FIRST_REJECTION_CODE = 200
_WITHOUT_A_PREDICTION = {AnswerKind.REFUSAL: "Not scored", AnswerKind.WITHDRAWAL: "Withdrawn"}


@dataclass(frozen=True)
class LisAnswer:
    """A prediction, refusal or withdrawal to send to the LIS about one case."""

    # The case as it was before this answer was sent.
    case: Case
    kind: AnswerKind
    # A refusal or a withdrawal has a reason.
    reason: str
    # A prediction has the gateway's response, which is for this one specimen.
    response: pb.PredictResponse | None
    # A prediction also says how values were mapped, and has the abnormal flag of each label.
    translations: tuple[str, ...] = ()
    flags: Mapping[str, str] = field(default_factory=dict)
    # This is the gateway's id of the call, if it scored or refused the specimen.
    request_id: str = ""


def new_control_id() -> str:
    """Returns a random message control id of 20 characters, which is all that MSH-10 holds."""
    return f"LW{secrets.token_hex(9).upper()}"


def acknowledgement(header: Segment, error: MessageError | None, now: float) -> bytes | None:
    """Returns the ACK of a message, or None if MSH-15 and MSH-16 ask for none.

    `header` holds the message's own bytes as Latin-1, so that they are echoed unchanged.
    """
    accept, application = header.text(15).upper(), header.text(16).upper()
    unwanted = ("NE", "SU" if error else "ER")
    if (accept or application) and accept not in unwanted:
        mode = "C"  # An accept acknowledgement: CA, CE or CR.
    elif not accept or application not in ("", *unwanted):
        mode = "A"  # An application acknowledgement: AA, AE or AR.
    else:
        return None
    if error is None:
        outcome = "A"
    elif mode == "C" and error.code is ErrorCode.APPLICATION_INTERNAL_ERROR:
        outcome = "E"  # CR would tell the sender never to send the message again.
    elif error.code.value >= _FIRST_REJECTION_CODE:
        outcome = "R"
    else:
        outcome = "E"
    sentence = escape(str(error or ""))
    lines = [
        write_segment(
            "MSH", _header(header, ("ACK", escape(header.text(9, 2)), "ACK"), new_control_id(), now)
        ),
        write_segment("MSA", {1: mode + outcome, 2: header.raw(10), 3: sentence}),
    ]
    if error:
        code = f"{error.code.value}^{error.code.name.replace('_', ' ').capitalize()}^HL70357"
        fields = {3: code, 4: "E", 8: sentence}
        if "" < header.text(12) < _OLDEST_VERSION_WITH_ERR_3:
            fields[1] = "^^^" + code.replace("^", "&")
        lines.append(write_segment("ERR", fields))
    return _encoded(lines, "latin-1")


def batch_acknowledgement(
    headers: Sequence[Segment], replies: Sequence[bytes], now: float
) -> bytes:
    """Returns a batch of ACKs, within the reply to each of the received batch's FHS and BHS."""
    opening, closing = [], []
    for theirs in headers:
        fields = _addressed_back(theirs, now) | {11: new_control_id(), 12: theirs.raw(11)}
        opening.append(write_segment(theirs.name, fields))
        closing.append("FTS|1" if theirs.name == "FHS" else f"BTS|{len(replies)}")
    return b"".join([_encoded(opening, "latin-1"), *replies, _encoded(closing[::-1], "latin-1")])


def result_message(
    answer: LisAnswer, task: str, config: Config, control_id: str, now: float
) -> bytes:
    """Returns an answer as an ORU^R01, in the sender's own HL7 version and encoding."""
    echo, mapping = answer.case.echo, config.tasks[task]
    assert echo is not None
    codes = mapping.codes_for(task)
    order_status, result_status = _statuses(answer, mapping)
    order = dict(enumerate(echo.order.fields)) | {
        1: "1",
        4: _code(codes.order, f"labwatt {task}"),
        22: write_time(now),
        25: order_status,
    }
    lines = [*_opening(echo, config.answers, control_id, now), write_segment("OBR", order)]
    for number, note in enumerate(_notes(answer), 1):
        lines.append(write_segment("NTE", {1: str(number), 2: "L", 3: escape(note)}))
    coded = "CWE" if echo.header.text(12) >= _OLDEST_VERSION_WITH_CWE else "CE"
    probability, label, model = _values(answer, result_status)
    observations = (
        {2: "NM", 3: _code(codes.probability, f"{task} probability"), 5: probability},
        {2: coded, 3: _code(codes.label, f"{task} result"), 5: label, 8: _flag(answer)},
        {2: "ST", 3: _code(codes.model, f"{task} model"), 5: model},
    )
    for number, fields in enumerate(observations, 1):
        lines.append(write_segment("OBX", fields | {1: str(number), 11: result_status}))
    return _encoded(lines, echo.encoding)


def _opening(echo: EchoedSegments, site: AnswerFormat, control_id: str, now: float) -> list[str]:
    """Returns an answer's MSH, PID, PV1 and ORC."""
    header = _header(echo.header, ("ORU", "R01", "ORU_R01"), control_id, now)
    names = (
        *(site.sending_application, site.sending_facility),
        *(site.receiving_application, site.receiving_facility),
    )
    for number, name in enumerate(names, start=3):
        if name is not None:
            header[number] = "^".join(map(escape, name.split("^")))
    lines = [write_segment("MSH", header), "|".join(echo.patient.fields)]
    if echo.visit and "PV1" not in site.omit:
        lines.append("|".join(echo.visit.fields))
    if "ORC" not in site.omit:
        order = echo.order
        control = {1: "RE", 2: order.raw(2), 3: order.raw(3), 12: order.raw(ORDERING_DOCTOR)}
        lines.append(write_segment("ORC", control))
    return lines


def _addressed_back(theirs: Segment, now: float) -> dict[int, str]:
    """Returns the fields that MSH, FHS and BHS have in common, with sender and receiver swapped."""
    return {
        2: ENCODING_CHARACTERS,
        3: theirs.raw(5) or "LABWATT",
        4: theirs.raw(6),
        5: theirs.raw(3),
        6: theirs.raw(4),
        7: write_time(now),
    }


def _header(
    theirs: Segment, kind: tuple[str, str, str], control_id: str, now: float
) -> dict[int, str]:
    """Returns the fields of a reply's MSH. `kind` is its type, trigger event and structure."""
    version = theirs.text(12) or "2.5.1"
    return _addressed_back(theirs, now) | {
        9: "^".join(kind[: 3 if version >= _OLDEST_VERSION_WITH_STRUCTURE else 2]),
        10: control_id,
        11: theirs.raw(11) or "P",
        12: escape(version),
        18: theirs.raw(18),
    }


def _statuses(answer: LisAnswer, mapping: TaskMapping) -> tuple[str, str]:
    """Returns the answer's order status (OBR-25) and the status of its observations (OBX-11)."""
    told, status = answer.case.told, ""
    # An LIS takes only a correction in place of a final result, even one that was a refusal.
    replaces_final = told is not None and mapping.refusal_status == "F"
    if answer.kind is AnswerKind.WITHDRAWAL:
        status = mapping.withdrawal_status
        if status == "D":
            return "X", "W" if answer.case.wrong_patient else "D"
    elif answer.kind is AnswerKind.REFUSAL:
        status = "C" if replaces_final else mapping.refusal_status
    else:
        corrects = replaces_final or (told is not None and told.ever_predicted)
        # HL7's C is a final status, so it would release what the site has chosen to review.
        status = mapping.correction_status if corrects and mapping.status == "F" else mapping.status
    return status, status


def _values(answer: LisAnswer, status: str) -> list[str]:
    """Returns OBX-5 of the probability, the label and the model."""
    if answer.response is None:
        nothing = ERASED if answer.kind is AnswerKind.WITHDRAWAL else ""
        # Under the status of a result, a blank label could be taken for a negative one.
        words = _WITHOUT_A_PREDICTION[answer.kind]
        return [nothing, _code(words, words) if status in ("P", "F", "C") else nothing, nothing]
    prediction = answer.response.results[0].prediction
    return [
        f"{prediction.probability:.4f}",
        _code(prediction.label, prediction.label),
        escape(f"{answer.response.model} version {answer.response.version}"),
    ]


def _flag(answer: LisAnswer) -> str:
    if answer.response is None:
        return ""
    return escape(answer.flags.get(answer.response.results[0].prediction.label, ""))


def _notes(answer: LisAnswer) -> list[str]:
    if answer.kind is AnswerKind.REFUSAL and answer.reason.startswith(INDETERMINATE_PREFIX):
        return [answer.reason]
    if answer.response is None:
        return [f"{_WITHOUT_A_PREDICTION[answer.kind]}: {answer.reason}"]
    prediction, notes = answer.response.results[0].prediction, []
    if prediction.HasField("cutoff"):
        notes.append(f"The cutoff is {prediction.cutoff:.4f}.")
    notes += gap_notes(prediction.missing_fields, prediction.extreme_fields)
    return [*notes, *answer.translations]


def _code(code: str, text: str) -> str:
    return f"{escape(code)}^{escape(text)}^L"


def _encoded(lines: list[str], encoding: str) -> bytes:
    return "".join(f"{line}\r" for line in lines).encode(encoding, "replace")
