"""Checks the answers to a load of gRPC calls, and then sends and times it."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
from scipy.special import logit

from labwatt.core.arrays import Floats
from labwatt_client import pb
from labwatt_client.stubs import open_inference_pb2 as oip

from .. import h2load
from ..h2load import DETECT, INFER
from ..processes import Service
from .contestants import MLSERVER
from .stage import Measured, Stage, Turn, connect


@dataclass(frozen=True)
class CallLoad:
    """One kind of call, and who is sent it."""

    name: str
    # The store or model file of each server, by the server's name.
    servers: Mapping[str, Path]
    method: str
    messages: Sequence[bytes]
    # Loads that give this the same name hold the same specimens, and must get the same answers.
    answers: str
    specimens_per_message: int = 1
    streams: int = 1
    connections: int = 1
    # More than one makes the call a stream.
    messages_per_call: int = 1
    # If this is set, Python sends the messages in turn, with this pause before each. Otherwise
    # h2load sends them, which can repeat only one message in a round.
    pause_seconds: float | None = None
    # labwatt moves a tree model to its kernel only after many batches, and those are not timed.
    warm_up_calls: int = 0


def turns(stage: Stage, loads: Iterable[CallLoad]) -> Iterator[Turn]:
    """Yields a warmed-up turn for each load and server, and exits if any answers differ."""
    expected: dict[str, Floats] = {}
    for load in loads:
        for name, model in load.servers.items():
            if not stage.wants(load.name, name):
                continue
            server = stage.server(name, model, load.method, load.messages[0])
            sender = Sender(server, load)
            found = np.concatenate([_scores(load.method, reply) for reply in sender.replies])
            if not np.isfinite(found).all():
                sys.exit(f"{name} refused a specimen of {load.name!r}.")
            # Another release may draw other boxes, so detectors are judged by average precision.
            if load.method != DETECT:
                check_agreement(name, found, expected.setdefault(load.answers, found))
            sender.warm_up(stage.turn_seconds)
            yield Turn(load.name, name, sender.measure)


def _scores(method: str, reply: bytes) -> Floats:
    """Returns the probability of each specimen or the count of boxes, or NaN for a refusal."""
    if method == INFER:
        raw = oip.ModelInferResponse.FromString(reply).raw_output_contents[0]
        return np.frombuffer(raw, "<f4").astype(float)
    if method == DETECT:
        found = pb.DetectResponse.FromString(reply)
        return np.array([np.nan if found.HasField("refusal") else len(found.detection.boxes)])
    response = pb.PredictResponse.FromString(reply)
    if response.HasField("packed"):
        return np.array([*response.packed.probabilities, *[np.nan] * len(response.packed.refusals)])
    results = response.results
    return np.array(
        [np.nan if r.HasField("refusal") else r.prediction.probability for r in results]
    )


def check_agreement(server: str, found: Floats, expected: Floats) -> None:
    """Raises unless the server gave the expected probabilities."""
    tolerance = 1e-6
    if server == MLSERVER:  # XGBoost's own file lacks the calibration, a line in the log-odds.
        line = np.polyfit(logit(found), logit(expected), 1)
        found, expected, tolerance = np.polyval(line, logit(found)), logit(expected), 1e-4
    np.testing.assert_allclose(found, expected, atol=tolerance, err_msg=f"{server} disagrees.")


class Sender:
    """Sends one load to one server."""

    def __init__(self, server: Service, load: CallLoad) -> None:
        self._server, self._load = server, load
        self.replies = self._first_replies()
        self._exchanges = cycle(zip(load.messages, self.replies, strict=True))
        # Ten spaced calls span the two seconds in which labwatt's background work comes round.
        self._fewest_calls = 10 * load.streams * load.connections
        if load.messages_per_call > 1:
            self._fewest_calls = 1
        self._calls = self._fewest_calls

    def warm_up(self, turn_seconds: float) -> None:
        """Sends the load untimed, and sets the number of calls that fills a turn."""
        load = self._load
        if load.warm_up_calls:
            h2load.send(self._server.address, load.method, load.messages[:1], load.warm_up_calls)
        if not load.pause_seconds:
            specimens_per_call = load.specimens_per_message * load.messages_per_call
            for seconds in turn_seconds / 4, turn_seconds:
                calls = seconds * self.measure().specimens_per_second / specimens_per_call
                self._calls = self._fewest_calls * max(1, round(calls / self._fewest_calls))

    def measure(self) -> Measured:
        """Sends a turn's calls, and returns what they cost all of the server's processes."""
        load = self._load
        if load.pause_seconds is None:
            cpu_seconds, seconds, latency_seconds = self._send_by_h2load()
        else:
            cpu_seconds, seconds, latency_seconds = self._send_in_turn(load.pause_seconds)
        specimens = self._calls * load.messages_per_call * load.specimens_per_message
        megabytes = self._server.megabytes()
        return Measured(cpu_seconds / specimens, latency_seconds, specimens / seconds, megabytes)

    def _first_replies(self) -> list[bytes]:
        with connect(self._server, self._load.method) as send:
            return list(map(send, self._load.messages))

    def _send_by_h2load(self) -> tuple[float, float, float]:
        load, server = self._load, self._server
        messages, replies = zip(*islice(self._exchanges, load.messages_per_call), strict=True)
        method = load.method if len(messages) == 1 else f"{load.method}Stream"
        options = f"-m{load.streams}", f"-c{load.connections}"
        before = server.cpu_seconds()
        sent = h2load.send(server.address, method, messages, self._calls, *options)
        cpu_seconds = server.cpu_seconds() - before
        # A failed call has no message, so a whole reply would be missing.
        reply_bytes = [len(reply) + h2load.FRAME_HEADER.size for reply in replies]
        if sent.response_bytes <= self._calls * sum(reply_bytes) - min(reply_bytes):
            sys.exit(f"Some calls of {load.name!r} failed on {server.process.args!r}.")
        return cpu_seconds, sent.seconds, sent.median_latency_seconds

    def _send_in_turn(self, pause_seconds: float) -> tuple[float, float, float]:
        latencies = []
        with connect(self._server, self._load.method) as send:
            send(next(self._exchanges)[0])  # This one pays for the connection.
            before, started = self._server.cpu_seconds(), time.perf_counter()
            for message, _ in islice(self._exchanges, self._calls):
                time.sleep(pause_seconds)
                sent = time.perf_counter()
                send(message)
                latencies.append(time.perf_counter() - sent)
            cpu_seconds = self._server.cpu_seconds() - before
            return cpu_seconds, time.perf_counter() - started, median(latencies)
