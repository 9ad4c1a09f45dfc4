"""Adds up the energy that a whole server spends above idle."""

import os
import time
from collections import deque

from labwatt.backends.backend import JobResult
from labwatt.energy.accountant import Accountant
from labwatt.energy.charge import ESTIMATE
from labwatt.energy.process_tree import ProcessTree
from labwatt.service.lifecycle import SUPERVISED, server_pid

_READINGS_A_WINDOW = 60


class Spending:
    """Prices the CPU time of all the server's processes, and adds the work that it does not show.

    That is time on an NPU, and the jobs of backends that were started apart from this gateway. The
    owner must let only one thread use it at a time.
    """

    def __init__(self, accountant: Accountant, window_seconds: float) -> None:
        self._accountant = accountant
        self._window_seconds = window_seconds
        self._is_split = bool(os.getenv(SUPERVISED))
        self._tree = ProcessTree(server_pid())
        self._cpu_seconds = self._tree.cpu_seconds()
        self._joules_elsewhere = 0.0
        self._is_estimated_elsewhere = False
        self.joules = 0.0
        # These are times, each with the joules up to then. They reach back one window.
        self._history = deque([(time.monotonic(), 0.0)])

    @property
    def source(self) -> str:
        """The meter that the figures rest on, or `estimate` if any part of them is one."""
        return ESTIMATE if self._is_estimated_elsewhere else self._accountant.tariff.source

    @property
    def joules_per_cpu_second(self) -> float:
        """The price at which CPU time is counted now."""
        return self._accountant.tariff.joules_per_cpu_second

    def note(self, result: JobResult) -> None:
        """Counts whatever part of a job the server's CPU time leaves out."""
        if result.remote_charge and not self._is_split:
            self._joules_elsewhere += result.remote_charge.joules
            self._is_estimated_elsewhere = result.remote_charge.source == ESTIMATE
        else:
            self._joules_elsewhere += result.device_seconds * self.joules_per_cpu_second

    def cpu_seconds(self) -> float:
        """Reads the processes' clocks, for `advance`. It is slow, and needs no lock."""
        return self._tree.cpu_seconds()

    def advance(self, cpu_seconds: float, now: float) -> float:
        """Takes a reading of `cpu_seconds`, and returns the joules spent since the last one."""
        spent = (cpu_seconds - self._cpu_seconds) * self.joules_per_cpu_second
        spent += self._joules_elsewhere
        self._cpu_seconds, self._joules_elsewhere = cpu_seconds, 0.0
        self.joules += spent
        history = self._history
        if now - history[-1][0] >= self._window_seconds / _READINGS_A_WINDOW:
            history.append((now, self.joules))
        while len(history) > 1 and history[1][0] <= now - self._window_seconds:
            history.popleft()
        return spent

    def average_watts(self, now: float) -> float:
        """Returns the average over the last window. Time before the start counts as idle."""
        then, joules_then = self._history[0]
        return (self.joules - joules_then) / max(now - then, self._window_seconds)
