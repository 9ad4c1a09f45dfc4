"""Groups a message's segments by the order that they belong to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from labwatt.bridge.hl7 import ErrorCode, Message, MessageError, Segment
from labwatt.bridge.mllp import MAX_MESSAGE_BYTES

UNABLE_TO_CANCEL = "UC"
_CANCELLING_ORDER_CONTROLS = {"CA", "CR", "OC"}
# These are the fields that give a status. Each is the last that matters in its segment.
_STATUS_FIELDS = {"OBR": 25, "OBX": 11}
_MAY_FOLLOW_A_RESULT = {
    *("PID", "PV1", "ORC", "OBR", "OBX", "NTE", "SPM", "SAC", "INV", "TCD", "SID", "TQ1", "TQ2"),
    *("CTD", "CTI", "FT1", "DG1", "PRT", "ROL", "TXA", "DEV", "BLG", "DSC", "AL1", "IN1", "GT1"),
}


@dataclass
class OrderGroup:
    """One order's segments. Any that the message lacks is there with no fields."""

    patient: Segment
    visit: Segment
    control: Segment
    request: Segment
    # SPM and SAC segments that came before the patient's first OBR, and so are of all its orders.
    shared_specimens: list[Segment] = field(default_factory=list)
    observations: list[Segment] = field(default_factory=list)
    specimens: list[Segment] = field(default_factory=list)
    specimen_observations: list[Segment] = field(default_factory=list)

    @property
    def has_specimen_segment(self) -> bool:
        """Whether the order has an SPM of its own."""
        return any(each.name == "SPM" for each in self.specimens)

    @property
    def segments(self) -> list[Segment]:
        """The ORC, the OBR, and the SPM and SAC segments that apply to the order."""
        return [self.control, self.request, *self.shared_specimens, *self.specimens]


def cancels(control: Segment) -> bool:
    """Returns whether an ORC cancels its order, or asks to."""
    return control.text(1).upper() in _CANCELLING_ORDER_CONTROLS or control.text(5).upper() == "CA"


def result_groups(message: Message) -> list[OrderGroup]:
    """Returns the orders of an ORU or OUL message, with their results."""
    _check_line_breaks(message.segments)
    group = _specimen_first if message.header.text(9) == "OUL" else _order_first
    return _within_size(message.header, group(message.segments))


def request_groups(message: Message) -> list[OrderGroup]:
    """Returns the orders of an order message. Its OBX segments are not results, so are left out."""
    segments = [each for each in message.segments if each.name in ("PID", "PV1", "ORC", "OBR")]
    return _within_size(message.header, _order_first(segments))


def _order_first(segments: Sequence[Segment]) -> list[OrderGroup]:
    """Groups segments that come as in ORU: for each order its ORC, OBR, results and specimens."""
    orders: list[OrderGroup] = []
    patient, visit, control, current = _blank("PID"), _blank("PV1"), _blank("ORC"), None
    shared_specimens: list[Segment] = []
    for segment in segments:
        match segment.name:
            case "PID":
                patient, visit, control, current = segment, _blank("PV1"), _blank("ORC"), None
                shared_specimens = []
            case "PV1":
                visit = segment
            case "ORC":
                control = segment
                if _may_stand_alone(control):
                    orders.append(OrderGroup(patient, visit, control, _blank("OBR")))
            case "OBR":
                if _may_stand_alone(control):
                    orders.pop()  # The ORC does not stand alone after all.
                current = OrderGroup(patient, visit, control, segment, shared_specimens)
                orders.append(current)
                control = _blank("ORC")
            case "SPM" | "SAC":
                (current.specimens if current else shared_specimens).append(segment)
            case "OBX" if current and control.text(3) in ("", current.request.text(3)):
                _check_order_code(current)
                after_specimen = current.has_specimen_segment
                observations = (
                    current.specimen_observations if after_specimen else current.observations
                )
                observations.append(segment)
            case "OBX":
                raise _out_of_sequence("An OBX belongs to no order: send its OBR before it.")
    return orders


