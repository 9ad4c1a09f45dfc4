"""Measures what models of any kind cost, by running them as a backend does."""

import os
import platform
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path

import numpy as np

from labwatt.backends.formats import load_runtime
from labwatt.backends.runtime import Runtime
from labwatt.bundle.manifest import Spec
from labwatt.bundle.model import Model, Tensors
from labwatt.bundle.profile import Cost, Profile
from labwatt.core.arrays import Floats
from labwatt.core.progress import Progress
from labwatt.energy.charge import ESTIMATE
from labwatt.energy.pricing import price_work
from labwatt.energy.settings import EnergySettings

ROUNDS = 100
QUICK_ROUNDS = 10
# Long enough to drown the clock's cost, and the cold caches that the last model left.
LEAST_SECONDS_PER_TIMING = 0.002


@dataclass(frozen=True)
class Profiling:
    profile: Profile
    # Each model's joules per specimen, in batches, in every round.
    joules_by_round: dict[str, Floats]


class _Workload:
    """One model on one size of input, and its seconds per specimen each time that it was timed."""

    def __init__(self, runtime: Runtime, inputs: list[Tensors], specimens: float) -> None:
        self._runtime = runtime
        self._inputs = cycle(inputs)
        self._specimens = specimens
        self.seconds: list[float] = []
        self._cpu_seconds: list[float] = []
        self.run()

    def run(self) -> float:
        """Returns the time spent on an accelerator."""
        return self._runtime.run(next(self._inputs)).device_seconds

    def time(self) -> None:
        # CPU time, unlike the wall clock, is not lengthened by the machine's other work.
        start, runs, on_device, elapsed = time.thread_time(), 0, 0.0, 0.0
        while elapsed < LEAST_SECONDS_PER_TIMING:
            on_device += self.run()
            runs += 1
            elapsed = time.thread_time() - start + on_device
        self.seconds.append(elapsed / runs / self._specimens)
        self._cpu_seconds.append((elapsed - on_device) / runs / self._specimens)

    def joules(self, per_cpu_second: float, source: str) -> Floats:
        # A measured price already includes what an accelerator drew during this work.
        return np.multiply(
            per_cpu_second, self.seconds if source == ESTIMATE else self._cpu_seconds
        )


def measure(
    models: Sequence[Model],
    spec: Spec,
    energy: EnergySettings,
    progress: Progress,
    *,
    quick: bool = False,
    inputs: Tensors | None = None,
    device: str | None = None,
) -> Profiling:
    """Runs each model on `inputs`, by default its check inputs.

    Models take turns in a shuffled order, so that a drifting machine treats them all alike.
    """
    progress.step("Loading the models")
    batched, alone = {}, {}
    for model in models:
        name, runtime = model.card.name, load_runtime(model, spec, device)
        batched[name], alone[name] = _workloads(runtime, spec, inputs or model.check_inputs)

    workloads = list(dict.fromkeys([*batched.values(), *alone.values()]))
    rounds, shuffler = QUICK_ROUNDS if quick else ROUNDS, random.Random(0)
    for done in range(rounds):
        progress.step("Timing the models", done, rounds)
        for workload in shuffler.sample(workloads, len(workloads)):
            workload.time()

    progress.step("Pricing their work in joules")
    prices = price_work(energy, [workload.run for workload in workloads])
    if prices.problem and energy != EnergySettings():
        progress.notice(f"Joules are estimated from CPU time. {prices.problem}")
    joules = {
        workload: workload.joules(price, prices.source)
        for workload, price in zip(workloads, prices.joules_per_cpu_second, strict=True)
    }
    costs = {
        name: Cost(
            joules=np.median(joules[batched[name]]),
            seconds=np.median(batched[name].seconds),
            joules_alone=np.median(joules[alone[name]]),
            seconds_alone=np.median(alone[name].seconds),
        )
        for name in batched
    }
    profile = Profile(
        measured=datetime.now(UTC), machine=_machine(), energy_source=prices.source, costs=costs
    )
    return Profiling(profile, {name: joules[workload] for name, workload in batched.items()})


def _workloads(runtime: Runtime, spec: Spec, batch: Tensors) -> tuple[_Workload, _Workload]:
    """In batches, and alone. An image is always alone, and a patient's history is many rows."""
    if spec.kind == "image":
        workload = _Workload(runtime, [batch], 1)
        return workload, workload
    rows = len(next(iter(batch.values())))
    rows_each = spec.typical_hours if spec.kind == "series" else 1
    specimens = [
        {
            name: tensor.take(range(start, start + rows_each), axis=0, mode="wrap")
            for name, tensor in batch.items()
        }
        for start in range(0, rows, rows_each)
    ]
    return _Workload(runtime, [batch], rows / rows_each), _Workload(runtime, specimens, 1)


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())}, {os.cpu_count()} CPUs, {platform.system()}"
