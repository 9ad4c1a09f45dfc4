"""Compares labwatt's joules with the truth: the kernel's CPU clocks, and a simulated meter.

    python -m loadtest.benchmarks.receipts MODELS FILE --task NAME

It prints each figure's relative error, and runs only on Linux.
"""

import argparse
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import getpid
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from labwatt.energy.settings import EnergySettings
from labwatt.files.options import FileOptions
from labwatt.workflows.load_requests import replayed
from labwatt_client import AsyncClient, Client
from labwatt_loadtest.plan import Plan
from labwatt_loadtest.run import run_load

from .powercap import Powercap
from .processes import Service, child, service

_SETTLE_SECONDS = 5
_IDLE_SECONDS = 30
_DEPLOYMENTS = {"embedded": [], "split": ["--split"]}


@dataclass(frozen=True)
class Figure:
    """One line of the output: a relative error, or a share of a core."""

    name: str
    share: float


@contextmanager
def _service(ready: str, *arguments: str, followed: list[int]) -> Iterator[Service]:
    with service(*arguments, ready=ready) as started:
        followed += started.pids
        yield started


@dataclass(frozen=True)
class ReceiptsBenchmark:
    """The three experiments, each of which yields its figures as they are measured."""

    models: Path
    file: Path
    task: str
    seconds: float
    whole_machine: bool
    scratch: Path

    def estimated(self) -> Iterator[Figure]:
        """Compares the estimates of a server with no meter against its processes' CPU time."""
        coefficient = EnergySettings().joules_per_cpu_second
        for name, options in _DEPLOYMENTS.items():
            with self._server(*options, "--meter=none", followed=[]) as server:
                for callers in (1, 32):
                    label = f"no meter, {name}, {callers} in flight"
                    yield from self._load(label, server, callers, "estimate", coefficient)

    def metered(self) -> Iterator[Figure]:
        """Compares metered figures against the simulated truth, also beside a busy neighbour."""
        for name, options in _DEPLOYMENTS.items():
            for neighbour in (False, True):
                label = f"RAPL, {name}{', beside a busy core' if neighbour else ''}"
                with self._simulation(label, neighbour) as (powercap, meter, direct, followed):
                    # Embedded, the server reads the counters itself.
                    source = [f"--meter-address={meter.address}"] if options else direct
                    with self._server(*options, *source, followed=followed) as server:
                        exported, simulated = _next_window(meter, powercap)
                        time.sleep(_SETTLE_SECONDS)
                        yield from self._load(label, server, 8, "rapl", powercap.watts_per_core)
                    exported_now, simulated_now = _next_window(meter, powercap)
                ratio = (exported_now - exported) / (simulated_now - simulated)
                yield Figure(f"{label}: exported total", ratio - 1)

    def idle(self) -> Iterator[Figure]:
        """Measures the CPU time that each kind of service uses while nothing calls it."""
        with self._simulation("idle", False) as (_, meter, direct, followed), ExitStack() as stack:
            services = {
                name: stack.enter_context(self._server(*options, followed=followed))
                for name, options in {
                    "no meter": ["--meter=none"],
                    "reading RAPL": direct,
                    "asking labwatt meter": [f"--meter-address={meter.address}"],
                    "split, all processes, no meter": ["--split", "--meter=none"],
                }.items()
            } | {"labwatt meter itself": meter}
            time.sleep(_SETTLE_SECONDS)
            before = {name: each.cpu_seconds() for name, each in services.items()}
            time.sleep(_IDLE_SECONDS)
            for name, each in services.items():
                cores = (each.cpu_seconds() - before[name]) / _IDLE_SECONDS
                yield Figure(f"share of a core when idle, {name}", cores)

    @contextmanager
    def _server(self, *options: str, followed: list[int]) -> Iterator[Service]:
        command = "serve", str(self.models), "--port=0", f"--audit-dir={self.scratch / 'audit'}"
        with _service("Serving on", *command, *options, followed=followed) as server:
            yield server

    @contextmanager
    def _simulation(
        self, name: str, neighbour: bool
    ) -> Iterator[tuple[Powercap, Service, list[str], list[int]]]:
        powercap, followed = Powercap(self.scratch / name), [getpid()]
        options = [f"--powercap-root={powercap.root}"] if self.whole_machine else powercap.options
        with ExitStack() as stack:
            stack.enter_context(powercap.following(None if self.whole_machine else followed))
            if neighbour:
                followed.append(
                    stack.enter_context(child(sys.executable, "-c", "while True: pass")).pid
                )
            meter = _service("Metrics on", "meter", "--metrics-port=0", *options, followed=followed)
            yield powercap, stack.enter_context(meter), options, followed

    def _load(
        self, label: str, server: Service, callers: int, source: str, price: float
    ) -> Iterator[Figure]:
        with Client(server.address) as client:
            requests = replayed(self.file, client.task(self.task), FileOptions(), 1, packed=False)
        plan, before = Plan(concurrency=callers, duration=self.seconds), server.cpu_seconds()
        result = run_load(lambda: AsyncClient(server.address, retry=False), requests, plan).result
        truth = price * (server.cpu_seconds() - before) / result.requests
        counters, receipts = result.joules_per_request, result.receipt_joules_per_request
        if result.errors or result.energy_source != source or not counters or not receipts:
            sys.exit(f"{label}: the run cannot be judged: {result}")
        yield Figure(f"{label}: counters", counters / truth - 1)
        yield Figure(f"{label}: receipts", receipts / truth - 1)


def _next_window(meter: Service, powercap: Powercap) -> tuple[float, float]:
    """Waits for the exported joules to change, and returns them with the simulated joules."""
    first = _exported_joules(meter)
    while (exported := _exported_joules(meter)) == first:
        time.sleep(0.02)
    return exported, powercap.joules


def _exported_joules(meter: Service) -> float:
    with urllib.request.urlopen(f"http://{meter.address}/metrics", timeout=30) as page:
        families = text_string_to_metric_families(page.read().decode())
    zones = next(family.samples for family in families if family.name == "labwatt_meter_joules")
    return sum(zone.value for zone in zones if zone.labels["counted"] == "true")


def main() -> None:
    """Runs the experiments, and prints a line for each figure."""
    parts: dict[str, Callable[[ReceiptsBenchmark], Iterator[Figure]]] = {
        "estimated": ReceiptsBenchmark.estimated,
        "metered": ReceiptsBenchmark.metered,
        "idle": ReceiptsBenchmark.idle,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path)
    parser.add_argument("file", type=Path)
    parser.add_argument("--task", required=True)
    parser.add_argument("--seconds", type=float, default=8, help="of each load")
    parser.add_argument("--only", choices=parts)
    parser.add_argument(
        "--whole-machine",
        action="store_true",
        help="simulate the power of every process, not only of the benchmark's own",
    )
    arguments = vars(parser.parse_args())
    only = arguments.pop("only")
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = ReceiptsBenchmark(scratch=Path(scratch), **arguments)
        for part in [only] if only else parts:
            for figure in parts[part](benchmark):
                print(f"{figure.name:58} {figure.share:+7.2%}", flush=True)


if __name__ == "__main__":
    main()
