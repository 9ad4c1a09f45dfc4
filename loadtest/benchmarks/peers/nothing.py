"""A grpc.aio server that neither parses a message nor does anything: python nothing.py PORT"""

import sys
from typing import Any

import grpc
import uvloop


async def answer(_request: bytes, _context: object) -> bytes:
    return b""


async def answer_each(_requests: object, context: Any) -> None:
    while await context.read() is not grpc.aio.EOF:
        await context.write(b"")


class Nothing(grpc.GenericRpcHandler):
    _unary: Any = grpc.unary_unary_rpc_method_handler(answer)
    _stream: Any = grpc.stream_stream_rpc_method_handler(answer_each)

    def service(self, details: grpc.HandlerCallDetails) -> Any:
        return self._stream if details.method.endswith("Stream") else self._unary


async def serve() -> None:
    server = grpc.aio.server(handlers=[Nothing()])
    server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve())
