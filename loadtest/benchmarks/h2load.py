"""Sends gRPC calls with h2load, which unlike a Python client costs far less than the server."""

import re
import statistics
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

INFER = "/inference.GRPCInferenceService/ModelInfer"
PREDICT = "/labwatt.v1.DiagnosticsService/Predict"
_HEADERS = ("-H", "content-type: application/grpc", "-H", "te: trailers")
FRAME_HEADER = struct.Struct(">?I")


@dataclass(frozen=True)
class Sent:
    seconds: float
    median_latency_seconds: float
    # h2load does not see gRPC's status, so these tell answers from errors.
    response_bytes: int


def send(
    address: str, method: str, message: bytes, calls: int, *options: str, messages_per_call: int = 1
) -> Sent:
    with tempfile.TemporaryDirectory() as scratch:
        body, log = Path(scratch, "body"), Path(scratch, "log")
        body.write_bytes((FRAME_HEADER.pack(False, len(message)) + message) * messages_per_call)
        command = ["h2load", *_HEADERS, f"-n{calls}", f"--data={body}", f"--log-file={log}"]
        report = subprocess.check_output(
            [*command, *options, f"http://{address}{method}"], text=True
        )
        times = [
            [int(part) / 1e6 for part in line.split()] for line in log.read_text().splitlines()
        ]
    data = re.search(r"\((\d+)\) data", report)
    assert data, report
    return Sent(
        max(start + latency for start, _, latency in times) - min(start for start, _, _ in times),
        statistics.median(latency for _, _, latency in times),
        int(data[1]),
    )
