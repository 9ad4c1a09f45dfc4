"""Converts refusals to and from their protobuf message."""

from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt_client.stubs import diagnostics_pb2 as pb

_PREFIX = "REFUSAL_CODE_"


def refusal_message(refusal: Refusal) -> pb.Refusal:
    """Returns the message that reports a refusal to a caller."""
    code = pb.RefusalCode.Value(_PREFIX + refusal.code.name)
    return pb.Refusal(
        code=code, field=refusal.field, message=refusal.message, probability=refusal.probability
    )


def refusal_from(message: pb.Refusal) -> Refusal:
    """Returns the refusal that a message reports."""
    code = RefusalCode[pb.RefusalCode.Name(message.code).removeprefix(_PREFIX)]
    return Refusal(code, message.field, message.message)
