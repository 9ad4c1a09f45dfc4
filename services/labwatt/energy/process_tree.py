"""The CPU time of a process and of all that descend from it."""

import time
from contextlib import suppress

import psutil

# Finding the descendants reads every process of the machine, so it is done rarely. One that is
# found late, or that has ended by then, is still counted in full.
_SEARCH_SECONDS = 5


class ProcessTree:
    """A server's processes: any supervisor, backends, meter, shadows and the kernel's compiler."""

    def __init__(self, root_pid: int) -> None:
        self._root = psutil.Process(root_pid)
        self._processes: list[psutil.Process] = []
        self._search_at = 0.0
        self._cpu_seconds = 0.0

    def processes(self) -> list[psutil.Process]:
        """Returns the processes as they were a few seconds ago at most, parents first."""
        if time.monotonic() >= self._search_at:
            self._search_at = time.monotonic() + _SEARCH_SECONDS
            with suppress(psutil.Error):
                self._processes = [self._root, *self._root.children(recursive=True)]
        return self._processes

    def cpu_seconds(self) -> float:
        """Returns the CPU time of all the processes, living or ended. It never goes down."""
        total = 0.0
        # A process's time passes to its parent when it ends. Parents are read first, so that time
        # may be missed until the next reading, but is never counted twice.
        for process in self.processes():
            with suppress(psutil.Error):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        self._cpu_seconds = max(self._cpu_seconds, total)
        return self._cpu_seconds
