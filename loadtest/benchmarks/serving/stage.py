"""The data, models and running servers that the parts of the serving benchmark share."""

import random
import re
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple

import grpc

from labwatt_client.channel import channel_options

from ..processes import Service, child
from . import contestants
from .contestants import BASELINE, EMBEDDED

_PORTS = count(20100, 10)
_START_LIMIT_SECONDS = 180


class Measured(NamedTuple):
    """What one load cost on one server."""

    cpu_seconds_per_specimen: float
    latency_seconds: float
    specimens_per_second: float
    megabytes: float


class Started(NamedTuple):
    """A server's state when it gave its first answer."""

    seconds: float
    megabytes: float


# The median over the rounds, by load and server.
Medians = dict[tuple[str, str], Measured]


@dataclass(frozen=True)
class Turn:
    """One load on one server, which `measure` sends and times once in each round."""

    load: str
    server: str
    measure: Callable[[], Measured]


@dataclass
class Stage:
    """Starts servers when they are first needed, and stops them at the end of each part."""

    data: Path
    work: Path
    baseline: Path | None
    # Regular expressions that choose among the loads, and among the servers beside labwatt.
    loads: str
    servers: str
    turn_seconds: float
    # By the name of the server's store or model, and of the server.
    starts: dict[tuple[str, str], Started] = field(default_factory=dict)
    stack: ExitStack = field(default_factory=ExitStack)
    # Each server, and how many processes it had when it started.
    _running: dict[tuple[str, Path], tuple[Service, int]] = field(default_factory=dict)

    def folder(self) -> Path:
        """Returns an empty folder, which is removed at the end of the part."""
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory(dir=self.work)))

    def wants(self, load: str, server: str = EMBEDDED) -> bool:
        """Says whether the options ask for this load on this server."""
        if not re.search(self.loads, load) or (server == BASELINE and not self.baseline):
            return False
        return server == EMBEDDED or bool(re.search(self.servers, server))

    def server(
        self, name: str, model: Path, method: str, message: bytes, has_rest: bool = False
    ) -> Service:
        """Returns the named server of a store or model, once it has answered a first message."""
        if (name, model) not in self._running:
            port = next(_PORTS)
            launch = contestants.Launch(
                self.work, self.folder(), port, model, self.baseline, has_rest
            )
            command = contestants.command(name, launch)
            started = time.perf_counter()
            log = self.folder() / "log"
            errors = self.stack.enter_context(log.open("w")).fileno()
            process = self.stack.enter_context(child(*command, errors=errors))
            server = Service(process, f"127.0.0.1:{port}")
            if problem := _wait_for_answer(server, method, message):
                sys.exit(f"{name} gives no answer. {problem}\n{log.read_text()}")
            start = Started(time.perf_counter() - started, server.megabytes())
            self.starts.setdefault((model.stem, name), start)
            self._running[name, model] = server, len(server.pids)
        return self._running[name, model][0]

    def compare(self, part: Callable[["Stage"], Iterable[Turn]], rounds: int) -> Medians:
        """Runs a part's turns in shuffled rounds, and then stops its servers."""
        results, shuffler = defaultdict(list), random.Random(0)
        with self.stack:
            listed = list(part(self))
            self._wait_until_idle()
            for _ in range(rounds):
                for turn in shuffler.sample(listed, len(listed)):
                    results[turn.load, turn.server].append(turn.measure())
        self._running.clear()
        medians = {}
        for turn in listed:
            figures = zip(*results[turn.load, turn.server], strict=True)
            medians[turn.load, turn.server] = Measured(*map(median, figures))
        return medians

    def _wait_until_idle(self) -> None:
        """Lets the servers finish whatever the warm-up made them load in the background."""
        for server, usual_processes in self._running.values():
            used = 0.0
            while len(server.pids) > usual_processes or server.cpu_seconds() - used > 0.02:
                used = server.cpu_seconds()
                time.sleep(0.3)


@contextmanager
def connect(server: Service, method: str) -> Iterator[Callable[[bytes], bytes]]:
    """Gives a function that calls the method with a serialised message, and never retries."""
    with grpc.insecure_channel(server.address, channel_options(retry=False)) as channel:
        send: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(method)
        yield partial(send, timeout=60)


def _wait_for_answer(server: Service, method: str, message: bytes) -> str | None:
    """Waits until the server answers, or returns why it does not."""
    deadline = time.monotonic() + _START_LIMIT_SECONDS
    while True:
        try:
            with connect(server, method) as send:
                send(message)
        except grpc.RpcError as error:
            if server.process.poll() is not None or time.monotonic() > deadline:
                return error.details()
            time.sleep(0.05)
        else:
            return None
