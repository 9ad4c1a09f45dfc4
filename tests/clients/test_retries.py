from concurrent.futures import ThreadPoolExecutor

import grpc

from labwatt_client import Client, pb
from labwatt_client.stubs import diagnostics_pb2_grpc


class DyingOnce(diagnostics_pb2_grpc.DiagnosticsServiceServicer):
    """Fails its first call after reading it, as a replica that dies does."""

    has_died = False

    def Detect(self, request, context):
        if not self.has_died:
            self.has_died = True
            context.abort(grpc.StatusCode.UNAVAILABLE, "")
        return pb.DetectResponse(id=str(len(request.image)))


def test_a_large_request_is_retried():
    server = grpc.server(ThreadPoolExecutor(1))
    diagnostics_pb2_grpc.add_DiagnosticsServiceServicer_to_server(DyingOnce(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with Client(f"127.0.0.1:{port}") as client:
            assert client.detect(pb.DetectRequest(image=bytes(3_000_000))).id == "3000000"
    finally:
        server.stop(None)
