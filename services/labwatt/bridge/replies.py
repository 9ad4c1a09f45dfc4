"""Writes the bridge's HL7 messages: acknowledgements (ACK) and answers (ORU^R01)."""

import secrets
from dataclasses import dataclass

from labwatt.bridge.cases import AnswerKind, Case
from labwatt.bridge.config import TaskMapping
from labwatt.bridge.hl7 import (
    ENCODING_CHARACTERS,
    ERASED,
    MessageError,
    Segment,
    escape,
    write_segment,
    write_time,
)
from labwatt.lab.refusal import INDETERMINATE_PREFIX
from labwatt_client import pb

_OLDEST_VERSION_WITH_STRUCTURE = "2.3.1"
_OLDEST_VERSION_WITH_CWE = "2.5"
_FIRST_REJECTION_CODE = 200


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
    elif error.code.value >= _FIRST_REJECTION_CODE:
        outcome = "R"
    else:
        outcome = "E"
    sentence = escape(str(error or ""))
    lines = [
        _header(header, "ACK", escape(header.text(9, 2)), "ACK", new_control_id(), now),
        write_segment("MSA", {1: mode + outcome, 2: header.raw(10), 3: sentence}),
    ]
    if error:
        code = f"{error.code.value}^{error.code.name.replace('_', ' ').capitalize()}^HL70357"
        lines.append(write_segment("ERR", {3: code, 4: "E", 8: sentence}))
    return _encoded(lines, "latin-1")


def result_message(
    answer: LisAnswer, task: str, mapping: TaskMapping, control_id: str, now: float
) -> bytes:
    """Returns an answer as an ORU^R01, in the sender's own HL7 version and encoding."""
    echo, codes = answer.case.echo, mapping.codes_for(task)
    assert echo is not None
    order_status, result_status = _statuses(answer, mapping)
    order = dict(enumerate(echo.order.fields)) | {
        1: "1",
        4: _code(codes.order, f"labwatt {task}"),
        22: write_time(now),
        25: order_status,
    }
    coded = "CWE" if echo.header.text(12) >= _OLDEST_VERSION_WITH_CWE else "CE"
    observations = (
        ("NM", _code(codes.probability, f"{task} probability")),
        (coded, _code(codes.label, f"{task} result")),
        ("ST", _code(codes.model, f"{task} model")),
    )
    lines = [
        _header(echo.header, "ORU", "R01", "ORU_R01", control_id, now),
        "|".join(echo.patient.fields),
        write_segment("OBR", order),
    ]
    for number, note in enumerate(_notes(answer), 1):
        lines.append(write_segment("NTE", {1: str(number), 2: "L", 3: escape(note)}))
    values = _values(answer)
    for number, ((kind, code), value) in enumerate(zip(observations, values, strict=True), 1):
        fields = {1: str(number), 2: kind, 3: code, 5: value, 11: result_status}
        lines.append(write_segment("OBX", fields))
    return _encoded(lines, echo.encoding)


def _header(
    theirs: Segment, kind: str, event: str, structure: str, control_id: str, now: float
) -> str:
    version = theirs.text(12) or "2.5.1"
    named = [kind, event, structure][: 3 if version >= _OLDEST_VERSION_WITH_STRUCTURE else 2]
    fields = {
        2: ENCODING_CHARACTERS,
        3: theirs.raw(5) or "LABWATT",
        4: theirs.raw(6),
        5: theirs.raw(3),
        6: theirs.raw(4),
        7: write_time(now),
        9: "^".join(named),
        10: control_id,
        11: theirs.raw(11) or "P",
        12: escape(version),
        18: theirs.raw(18),
    }
    return write_segment("MSH", fields)


def _statuses(answer: LisAnswer, mapping: TaskMapping) -> tuple[str, str]:
    """Returns the answer's order status (OBR-25) and the status of its observations (OBX-11)."""
    if answer.kind is AnswerKind.REFUSAL:
        return "X", "X"
    if answer.kind is AnswerKind.WITHDRAWAL:
        return "X", "W" if answer.case.wrong_patient else "D"
    corrects = answer.case.told is not None and answer.case.told.ever_predicted
    # HL7's C is a final status, so it would release what the site has chosen to review.
    status = mapping.correction_status if corrects and mapping.status == "F" else mapping.status
    return status, status


def _values(answer: LisAnswer) -> list[str]:
    """Returns OBX-5 of the probability, the label and the model."""
    if answer.response is None:
        return [ERASED if answer.kind is AnswerKind.WITHDRAWAL else ""] * 3
    prediction = answer.response.results[0].prediction
    return [
        f"{prediction.probability:.4f}",
        _code(prediction.label, prediction.label),
        escape(f"{answer.response.model} version {answer.response.version}"),
    ]


def _notes(answer: LisAnswer) -> list[str]:
    if answer.kind is AnswerKind.REFUSAL and answer.reason.startswith(INDETERMINATE_PREFIX):
        return [answer.reason]
    if answer.response is None:
        return [
            f"{'Not scored' if answer.kind is AnswerKind.REFUSAL else 'Withdrawn'}: {answer.reason}"
        ]
    prediction, notes = answer.response.results[0].prediction, []
    if prediction.HasField("cutoff"):
        notes.append(f"The cutoff is {prediction.cutoff:.4f}.")
    if prediction.missing_fields:
        notes.append(f"Scored without {', '.join(prediction.missing_fields)}.")
    if prediction.extreme_fields:
        notes.append(f"Beyond what training saw: {', '.join(prediction.extreme_fields)}.")
    return notes


def _code(code: str, text: str) -> str:
    return f"{escape(code)}^{escape(text)}^L"


def _encoded(lines: list[str], encoding: str) -> bytes:
    return "".join(f"{line}\r" for line in lines).encode(encoding, "replace")
