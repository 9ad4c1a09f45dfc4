"""Offers a server three times its power budget, and reads what it draws from a simulated meter.

    python -m loadtest.benchmarks.power_budget MODELS --task NAME FILE --images NAME FOLDER

FILE gives the batches and the single specimens. It exits 1 if the average is more than 10% from the
budget, or if a single specimen was not answered. It runs only on Linux.
"""

import argparse
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from labwatt.core.background import repeating_in_thread
from labwatt.files.options import FileOptions
from labwatt.gateway.kinds.kind import TaskRequest
from labwatt.workflows.load_requests import replayed
from labwatt_client import AsyncClient, Client, pb
from labwatt_loadtest.plan import Plan
from labwatt_loadtest.run import run_load

from .powercap import Powercap
from .processes import Service, service

_DEPLOYMENTS = {"embedded": [], "split": ["--split"]}
_OVERLOAD = 3
_TOLERANCE = 0.1
_SINGLE_PAUSE_SECONDS = 0.2
_TRIAL_SECONDS = 5


@dataclass(frozen=True)
class MeteredServer:
    """A server, and the simulated meter that follows all of its processes and nothing else."""

    service: Service
    powercap: Powercap

    def watts_over(self, seconds: float) -> float:
        """Waits, and returns the average power above idle meanwhile."""
        joules, started = self.powercap.active_joules, time.monotonic()
        time.sleep(seconds)
        return (self.powercap.active_joules - joules) / (time.monotonic() - started)

    def send(self, requests: Sequence[TaskRequest], plan: Plan) -> int:
        """Sends the load, with no retries, and returns how many calls it made."""
        connect = partial(AsyncClient, self.service.address, retry=False)
        return run_load(connect, requests, plan).result.requests


@contextmanager
def _metered(models: Path, *options: str) -> Iterator[MeteredServer]:
    with tempfile.TemporaryDirectory() as scratch:
        powercap, followed = Powercap(Path(scratch), range_joules=10_000), list[int]()
        options = (*options, *powercap.options, f"--audit-dir={scratch}/audit")
        with powercap.following(followed), service("serve", models, "--port=0", *options) as server:

            def follow_new_processes() -> None:
                followed.extend(set(server.pids) - set(followed))

            with repeating_in_thread(follow_new_processes, 0.5, name="processes"):
                # The server learns the meter's prices in its first seconds.
                time.sleep(_TRIAL_SECONDS)
                yield MeteredServer(server, powercap)


def _rate_for(server: MeteredServer, bulk: Sequence[TaskRequest], watts: float) -> float:
    """Returns the calls a second at which a server with no budget draws this power."""
    # The first calls are dearer, as they are while the tree kernel is compiled.
    server.send(bulk, Plan(concurrency=1, duration=2 * _TRIAL_SECONDS))
    joules = server.powercap.active_joules
    calls = server.send(bulk, Plan(concurrency=1, duration=_TRIAL_SECONDS))
    return watts * calls / (server.powercap.active_joules - joules)


def _single_seconds(address: str, single: TaskRequest, stop: threading.Event) -> list[float]:
    """Sends single specimens until told to stop, and returns their times. A failure raises."""
    assert isinstance(single, pb.PredictRequest)
    seconds = []
    with Client(address, retry=False) as client:
        while not stop.wait(_SINGLE_PAUSE_SECONDS):
            started = time.monotonic()
            client.predict(single)
            seconds.append(time.monotonic() - started)
    return seconds


def _under_load(
    server: MeteredServer,
    bulk: Sequence[TaskRequest],
    single: TaskRequest,
    rate: float,
    seconds: float,
) -> tuple[float, pb.PowerBudgetStatus, list[float]]:
    """Returns the true power over a time, the server's own count, and the single specimens' times.

    The load begins half as long before, so that the power is that of a steady state.
    """
    stop = threading.Event()
    with ThreadPoolExecutor() as pool, Client(server.service.address) as client:
        load = pool.submit(server.send, bulk, Plan(rate=rate, duration=1.5 * seconds + 1))
        singles = pool.submit(_single_seconds, server.service.address, single, stop)
        time.sleep(seconds / 2)
        watts = server.watts_over(seconds)
        own = client.status().power_budget
        stop.set()
        load.result()
        return watts, own, singles.result()


def _run_case(arguments: argparse.Namespace, deployment: str, task: str, path: Path) -> bool:
    """Prints one line of results, and returns whether the budget held."""
    budget, window, options = arguments.watts, arguments.window, _DEPLOYMENTS[deployment]
    single_task, file = arguments.task
    with _metered(arguments.models, *options) as server, Client(server.service.address) as client:
        single = replayed(Path(file), client.task(single_task), FileOptions(), 1, False)[0]
        batch = arguments.batch if task == single_task else 1
        bulk = replayed(path, client.task(task), FileOptions(), batch, False)
        rate = _rate_for(server, bulk, _OVERLOAD * budget)

    options = [*options, f"--power-budget={budget}W", f"--power-window-seconds={window}"]
    with _metered(arguments.models, *options) as server:
        watts, own, seconds = _under_load(server, bulk, single, rate, window)
    print(
        f"{task}, {deployment}: at {rate:.1f} calls a second, which need {_OVERLOAD * budget:g} W, "
        f"it drew {watts:.2f} W ({watts / budget - 1:+.1%}), and itself counted "
        f"{own.average_watts:.2f} W by {own.energy_source}. It delayed {own.delayed_calls} calls "
        f"and shed {own.shed_calls}. All {len(seconds)} single specimens were answered, in a "
        f"median of {1000 * statistics.median(seconds):.1f} ms.",
        flush=True,
    )
    return bool(abs(watts / budget - 1) <= _TOLERANCE)


def main() -> None:
    """Runs batches and any images against each kind of deployment."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path)
    parser.add_argument("--task", nargs=2, metavar=("NAME", "FILE"), required=True)
    parser.add_argument("--images", nargs=2, metavar=("NAME", "FOLDER"))
    parser.add_argument("--watts", type=float, default=5, help="a busy core draws 15")
    parser.add_argument("--window", type=float, default=60, help="in seconds")
    parser.add_argument("--batch", type=int, default=500, help="the specimens in a bulk call")
    arguments = parser.parse_args()
    held = []
    for task, path in filter(None, (arguments.task, arguments.images)):
        for deployment in _DEPLOYMENTS:
            held.append(_run_case(arguments, deployment, task, Path(path)))
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
