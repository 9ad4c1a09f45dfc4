"""The part of the serving benchmark that makes Open Inference calls over REST, beside KServe."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection

import numpy as np
import orjson

from labwatt.core.arrays import Matrix
from labwatt.gateway.api.open_inference.rest_tensors import JSON_LENGTH_HEADER
from labwatt.workflows.load_requests import LOAD_TEST_ID

from .. import h2load
from ..processes import Service
from . import tasks
from .calls import CallLoad, Sender, check_agreement
from .contestants import EMBEDDED, KSERVE, SPLIT, TUNED_KSERVE, rest_port
from .parts import CONNECTIONS, LONE, as_matrix
from .stage import Stage, Turn
from .tasks import LEAN, MRSA

_PATH = f"/v2/models/{MRSA}/infer"
_DISTINCT_BODIES = 32
# KServe opens its REST port some time after its gRPC port.
_CONNECT_ATTEMPTS, _PAUSE_SECONDS = 600, 0.1


def rest_calls(stage: Stage) -> Iterator[Turn]:
    """Yields the loads with one MRSA specimen in each call, as JSON and as a binary tensor."""
    servers = dict.fromkeys([EMBEDDED, SPLIT], tasks.store(stage, MRSA))
    servers |= dict.fromkeys([TUNED_KSERVE, KSERVE], tasks.mrsa_graph(stage, LEAN))
    rows = np.split(tasks.mrsa_rows(stage, MRSA)[:_DISTINCT_BODIES], _DISTINCT_BODIES)
    expected = None
    for form, encode in ("JSON", _as_json), ("binary", _as_binary):
        bodies, headers = zip(*map(encode, rows), strict=True)
        for traffic, connections in (LONE, 1), (CONNECTIONS, 32):
            title = f"REST, {form}, {traffic}"
            load = CallLoad(title, servers, _PATH, bodies, MRSA, connections=connections)
            for name, model in servers.items():
                if not stage.wants(title, name):
                    continue
                first_call = h2load.INFER, as_matrix(MRSA, rows[0])
                server = stage.server(name, model, *first_call, has_rest=True)
                sender = _RestSender(server, load, headers[0])
                outputs = [orjson.loads(reply)["outputs"][0] for reply in sender.replies]
                found = np.concatenate([output["data"] for output in outputs])
                expected = found if expected is None else expected
                check_agreement(name, found, expected)
                sender.warm_up(stage.turn_seconds)
                yield Turn(title, name, sender.measure)


class _RestSender(Sender):
    """Sends one load to a server's REST port."""

    def __init__(self, server: Service, load: CallLoad, headers: Mapping[str, str]) -> None:
        host, _, grpc_port = server.address.rpartition(":")
        self._address, self._headers = f"{host}:{rest_port(int(grpc_port))}", headers
        super().__init__(server, load)

    def _first_replies(self) -> list[bytes]:
        replies = []
        with closing(HTTPConnection(self._address, timeout=60)) as connection:
            for _ in range(_CONNECT_ATTEMPTS):
                with suppress(ConnectionRefusedError):
                    connection.connect()
                    break
                time.sleep(_PAUSE_SECONDS)
            for body in self._load.messages:
                connection.request("POST", _PATH, body, self._headers)
                replies.append(connection.getresponse().read())
        return replies

    def _send_by_h2load(self) -> tuple[float, float, float]:
        load, server = self._load, self._server
        body, _ = next(self._exchanges)
        url, before = f"http://{self._address}{_PATH}", server.cpu_seconds()
        sent = h2load.post(url, body, self._headers, self._calls, f"-c{load.connections}")
        cpu_seconds = server.cpu_seconds() - before
        if sent.failed_calls:
            sys.exit(f"Some calls of {load.name!r} failed on {server.process.args!r}.")
        return cpu_seconds, sent.seconds, sent.median_latency_seconds


def _as_json(rows: Matrix) -> tuple[bytes, dict[str, str]]:
    return _request(rows, data=rows.ravel().tolist()), {"Content-Type": "application/json"}


def _as_binary(rows: Matrix) -> tuple[bytes, dict[str, str]]:
    text = _request(rows, parameters={"binary_data_size": rows.nbytes})
    headers = {"Content-Type": "application/octet-stream", JSON_LENGTH_HEADER: str(len(text))}
    return text + rows.tobytes(), headers


def _request(rows: Matrix, **contents: object) -> bytes:
    tensor = {"name": "features", "datatype": "FP32", "shape": rows.shape, **contents}
    return orjson.dumps({"id": LOAD_TEST_ID, "inputs": [tensor]})
