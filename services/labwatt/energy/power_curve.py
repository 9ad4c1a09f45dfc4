"""Learns a machine's idle power, and what a CPU second costs above it, from closed windows."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

_BIN_CORES = 0.05
_BIN_MEMORY_WINDOWS = 30
# In the fit of idle power, loads below this count about equally.
_QUIET_CORES = 0.1
# With less load than this, or less difference between loads, noise would outweigh the signal.
_MIN_CORES = 0.2
# A lighter load cannot give a first price, but down to this it keeps the price up to date. A server
# on a power budget may never have more, and a CPU second costs more there than at full load.
_LIGHT_CORES = 0.05
# If a light load's price is off by more than this factor, something other than the CPU has changed
# the machine's power, such as a screen.
_MAX_LIGHT_FACTOR = 3
# The price comes from as many of the latest windows as hold this much work. Under load, that is the
# last window alone.
_PRICED_CPU_SECONDS = 0.8


@dataclass
class _Bin:
    cores: float = 0.0
    watts: float = 0.0
    windows: int = 0


class _WorkWindow(NamedTuple):
    seconds: float
    joules: float
    cpu_seconds: float


class PowerCurve:
    """The machine's power at each level of load.

    Windows are averaged by load, so a long busy spell never pushes out the quiet ones.
    """

    def __init__(self, idle_watts: float | None) -> None:
        self._given_idle_watts = idle_watts
        self._bins: dict[int, _Bin] = {}
        self._busy_windows: deque[_WorkWindow] = deque(maxlen=4)
        self._light_or_busy_windows: deque[_WorkWindow] = deque(maxlen=16)

    def add(self, seconds: float, joules: float, busy_cpu_seconds: float) -> None:
        """Learns from one closed window."""
        cores = busy_cpu_seconds / seconds
        level = self._bins.setdefault(int(cores / _BIN_CORES), _Bin())
        level.windows = min(level.windows + 1, _BIN_MEMORY_WINDOWS)
        level.cores += (cores - level.cores) / level.windows
        level.watts += (joules / seconds - level.watts) / level.windows
        window = _WorkWindow(seconds, joules, busy_cpu_seconds)
        if cores >= _LIGHT_CORES:
            self._light_or_busy_windows.appendleft(window)
        if cores >= _MIN_CORES:
            self._busy_windows.appendleft(window)

    def idle_watts(self) -> float | None:
        """Returns the power at no load, or None until two different loads have been seen.

        A machine is never wholly at rest, so a line is fitted to power by load and followed to
        zero.
        """
        if self._given_idle_watts is not None:
            return self._given_idle_watts
        loads = [level.cores for level in self._bins.values()]
        if not loads or max(loads) - min(loads) < _MIN_CORES:
            return None
        # Real curves bend, so the quietest loads count the most.
        weighted = [(b.windows / (_QUIET_CORES + b.cores) ** 2, b) for b in self._bins.values()]
        total = sum(weight for weight, _ in weighted)
        cores = sum(weight * b.cores for weight, b in weighted) / total
        watts = sum(weight * b.watts for weight, b in weighted) / total
        spread = sum(weight * (b.cores - cores) ** 2 for weight, b in weighted)
        slope = sum(weight * (b.cores - cores) * b.watts for weight, b in weighted) / spread
        return max(0.0, watts - max(0.0, slope) * cores)

    def joules_per_cpu_second(self, idle_watts: float) -> float | None:
        """Returns the recent energy above idle for each CPU second, or None with too little load.

        It divides by every process's CPU time, so that a neighbour's energy is not charged to
        labwatt.
        """
        if not self._busy_windows:
            return None
        busy_price = _price_of(self._busy_windows, idle_watts)
        latest_price = _price_of(self._light_or_busy_windows, idle_watts)
        if busy_price / _MAX_LIGHT_FACTOR <= latest_price <= busy_price * _MAX_LIGHT_FACTOR:
            return latest_price
        return busy_price


def _price_of(newest_first: Iterable[_WorkWindow], idle_watts: float) -> float:
    """Returns the joules above idle for each CPU second, over as few windows as hold enough."""
    active_joules = cpu_seconds = 0.0
    for window in newest_first:
        active_joules += window.joules - idle_watts * window.seconds
        cpu_seconds += window.cpu_seconds
        if cpu_seconds >= _PRICED_CPU_SECONDS:
            break
    return active_joules / cpu_seconds
