"""One method of a service, as the transport sees it."""

from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message

from labwatt.core.errors import InputError, OverloadedError
from labwatt.service.method import BatchMethod

# Parsing gives each part of a request some hundred bytes, however few it took to send. So the parts
# of a large request are counted first. Ordinary ones have at most a part for each specimen.
MAX_PARTS = 50_000
_UNCOUNTED_BYTES = 2**20
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class Endpoint:
    """Says how a method's requests are parsed, who may send them, and what answers them."""

    def __init__(self, rpc: MethodDescriptor, method: BatchMethod, is_public: bool) -> None:
        self.name = rpc.name
        self.path = f"/{rpc.containing_service.full_name}/{rpc.name}".encode()
        self.answer = method.answer
        self.is_stream = rpc.server_streaming
        # One request is answered again and again, as with health's Watch.
        self.is_subscription = rpc.server_streaming and not rpc.client_streaming
        # Anyone who can connect may call it.
        self.is_public = is_public
        self._request_type = message_factory.GetMessageClass(rpc.input_type)

    def parse(self, message: bytes) -> Message:
        """Returns the request that the bytes hold, or raises."""
        try:
            if len(message) > _UNCOUNTED_BYTES:
                _require_few_parts(message)
            return self._request_type.FromString(message)
        except DecodeError:
            name = self._request_type.__name__
            raise InputError(f"This is not a {name}: check the method.") from None


def _require_few_parts(message: bytes) -> None:
    """Steps over the message's outermost fields, and raises if there are too many."""
    position = 0
    for _ in range(MAX_PARTS):
        tag, position = _varint(message, position)
        wire_type = tag & 7
        if wire_type == _LENGTH_DELIMITED:
            length, position = _varint(message, position)
            position += length
        elif wire_type == _VARINT:
            _, position = _varint(message, position)
        elif wire_type in _FIXED_BYTES:
            position += _FIXED_BYTES[wire_type]
        else:
            raise DecodeError
        if position >= len(message):
            return
    raise OverloadedError(f"The request has over {MAX_PARTS:,} parts: send less in each call.")


def _varint(message: bytes, position: int) -> tuple[int, int]:
    """Returns the number that starts at the position, and the position after it."""
    number = 0
    for index, byte in enumerate(message[position : position + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, position + index + 1
    raise DecodeError
