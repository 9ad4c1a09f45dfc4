"""Sends calls with h2load, which unlike a Python client costs far less than the server."""

import re
import statistics
import struct
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

INFER = "/inference.GRPCInferenceService/ModelInfer"
PREDICT = "/labwatt.v1.DiagnosticsService/Predict"
DETECT = "/labwatt.v1.DiagnosticsService/Detect"
_HEADERS = ("-H", "content-type: application/grpc", "-H", "te: trailers")
FRAME_HEADER = struct.Struct(">?I")


@dataclass(frozen=True)
class Sent:
    """What h2load measured over all its calls."""

    seconds: float
    median_latency_seconds: float
    # h2load does not see gRPC's status, so the size of the responses tells answers from errors.
    response_bytes: int
    # These are the calls whose HTTP status was not 200, or that got none.
    failed_calls: int


def send(address: str, method: str, messages: Sequence[bytes], calls: int, *options: str) -> Sent:
    """Sends these serialised messages in each call. `options` are passed on to h2load."""
    framed = b"".join(FRAME_HEADER.pack(False, len(each)) + each for each in messages)
    return _run(f"http://{address}{method}", framed, calls, *_HEADERS, *options)


def post(url: str, body: bytes, headers: Mapping[str, str], calls: int, *options: str) -> Sent:
    """Sends this body in each call, by HTTP/1.1 on connections that are kept open."""
    given = [f"--header={name}: {value}" for name, value in headers.items()]
    return _run(url, body, calls, "--h1", *given, *options)


def _run(url: str, content: bytes, calls: int, *options: str) -> Sent:
    with tempfile.TemporaryDirectory() as scratch:
        body, log = Path(scratch, "body"), Path(scratch, "log")
        body.write_bytes(content)
        command = ["h2load", f"-n{calls}", f"--data={body}", f"--log-file={log}"]
        report = subprocess.check_output([*command, *options, url], text=True)
        starts, ends, latencies, failed_calls = [], [], [], calls
        for line in log.read_text().splitlines():
            start_microseconds, status, latency_microseconds = map(int, line.split())
            failed_calls -= status == HTTPStatus.OK
            starts.append(start_microseconds / 1e6)
            ends.append((start_microseconds + latency_microseconds) / 1e6)
            latencies.append(latency_microseconds / 1e6)
    data = re.search(r"\((\d+)\) data", report)
    assert data, report
    return Sent(max(ends) - min(starts), statistics.median(latencies), int(data[1]), failed_calls)
