"""The memory and CPU time of each of a server's processes."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import psutil
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from labwatt.energy.process_tree import ProcessTree
from labwatt.service.lifecycle import server_pid


class ProcessUsage:
    """A Prometheus collector, which adds up the processes that have the same job."""

    def __init__(self) -> None:
        self._tree = ProcessTree(server_pid())
        self._lock = threading.Lock()
        self._last_cpu_seconds: dict[psutil.Process, float] = {}
        # A process that has ended stays in its job's total, so that the counter never goes down.
        self._cpu_seconds_by_job: defaultdict[str, float] = defaultdict(float)

    def collect(self) -> Iterator[Metric]:
        """Yields the memory and the CPU time of each job."""
        memory = GaugeMetricFamily(
            "labwatt_process_memory_bytes",
            "Resident memory. A page that processes share is divided among them.",
            labels=["process"],
        )
        cpu = CounterMetricFamily("labwatt_process_cpu_seconds", "CPU time.", labels=["process"])
        with self._lock:
            for job, size in self._read().items():
                memory.add_metric([job], size)
            for job, seconds in self._cpu_seconds_by_job.items():
                cpu.add_metric([job], seconds)
        yield from (memory, cpu)

    def _read(self) -> dict[str, int]:
        """Adds the CPU time since the last reading to the totals, and returns each job's bytes."""
        bytes_by_job: defaultdict[str, int] = defaultdict(int)
        last = self._last_cpu_seconds
        self._last_cpu_seconds = {}
        for process in self._tree.processes():
            seconds = earlier = last.get(process, 0.0)
            with suppress(psutil.Error):
                job, times, size = _job_of(process), process.cpu_times(), _memory_bytes(process)
                seconds = times.user + times.system
                self._cpu_seconds_by_job[job] += max(0.0, seconds - earlier)
                bytes_by_job[job] += size
            self._last_cpu_seconds[process] = seconds
        return bytes_by_job


def _job_of(process: psutil.Process) -> str:
    if process.pid == os.getpid():
        return "gateway"
    if process.pid == server_pid():
        return "supervisor"
    match process.cmdline()[1:]:
        case ["-m", "labwatt", "backend", name, *_]:
            return name
        case ["-m", "labwatt", "meter", *_]:
            return "meter"
        case [*_, "labwatt.gateway.shadow.scorer", _]:
            return "shadow"
    return "other"


def _memory_bytes(process: psutil.Process) -> int:
    """Returns the proportional set size, which only Linux knows, or else the resident size."""
    return process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
