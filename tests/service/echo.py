"""Starts `echo_server.py`, and calls it with grpcio."""

import json
import queue
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import grpc

from labwatt_client import pb
from labwatt_client.stubs.diagnostics_pb2_grpc import DiagnosticsServiceStub
from tests.support.servers import eventually, running

PREDICT = "/labwatt.v1.DiagnosticsService/Predict"
# No call is meant to take this long, so a test fails instead of hanging.
SECONDS = 60


def asking(task="", request_id="", size_bytes=0, **fields):
    packed = pb.PackedSpecimens(features=bytes(size_bytes))
    return pb.PredictRequest(task=task, request_id=str(request_id), packed=packed, **fields)


class Echo:
    def __init__(self, service, channel, outboxes):
        self.service, self.channel, self._outboxes = service, channel, outboxes
        self.stub = DiagnosticsServiceStub(channel)

    def start(self, *arguments, timeout=SECONDS, **fields):
        return self.stub.Predict.future(asking(*arguments, **fields), timeout=timeout)

    def outbox(self, *messages):
        """A queue, and the iterator that a call takes from it. None ends the iterator."""
        outbox = queue.Queue()
        self._outboxes.append(outbox)
        for message in messages:
            outbox.put(message)
        return outbox, iter(outbox.get, None)

    def open_stream(self, *requests, **options):
        outbox, messages = self.outbox(*requests)
        return outbox, self.stub.PredictStream(messages, timeout=SECONDS, **options)

    def start_silent(self):
        """A unary call that has sent its headers and nothing more."""
        return self.channel.stream_unary(PREDICT).future(self.outbox()[1], timeout=SECONDS)

    def count(self, name):
        return int(self.stub.GetStatus(pb.GetStatusRequest(), timeout=SECONDS).live_versions[name])

    def await_count(self, name, expected):
        eventually(lambda: self.count(name) == expected)

    def release(self):
        print(file=self.service.process.stdin, flush=True)


@contextmanager
def echoing(credentials=None, **settings):
    program = sys.executable, Path(__file__).with_name("echo_server.py")
    arguments = json.dumps(settings, default=str)
    # A small fixed window lets a client that takes no answers soon stop the server's writes.
    options = [("grpc.http2.bdp_probe", 0), ("grpc.enable_http_proxy", 0)]
    outboxes = []
    with running(arguments, program=program, stdin=subprocess.PIPE) as service:
        if credentials:
            channel = grpc.secure_channel(service.address, credentials, options)
        else:
            channel = grpc.insecure_channel(service.address, options)
        with channel:
            try:
                yield Echo(service, channel, outboxes)
            finally:
                for outbox in outboxes:
                    outbox.put(None)
        assert "The transport failed" not in service.log()


def ending(stream):
    """The ids that a stream still answers, and the code with which it then ends."""
    ids = []
    try:
        for response in stream:
            ids.append(response.request_id)
    except grpc.RpcError:
        pass
    return ids, stream.code()
