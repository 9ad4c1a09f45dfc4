"""A grpc.aio server that neither reads a request nor does anything: python nothing.py PORT"""

import sys

import grpc
import uvloop


class Nothing(grpc.GenericRpcHandler):
    def __init__(self) -> None:
        async def answer(_request: bytes, _context: object) -> bytes:
            return b""

        self._handler: grpc.RpcMethodHandler[bytes, bytes]
        self._handler = grpc.unary_unary_rpc_method_handler(answer)

    def service(self, _details: object) -> "grpc.RpcMethodHandler[bytes, bytes]":
        return self._handler


async def serve() -> None:
    server = grpc.aio.server(handlers=[Nothing()])
    server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve())
