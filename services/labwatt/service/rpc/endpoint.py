"""One method of a service, as the transport sees it."""

from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message

from labwatt.core.errors import InputError
from labwatt.service.method import BatchMethod
from labwatt.service.rpc.parts import count_parts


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
        self._descriptor = rpc.input_type
        self._request_type = message_factory.GetMessageClass(rpc.input_type)

    def parse(self, message: bytes) -> tuple[Message, int]:
        """Returns the request that the bytes hold and, unless it is short, its count of parts."""
        try:
            parts = count_parts(message, self._descriptor)
            return self._request_type.FromString(message), parts
        except DecodeError:
            name = self._request_type.__name__
            raise InputError(f"This is not a {name}: check the method.") from None
