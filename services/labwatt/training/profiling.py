"""Measures the time and energy that models of any kind take, by running them as a backend does."""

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
from labwatt.backends.trees.runtime import TreeRuntime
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
# A timing this long outweighs the cost of reading the clock, and of the caches being cold after
# the previous model.
LEAST_SECONDS_PER_TIMING = 0.002


@dataclass(frozen=True)
class Profiling:
    """A profile, with the measurements behind it for the report's significance tests."""

    profile: Profile
    # For each model, the joules per specimen in batches that each round measured.
    joules_by_round: dict[str, Floats]


class _Workload:
    """One model on one size of input, with the seconds per specimen of each timing so far."""

    def __init__(self, runtime: Runtime, inputs: list[Tensors], specimens: float) -> None:
        self._runtime = runtime
        self._inputs = cycle(inputs)
        self._specimens = specimens
        self.seconds: list[float] = []
        self._cpu_seconds: list[float] = []
        self.run()

    def run(self) -> float:
        """Runs the model once, and returns the seconds that it spent on an accelerator."""
        return self._runtime.run(next(self._inputs)).device_seconds

    def time(self) -> None:
        """Adds one timing, of as many runs as it takes to measure reliably."""
        # CPU time, unlike the wall clock, is not lengthened by the machine's other work.
        start, runs, on_device, elapsed = time.thread_time(), 0, 0.0, 0.0
        while elapsed < LEAST_SECONDS_PER_TIMING:
            on_device += self.run()
            runs += 1
            elapsed = time.thread_time() - start + on_device
        self.seconds.append(elapsed / runs / self._specimens)
        self._cpu_seconds.append((elapsed - on_device) / runs / self._specimens)

    def joules(self, per_cpu_second: float, source: str) -> Floats:
        """Returns the joules per specimen in each timing."""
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
    device: str | None = None,
) -> Profiling:
    """Times each model on its check inputs, in batches and alone, and prices the time in joules.

    The models take turns in a shuffled order, so that a change in the machine's speed affects them
    all alike.
    """
    progress.step("Loading the models")
    batched, alone = {}, {}
    for model in models:
        name, runtime = model.card.name, load_runtime(model, spec, device)
        if isinstance(runtime, TreeRuntime):
            # A server that is sent batches soon runs them on the kernel, so that is their price.
            runtime.load_kernel_now()
        batched[name], alone[name] = _workloads(runtime, model.check_inputs, spec.rows_per_specimen)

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
    joules = {}
    for workload, price in zip(workloads, prices.joules_per_cpu_second, strict=True):
        joules[workload] = workload.joules(price, prices.source)
    costs = {}
    for name in batched:
        costs[name] = Cost(
            joules=np.median(joules[batched[name]]),
            seconds=np.median(batched[name].seconds),
            joules_alone=np.median(joules[alone[name]]),
            seconds_alone=np.median(alone[name].seconds),
        )
    profile = Profile(
        measured=datetime.now(UTC), machine=_machine(), energy_source=prices.source, costs=costs
    )
    return Profiling(profile, {name: joules[workload] for name, workload in batched.items()})


def _workloads(
    runtime: Runtime, batch: Tensors, rows_per_specimen: int | None
) -> tuple[_Workload, _Workload]:
    """Returns one workload that runs the whole batch, and one that runs a specimen at a time."""
    if rows_per_specimen is None:
        # The input is a single specimen, such as an image, and is never batched.
        workload = _Workload(runtime, [batch], 1)
        return workload, workload
    rows = len(next(iter(batch.values())))
    specimens = []
    for start in range(0, rows, rows_per_specimen):
        own_rows = range(start, start + rows_per_specimen)
        specimens.append({name: batch[name].take(own_rows, axis=0, mode="wrap") for name in batch})
    return _Workload(runtime, [batch], rows / rows_per_specimen), _Workload(runtime, specimens, 1)


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())}, {os.cpu_count()} CPUs, {platform.system()}"
