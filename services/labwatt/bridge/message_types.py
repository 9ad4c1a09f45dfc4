"""Sorts message types (MSH-9) into those that the bridge reads, ignores and must reject."""

from labwatt.bridge.adt import MERGE_EVENTS, UPDATE_EVENTS
from labwatt.bridge.config import Config
from labwatt.bridge.hl7 import ErrorCode, MessageError, Segment, parse, parse_header, split_messages
from labwatt.bridge.observations import read_codes

# These are the trigger events (MSH-9.2) of each message type that the bridge reads. Before HL7
# 2.3.1, an order message often gives none.
_EVENTS = {
    "ORU": ("R01", "R30", "R31", "R32"),
    "OUL": ("R22", "R23"),
    "ORM": ("O01", ""),
    "OML": ("O21", "O33", "O35"),
    "ORR": ("O02", ""),
    "ORL": ("O22", "O34", "O36"),
    "ADT": (*UPDATE_EVENTS, *MERGE_EVENTS),
}
# A message of one of these types may carry a laboratory's results, or cancel its orders.
_ABOUT_ORDERS = {"ORU", "OUL", "ORF", "OPU", "ORM", "OML", "OMG", "OPL", "ORR", "ORL", "ORG", "OSU"}


def is_read(header: Segment) -> bool:
    """Returns whether the bridge reads messages of this type."""
    return header.text(9, 2) in _EVENTS.get(header.text(9), ())


def check_ignorable(data: bytes, config: Config) -> None:
    """Raises `MessageError` if a message of a type that is not read may still concern a task.

    To acknowledge such a message would lose a result, a correction or a merge in silence.
    """
    header = parse_header(data).header
    kind, event = header.text(9), header.text(9, 2)
    if not kind or kind != kind.upper() or (kind == "ADT" and not (event and event.isupper())):
        sentence = "The message's type is not clear: send it as in ORU^R01 in MSH-9."
        raise MessageError(ErrorCode.UNSUPPORTED_MESSAGE_TYPE, sentence)
    if len(split_messages(data)) > 1:
        sentence = "The frame has several messages: send each alone, or in a batch."
        raise MessageError(ErrorCode.SEGMENT_SEQUENCE_ERROR, sentence)
    if kind not in _ABOUT_ORDERS:
        return
    for segment in parse(data, config.encoding).segments:
        codes = read_codes(segment, 4) if segment.name == "OBR" else ()
        if any(mapping.order_among(codes) for mapping in config.tasks.values()):
            sentence = (
                "This type of message is not read, but it is about a task's order: "
                "send results as ORU R01 or OUL R22, and cancellations as ORM or OML."
            )
            raise MessageError(ErrorCode.UNSUPPORTED_MESSAGE_TYPE, sentence)
