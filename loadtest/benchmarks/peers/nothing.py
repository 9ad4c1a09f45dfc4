"""A grpc.aio server that neither parses a message nor does anything: python nothing.py PORT"""

import sys
from typing import Any

import grpc
import uvloop


async def answer(_request: bytes, _context: object) -> bytes:
    """Answers a unary call with an empty message."""
    return b""


async def answer_each(_requests: object, context: Any) -> None:
    """Answers each message of a stream with an empty one."""
    while await context.read() is not grpc.aio.EOF:
        await context.write(b"")


class Nothing(grpc.GenericRpcHandler):
    """Answers every method of every service."""

    _unary: Any = grpc.unary_unary_rpc_method_handler(answer)
    _stream: Any = grpc.stream_stream_rpc_method_handler(answer_each)

    def service(self, details: grpc.HandlerCallDetails) -> Any:
        """Returns the handler for a call, which is a stream if the method's name says so."""
        return self._stream if details.method.endswith("Stream") else self._unary


async def serve() -> None:
    """Listens on the loopback port that the command line gives."""
    server = grpc.aio.server(handlers=[Nothing()])
    server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve())
