"""Learns a machine's idle power, and what a CPU second costs above it, from closed windows."""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

_BIN_CORES = 0.05
_BIN_MEMORY_WINDOWS = 30
# In the fit of idle power, loads below this count about equally.
_QUIET_CORES = 0.1
# With less load than this, or less difference between loads, noise would outweigh the signal.
_MIN_CORES = 0.2
# A lighter load cannot give a price, but down to this it corrects one. A server on a power budget
# may never have more. Below it, a small error in idle power would be a large one in the price.
_LIGHT_CORES = 0.1
# A light load cannot tell the CPU's watts from a screen's, so it moves a price by no more than
# this share.
_MAX_CORRECTION = 1 / 3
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
        # These came after the last busy window.
        self._light_windows: deque[_WorkWindow] = deque(maxlen=_BIN_MEMORY_WINDOWS)

    def add(self, seconds: float, joules: float, busy_cpu_seconds: float) -> None:
        """Learns from one closed window."""
        cores = busy_cpu_seconds / seconds
        level = self._bins.setdefault(int(cores / _BIN_CORES), _Bin())
        level.windows = min(level.windows + 1, _BIN_MEMORY_WINDOWS)
        level.cores += (cores - level.cores) / level.windows
        level.watts += (joules / seconds - level.watts) / level.windows
        window = _WorkWindow(seconds, joules, busy_cpu_seconds)
        if cores >= _MIN_CORES:
            self._busy_windows.appendleft(window)
            self._light_windows.clear()
        elif cores >= _LIGHT_CORES:
            self._light_windows.append(window)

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
        latest: list[_WorkWindow] = []
        for window in self._busy_windows:
            if _cpu_seconds_of(latest) < _PRICED_CPU_SECONDS:
                latest.append(window)
        price = _price_of(latest, idle_watts)
        if _cpu_seconds_of(self._light_windows) < _PRICED_CPU_SECONDS:
            return price
        light_price = _price_of(self._light_windows, idle_watts)
        most = abs(price) * _MAX_CORRECTION
        return min(max(light_price, price - most), price + most)


def _cpu_seconds_of(windows: Iterable[_WorkWindow]) -> float:
    return sum(window.cpu_seconds for window in windows)


def _price_of(windows: Collection[_WorkWindow], idle_watts: float) -> float:
    """Returns the joules above idle for each CPU second of these windows together."""
    active_joules = sum(window.joules - idle_watts * window.seconds for window in windows)
    return active_joules / _cpu_seconds_of(windows)
