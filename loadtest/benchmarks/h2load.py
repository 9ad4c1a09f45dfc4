"""Sends gRPC calls with h2load, which unlike a Python client costs far less than the server."""

import re
import statistics
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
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


def send(address: str, method: str, messages: Sequence[bytes], calls: int, *options: str) -> Sent:
    """Sends these serialised messages in each call. `options` are passed on to h2load."""
    with tempfile.TemporaryDirectory() as scratch:
        body, log = Path(scratch, "body"), Path(scratch, "log")
        body.write_bytes(b"".join(FRAME_HEADER.pack(False, len(each)) + each for each in messages))
        command = ["h2load", *_HEADERS, f"-n{calls}", f"--data={body}", f"--log-file={log}"]
        report = subprocess.check_output(
            [*command, *options, f"http://{address}{method}"], text=True
        )
        starts, ends, latencies = [], [], []
        for line in log.read_text().splitlines():
            start_microseconds, _status, latency_microseconds = map(int, line.split())
            starts.append(start_microseconds / 1e6)
            ends.append((start_microseconds + latency_microseconds) / 1e6)
            latencies.append(latency_microseconds / 1e6)
    data = re.search(r"\((\d+)\) data", report)
    assert data, report
    return Sent(max(ends) - min(starts), statistics.median(latencies), int(data[1]))