def _specimen_first(segments: Sequence[Segment]) -> list[OrderGroup]:
    """Groups segments that come as in OUL: each specimen, then each of its OBR, ORC and results."""
    orders: list[OrderGroup] = []
    patient, visit, current = _blank("PID"), _blank("PV1"), None
    specimens: list[Segment] = []
    about_specimen: list[Segment] = []
    for segment in segments:
        match segment.name:
            case "PID":
                patient, visit, current = segment, _blank("PV1"), None
                specimens, about_specimen = [], []
            case "PV1":
                visit = segment
            case "SPM":
                specimens, about_specimen, current = [segment], [], None
            case "SAC" if current:
                # The orders that follow were done on another container of the same specimen.
                specimens, current = [*specimens[:1], segment], None
            case "SAC":
                specimens.append(segment)
            case "OBR":
                current = OrderGroup(patient, visit, _blank("ORC"), _timed(segment, specimens))
                current.specimens, current.specimen_observations = specimens, about_specimen
                orders.append(current)
            case "ORC" if current and not (current.observations or current.control.raw(1)):
                current.control = segment
            case "ORC":
                raise _out_of_sequence("In an OUL message, send each ORC directly after its OBR.")
            case "OBX" if current:
                _check_order_code(current)
                current.observations.append(segment)
            case "OBX" if specimens and not (orders and orders[-1].specimens[:1] == specimens[:1]):
                about_specimen.append(segment)
            case "OBX":
                raise _out_of_sequence("An OBX belongs to no order: send its OBR before it.")
    return orders


def _timed(request: Segment, specimens: list[Segment]) -> Segment:
    """Returns an OBR with its time of collection, which an OUL message may give only in SPM-17."""
    if request.raw(7) or not specimens or specimens[0].name != "SPM":
        return request
    return request.with_fields({7: specimens[0].raw(17).split("^")[0].split("&")[0]})


def _check_line_breaks(segments: Sequence[Segment]) -> None:
    """Refuses an OBR or OBX that ends before its status, if what follows may be the rest of it."""
    for number, (segment, following) in enumerate(pairwise(segments), start=2):
        is_cut_short = len(segment.fields) <= _STATUS_FIELDS.get(segment.name, 0)
        is_expected = following.name in _MAY_FOLLOW_A_RESULT or following.name.startswith("Z")
        if is_cut_short and not is_expected:
            raise _out_of_sequence(
                f"Line {number} may be the rest of the {segment.name} before it: "
                "escape any line break inside a field."
            )


def _check_order_code(order: OrderGroup) -> None:
    if not order.request.raw(4):
        sentence = "Results have no order code: send OBR-4, and escape any line break in OBR."
        raise MessageError(ErrorCode.REQUIRED_FIELD_MISSING, sentence)


def _within_size(header: Segment, orders: list[OrderGroup]) -> list[OrderGroup]:
    """Refuses a message that would be too long if each order repeated the segments it shares.

    They are read for every order, and stored with each.
    """
    size = 0
    for order in orders:
        specimens = *order.shared_specimens, *order.specimens, *order.specimen_observations
        for segment in (header, order.patient, order.visit, *specimens):
            size += len(segment.fields) + sum(map(len, segment.fields))
        if size > MAX_MESSAGE_BYTES:
            sentence = "Too many orders share these MSH, PID and SPM segments: send fewer at once."
            raise MessageError(ErrorCode.DATA_TYPE_ERROR, sentence)
    return orders


def _may_stand_alone(control: Segment) -> bool:
    return cancels(control) or control.text(1).upper() == UNABLE_TO_CANCEL


def _blank(name: str) -> Segment:
    return Segment((name,))


def _out_of_sequence(sentence: str) -> MessageError:
    return MessageError(ErrorCode.SEGMENT_SEQUENCE_ERROR, sentence)
