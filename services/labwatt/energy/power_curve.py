"""Learns a machine's idle power, and what a CPU second costs above it, from closed windows."""

from collections import deque
from dataclasses import dataclass

_BIN_CORES = 0.1
_BIN_MEMORY_WINDOWS = 30
# With less load than this, or less difference between loads, noise would outweigh the signal.
_MIN_CORES = 0.2
# The price comes from as many of the latest windows as hold this much work. Under load, that is the
# last window alone.
_PRICED_CPU_SECONDS = 0.8


@dataclass
class _Bin:
    cores: float = 0.0
    watts: float = 0.0
    windows: int = 0


class PowerCurve:
    """The machine's power at each level of load.

    Windows are averaged by load, so a long busy spell never pushes out the quiet ones.
    """

    def __init__(self, idle_watts: float | None) -> None:
        self._given_idle_watts = idle_watts
        self._bins: dict[int, _Bin] = {}
        self._busy_windows: deque[tuple[float, float, float]] = deque(maxlen=4)

    def add(self, seconds: float, joules: float, busy_cpu_seconds: float) -> None:
        """Learns from one closed window."""
        cores = busy_cpu_seconds / seconds
        level = self._bins.setdefault(int(cores / _BIN_CORES), _Bin())
        level.windows = min(level.windows + 1, _BIN_MEMORY_WINDOWS)
        level.cores += (cores - level.cores) / level.windows
        level.watts += (joules / seconds - level.watts) / level.windows
        if cores >= _MIN_CORES:
            self._busy_windows.appendleft((seconds, joules, busy_cpu_seconds))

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
        weighted = [(b.windows / (_BIN_CORES + b.cores) ** 2, b) for b in self._bins.values()]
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
        active_joules = cpu_seconds = 0.0
        for seconds, joules, busy_cpu_seconds in self._busy_windows:
            active_joules += joules - idle_watts * seconds
            cpu_seconds += busy_cpu_seconds
            if cpu_seconds >= _PRICED_CPU_SECONDS:
                break
        return active_joules / cpu_seconds if cpu_seconds else None
