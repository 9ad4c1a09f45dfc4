"""A simulated machine with a clock of its own, on which minutes of accounting take no time."""

from labwatt.energy.host import Host
from labwatt.energy.settings import EnergySettings
from labwatt.energy.ticker import TICK_SECONDS
from loadtest.benchmarks.powercap import Powercap


class Machine(Host):
    def __init__(self, folder, **powercap):
        self.powercap = Powercap(folder, **powercap)
        super().__init__(self.powercap.proc_stat)
        self.cpus = 4
        self.seconds = 1000.0
        self.own_cpu_seconds = 0.0
        self.calibrations = 0
        self._calibration_seconds = 0.0
        self.now = lambda: self.seconds
        self.process_cpu_seconds = lambda: self.own_cpu_seconds
        self.thread_cpu_seconds = lambda: 0.0

    def settings(self, **options):
        return EnergySettings(powercap_root=self.powercap.root, **options)

    def keep_a_core_busy(self, seconds):
        self.calibrations += 1
        self._calibration_seconds = seconds

    def work(self, seconds, cpu_seconds):
        """Time passes in this process, and the meter does not see it."""
        self.seconds += seconds
        self.own_cpu_seconds += cpu_seconds

    def step(self, own_cores=0.0, other_cores=0.0, seconds=TICK_SECONDS):
        calibration = min(seconds, self._calibration_seconds)
        self._calibration_seconds -= calibration
        own = own_cores * seconds + calibration
        self.work(seconds, own)
        self.powercap.advance(seconds, own + other_cores * seconds)

    def run(self, seconds, *ticks, own_cores=0.0, other_cores=0.0):
        for _ in range(round(seconds / TICK_SECONDS)):
            self.step(own_cores, other_cores)
            for tick in ticks:
                tick()
