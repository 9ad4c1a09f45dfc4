"""Works out what the whole machine used, and the price of a CPU second on it."""

from dataclasses import dataclass
from typing import Protocol

from labwatt.energy.charge import ESTIMATE
from labwatt.energy.host import Host
from labwatt.energy.power_curve import PowerCurve
from labwatt.energy.sampler import MeterSampler, Window
from labwatt.energy.settings import EnergySettings

# This is Cloud Carbon Footprint's average for AWS, as is the default price of a CPU second.
_ESTIMATED_IDLE_WATTS_PER_CPU = 0.74


@dataclass(frozen=True)
class Tariff:
    """The price of a CPU second and the machine's idle power, with the source of both."""

    source: str
    # The price covers only the energy above idle.
    joules_per_cpu_second: float
    idle_watts: float
    # For an estimate, this says why no meter was used and how to fix that.
    problem: str = ""


@dataclass(frozen=True)
class Usage:
    """What the whole machine used since the previous `Usage`."""

    tariff: Tariff
    idle_joules: float = 0.0
    active_joules: float = 0.0
    busy_cpu_seconds: float = 0.0


class Node(Protocol):
    """A source of the machine's usage."""

    @property
    def is_answering(self) -> bool:
        """Whether there is a meter, even if it has given no price yet."""

    def poll(self) -> Usage | None:
        """Returns the usage since the last one, or None. One thread calls it on every tick."""

    def close(self) -> None:
        """Releases the meter."""


def rounded_for_export(value: float, source: str) -> float:
    """Rounds a figure that leaves the process, as RAPL's detail can show what a CPU computes."""
    return round(value, 1 if source == "rapl" else 3)


class Estimator:
    """Estimates usage from CPU time, for exactly the periods that no meter covered."""

    def __init__(self, settings: EnergySettings, host: Host) -> None:
        self._joules_per_cpu_second = settings.joules_per_cpu_second
        default_idle_watts = _ESTIMATED_IDLE_WATTS_PER_CPU * host.cpus
        given = settings.idle_watts
        self._idle_watts = default_idle_watts if given is None else given
        self._host = host
        self.skip_to_now()

    def skip_to_now(self) -> None:
        """Leaves the time until now out of the next estimate, because a meter covered it."""
        busy = self._host.busy_cpu_seconds()
        self._mark = self._host.now(), busy, self._host.process_cpu_seconds()

    def tariff(self, problem: str) -> Tariff:
        """Returns the estimate's fixed prices. `problem` says why no meter is used."""
        return Tariff(ESTIMATE, self._joules_per_cpu_second, self._idle_watts, problem)

    def usage(self, problem: str) -> Usage:
        """Returns the estimated usage since the last estimate or skip."""
        then, busy_then, own_then = self._mark
        self.skip_to_now()
        now, busy_now, own_now = self._mark
        others_too = 0.0 if busy_then is None or busy_now is None else busy_now - busy_then
        busy = max(others_too, own_now - own_then)
        idle_joules = self._idle_watts * (now - then)
        return Usage(self.tariff(problem), idle_joules, self._joules_per_cpu_second * busy, busy)


class MeteredNode:
    """A `Node` that reads a meter in this process, and estimates while it cannot."""

    def __init__(self, sampler: MeterSampler, settings: EnergySettings, host: Host) -> None:
        self._sampler = sampler
        self._host = host
        self._curve = PowerCurve(settings.idle_watts)
        self._estimator = Estimator(settings, host)
        self._is_calibrated = False
        # What rounding took from or added to the last window is carried into the next.
        self._rounding_joules = 0.0

    @property
    def is_answering(self) -> bool:
        return self._sampler.is_answering

    def poll(self) -> Usage | None:
        was_answering = self.is_answering
        window = self._sampler.sample()
        if self.is_answering and not was_answering and not self._is_calibrated:
            # A quiet machine would never show what its work costs, so it is given some.
            self._host.keep_a_core_busy(0.8 * self._sampler.meter.window_seconds)
        if window:
            return self._divide(window)
        return self._estimator.usage(self._sampler.problem) if self._sampler.problem else None

    def close(self) -> None:
        self._sampler.meter.close()

    def _divide(self, window: Window) -> Usage:
        """Divides a window's joules into idle and active, or estimates if there is no price yet."""
        if window.busy_cpu_seconds is None:
            return self._estimator.usage(
                f"{self._host.proc_stat} cannot be read, so other programs' energy cannot be told "
                "from labwatt's: run on Linux, or set --proc-stat."
            )
        self._curve.add(window.seconds, window.joules, window.busy_cpu_seconds)
        tariff = self._tariff()
        if tariff.source == ESTIMATE:
            return self._estimator.usage(tariff.problem)
        self._is_calibrated = True
        self._estimator.skip_to_now()
        joules = rounded_for_export(window.joules + self._rounding_joules, tariff.source)
        self._rounding_joules += window.joules - joules
        idle_joules = min(joules, tariff.idle_watts * window.seconds)
        return Usage(tariff, idle_joules, joules - idle_joules, window.busy_cpu_seconds)

    def _tariff(self) -> Tariff:
        device, source = self._sampler.meter.device, self._sampler.meter.source
        idle_watts = self._curve.idle_watts()
        price = None if idle_watts is None else self._curve.joules_per_cpu_second(idle_watts)
        if idle_watts is None or price is None:
            return self._estimator.tariff(
                f"{device} has not yet seen this machine at two different loads: "
                "wait for the load to change, or set --idle-watts."
            )
        if rounded_for_export(price, source) <= 0:
            return self._estimator.tariff(
                f"{device} reads no more than the idle {idle_watts:.1f} W while the CPU works: "
                "check that it measures this machine, and --idle-watts."
            )
        return Tariff(
            source, rounded_for_export(price, source), rounded_for_export(idle_watts, source)
        )
