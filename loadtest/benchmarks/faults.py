"""Promotions, killed backends and overload, each under steady load.

    python -m loadtest.benchmarks.faults STORE TASK FILE

It works on a copy of the store, whose default model must run on the `trees` backend. No call is
retried by its client. Overload needs h2load.
"""

import argparse
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from labwatt.bundle.store import Live, Store
from labwatt.files.options import FileOptions
from labwatt.workflows.load_requests import replayed
from labwatt_client import CallError, Client, pb

from .overload import flood
from .processes import Service, service

PROMOTIONS = 50
CALLERS = 4
# Each flood has a name, the specimens in a call, a model, and a number of connections.
FLOODS = (
    ("small calls", 1, "", 4),
    ("small calls", 1, "", 10),
    ("small calls", 1, "", 20),
    ("slow calls", 64, "rf", 20),
)


@contextmanager
def steady_load(server: Service, request: pb.PredictRequest) -> Iterator[Counter[str]]:
    """Calls the server while the block lasts, and counts answers by model and errors by status.

    The counts are filled in when the block ends.
    """
    outcomes, stopping = Counter[str](), threading.Event()
    with Client(server.address, retry=False) as client, ThreadPoolExecutor(CALLERS) as pool:

        def call() -> Counter[str]:
            own = Counter[str]()
            while not stopping.wait(0.005):
                try:
                    own[client.predict(request).model] += 1
                except CallError as error:
                    own[error.code.name] += 1
            return own

        callers = [pool.submit(call) for _ in range(CALLERS)]
        try:
            yield outcomes
        finally:
            stopping.set()
        for caller in callers:
            outcomes.update(caller.result())


@dataclass(frozen=True)
class FaultsBenchmark:
    """The three experiments, on a store that they may change."""

    store: Path
    task: str
    file: Path

    def promotions(self) -> None:
        """Promotes many versions under load, and prints the outcomes and the server's memory."""
        for options in [], ["--split"]:
            with self._gateway("serve", "--poll-seconds=0.05", *options) as server:
                request, sizes = self._request(server), []
                with steady_load(server, request) as outcomes, Client(server.address) as client:
                    for _ in range(PROMOTIONS):
                        version = self._promote_a_copy()
                        while client.task(self.task).version != version:
                            time.sleep(0.05)
                        sizes.append(round(server.megabytes()))
            print(f"{PROMOTIONS} promotions {options}: {dict(outcomes)}; MB {sizes[9::10]}")

    def deaths(self) -> None:
        """Kills one backend replica and then the other under load, and prints the outcomes."""
        with ExitStack() as stack:
            *trees, neural = (
                stack.enter_context(service("backend", kind, self.store, "--port=0"))
                for kind in ("trees", "trees", "neural")
            )
            replicas = f"--trees=ipv4:{trees[0].address},{trees[1].address}"
            gateway = stack.enter_context(
                self._gateway("gateway", replicas, f"--neural={neural.address}")
            )
            strict, lenient = self._request(gateway), self._request(gateway)
            lenient.constraints.allow_fallback = True
            for label, victim in zip(("one of two replicas", "the last"), trees, strict=True):
                with (
                    steady_load(gateway, strict) as plain,
                    steady_load(gateway, lenient) as allowed,
                ):
                    time.sleep(2)
                    victim.process.kill()
                    time.sleep(4)
                print(f"Killing {label}: {dict(plain)}; with allow_fallback {dict(allowed)}")

    def overload(self) -> None:
        """Offers ten times the server's capacity, and prints how it copes and recovers."""
        for label, specimens, model, connections in FLOODS:
            with self._gateway("serve", "--metrics-port=0") as server:
                request = self._request(server, specimens)
                request.constraints.model = model
                report = flood(server, request, connections)
            print(f"Overload, {label} on {connections} connections:\n{report}", flush=True)

    @contextmanager
    def _gateway(self, command: str, *options: str) -> Iterator[Service]:
        with service(
            command, self.store, "--port=0", f"--audit-dir={self.store}/.audit", *options
        ) as server:
            yield server

    def _request(self, server: Service, specimens: int = 1) -> pb.PredictRequest:
        with Client(server.address) as client:
            request = replayed(self.file, client.task(self.task), FileOptions(), specimens, True)[0]
        assert isinstance(request, pb.PredictRequest)
        return request

    def _promote_a_copy(self) -> str:
        store, folder = Store(self.store), self.store / self.task
        versions = store.versions(self.task)
        version = str(int(versions[-1]) + 1)
        shutil.copytree(folder / versions[0], folder / version)
        store.set_live(self.task, Live(version=version))
        return version


def main() -> None:
    """Runs the experiments on a copy of the task."""
    parts = {
        part.__name__: part
        for part in (FaultsBenchmark.promotions, FaultsBenchmark.deaths, FaultsBenchmark.overload)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("task")
    parser.add_argument("file", type=Path)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(arguments.store / arguments.task, Path(scratch, arguments.task))
        for name in [arguments.only] if arguments.only else parts:
            parts[name](FaultsBenchmark(Path(scratch), arguments.task, arguments.file))


if __name__ == "__main__":
    main()
