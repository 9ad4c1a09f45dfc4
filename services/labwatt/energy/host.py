"""The machine's clocks and CPU counters, in one place so that a test can replace them."""

import hashlib
import os
import platform
import threading
import time
from pathlib import Path

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_TICKS_PER_SECOND = 100  # USER_HZ


class Host:
    """The machine that this process runs on. `node` is an id that all its containers share."""

    def __init__(self, proc_stat: Path) -> None:
        self.proc_stat = proc_stat
        self.now = time.monotonic
        self.process_cpu_seconds = time.process_time
        self.thread_cpu_seconds = time.thread_time
        self.cpus = os.cpu_count() or 1
        # Containers on one machine have different host names, but the same kernel.
        boot_id = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else platform.node()
        self.node = hashlib.sha256(boot_id.encode()).hexdigest()[:12]

    def busy_cpu_seconds(self) -> float | None:
        """Returns the CPU time of every process on the machine, or None if it cannot be read."""
        try:
            with self.proc_stat.open("rb") as stat:
                user, nice, system, _, _, irq, softirq = map(int, stat.readline().split()[1:8])
        except (OSError, ValueError):
            return None
        return (user + nice + system + irq + softirq) / _TICKS_PER_SECOND

    def keep_a_core_busy(self, seconds: float) -> None:
        """Loads one core for this long in a thread, and returns at once.

        Hashing a large block releases the GIL, so requests are not held up.
        """
        deadline = self.now() + seconds

        def work() -> None:
            block = bytes(2**20)
            while self.now() < deadline:
                hashlib.sha256(block)

        threading.Thread(target=work, name="energy-calibration", daemon=True).start()
