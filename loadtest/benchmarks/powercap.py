"""A simulated RAPL powercap tree, which draws its idle watts plus more for each busy core."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .processes import cpu_seconds_of

# Each zone has a folder, a name and a share of the true energy. Only package and dram add up to the
# whole.
_ZONES = (
    ("intel-rapl:0", "package-0", 0.9),
    ("intel-rapl:0:0", "core", 0.6),
    ("intel-rapl:0:1", "dram", 0.1),
    ("intel-rapl:1", "psys", 1.4),
    ("intel-rapl-mmio:0", "package-0", 0.9),
)


class Powercap:
    """The files of the simulated counters. `joules` is the true energy so far.

    It also writes a `/proc/stat` that matches its load, so that a reader sees no other work.
    """

    def __init__(
        self,
        folder: Path,
        idle_watts: float = 10,
        watts_per_core: float = 15,
        range_joules: float = 100,
    ) -> None:
        self.root = folder / "powercap"
        self.proc_stat = folder / "stat"
        self.idle_watts = idle_watts
        self.watts_per_core = watts_per_core
        self.joules = 0.0
        self._busy_cpu_seconds = 0.0
        self._range_microjoules = round(range_joules * 1e6)
        for zone, name, _ in _ZONES:
            (self.root / zone).mkdir(parents=True)
            (self.root / zone / "name").write_text(f"{name}\n")
            (self.root / zone / "max_energy_range_uj").write_text(f"{self._range_microjoules}\n")
        self.advance(0, 0)

    @property
    def options(self) -> list[str]:
        """The options that make a labwatt command read this simulation."""
        return ["--powercap-root", str(self.root), "--proc-stat", str(self.proc_stat)]

    @property
    def active_joules(self) -> float:
        """The true energy so far above idle."""
        return self.watts_per_core * self._busy_cpu_seconds

    def advance(self, seconds: float, busy_cpu_seconds: float) -> None:
        """Adds the energy of this much time and work to the counters."""
        self.joules += self.idle_watts * seconds + self.watts_per_core * busy_cpu_seconds
        self._busy_cpu_seconds += busy_cpu_seconds
        for zone, _, share in _ZONES:
            microjoules = round(self.joules * share * 1e6) % self._range_microjoules
            _replace(self.root / zone / "energy_uj", f"{microjoules}\n")
        _replace(self.proc_stat, f"cpu  {int(self._busy_cpu_seconds * 100)} 0 0 0 0 0 0 0 0 0\n")

    @contextmanager
    def following(self, pids: list[int] | None, step_seconds: float = 0.02) -> Iterator[None]:
        """Advances with the real load of these processes, or of the whole machine if given None.

        The caller may add to the list meanwhile.
        """
        stopping = threading.Event()
        load = _machine_cpu_seconds if pids is None else _ProcessLoad(pids)

        def follow() -> None:
            then, busy_then = time.monotonic(), load()
            while not stopping.wait(step_seconds):
                now, busy_now = time.monotonic(), load()
                self.advance(now - then, busy_now - busy_then)
                then, busy_then = now, busy_now

        thread = threading.Thread(target=follow)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()


class _ProcessLoad:
    def __init__(self, pids: list[int]) -> None:
        self._pids = pids
        self._first: dict[int, float] = {}
        self._since: dict[int, float] = {}

    def __call__(self) -> float:
        for pid in list(self._pids):
            with suppress(OSError):  # The process has ended.
                seconds = cpu_seconds_of(pid)
                self._since[pid] = seconds - self._first.setdefault(pid, seconds)
        return sum(self._since.values())


def _machine_cpu_seconds() -> float:
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def _replace(path: Path, text: str) -> None:
    """Replaces a file in one step, since a reader of sysfs never sees half a value."""
    draft = path.with_suffix(".new")
    draft.write_text(text)
    draft.replace(path)
