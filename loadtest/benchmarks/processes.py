"""Starts servers, and reads what their whole process trees use. Linux only."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

LABWATT = (sys.executable, "-m", "labwatt")

Argument = str | Path

# A child's peak memory starts from its parent's size, so the parent has to be a small process.
_SMALL_PARENT = """
import resource, subprocess, sys

subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "w"), check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
"""


def cpu_seconds_of(pid: int) -> float:
    """Returns a process's CPU time to the nanosecond, from the clock of clock_getcpuclockid(3)."""
    return time.clock_gettime(~pid << 3 | 2)


@dataclass(frozen=True)
class Service:
    """A running server and the address that it listens on."""

    process: "subprocess.Popen[str]"
    address: str
    metrics_url: str = ""

    @property
    def pids(self) -> list[int]:
        """The ids of the server's process and all its descendants."""
        pids = [self.process.pid]
        for pid in pids:  # The list grows as children are found.
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    pids += map(int, children.read_text().split())
        return pids

    def cpu_seconds(self) -> float:
        """Returns the CPU time that the whole process tree has used."""
        total = 0.0
        for pid in self.pids:
            with suppress(OSError):  # A child may end at any moment.
                total += cpu_seconds_of(pid)
        return total

    def megabytes(self) -> float:
        """Returns the resident memory of the whole process tree."""
        pages = (int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in self.pids)
        return sum(pages) * 4096 / 1e6


@contextmanager
def child(
    *command: Argument, output: int = subprocess.DEVNULL, errors: int = subprocess.DEVNULL
) -> Iterator["subprocess.Popen[str]"]:
    """Runs a command for as long as the block lasts."""
    with subprocess.Popen(command, stdout=output, stderr=errors, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def service(
    *arguments: Argument, ready: str = "Serving on", program: Sequence[Argument] = LABWATT
) -> Iterator[Service]:
    """Runs a labwatt service for as long as the block lasts, once it has said where it listens."""
    with child(*program, *arguments, output=subprocess.PIPE) as process:
        metrics_url = ""
        for line in process.stdout or ():
            if line.startswith("Metrics on"):
                metrics_url = line.split()[-1]
            if line.startswith(ready):
                break
        else:
            sys.exit(f"{arguments[0]} ended before it was ready.")
        address = line.split()[-1].removeprefix("http://").removesuffix("/metrics")
        yield Service(process, address, metrics_url)


def run(*arguments: Argument, program: Sequence[Argument] = LABWATT) -> None:
    """Runs a labwatt command to its end. Its messages are shown only if it fails."""
    ended = subprocess.run([*program, *arguments], capture_output=True, text=True, check=False)
    if ended.returncode:
        sys.exit(ended.stderr)


class ProcessUsage(NamedTuple):
    """What a process used, over all of its threads."""

    cpu_seconds: float
    peak_megabytes: float


def measure(command: Sequence[Argument], output: Path) -> ProcessUsage:
    """Runs a command to its end, with its standard output in a file."""
    printed = subprocess.check_output([sys.executable, "-c", _SMALL_PARENT, output, *command])
    return ProcessUsage(*map(float, printed.split()))
