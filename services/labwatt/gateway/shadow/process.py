"""Starts a shadow's process, exchanges messages with it, and holds it to its limits."""

import mmap
import os
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from labwatt.gateway.shadow.messages import (
    Assignment,
    CopiedCall,
    ShadowProgress,
    ShadowStoppedError,
)
from labwatt.gateway.shadow.settings import ShadowSettings

_MEMORY_CHECK_SECONDS = 0.05
_EXIT_SECONDS = 2
_LOWEST_NICE = 19
_SESSION_TRIES = 50


class ShadowProcess:
    """A running `scorer`. One thread exchanges messages with it, and any may call `stop`."""

    def __init__(self, settings: ShadowSettings) -> None:
        self._memory_mb = settings.shadow_memory_mb
        self._connection, theirs = Pipe()
        with theirs:
            # With -P, the working directory cannot supply another labwatt than this one.
            command = [sys.executable, "-P", "-m", f"{__package__}.scorer", str(theirs.fileno())]
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                # Linux may divide the CPU among sessions first. In the gateway's session, even an
                # idle process would use up the share that live calls need.
                start_new_session=True,
            )
        self._put_last(is_idle=settings.shadow_priority == "idle")

    def exchange(self, message: Assignment | list[CopiedCall]) -> ShadowProgress:
        """Sends a message and waits for its report, or raises `ShadowStoppedError`."""
        try:
            self._connection.send(message)
            while not self._connection.poll(_MEMORY_CHECK_SECONDS):
                self.check()
            reply: ShadowProgress | ShadowStoppedError = self._connection.recv()
        except (EOFError, OSError):
            self.stop()
            raise self._ended_error() from None
        if isinstance(reply, ShadowStoppedError):
            raise reply
        return reply

    def check(self) -> None:
        """Raises `ShadowStoppedError` if the process has ended, or kills it if it is too large."""
        if self._process.poll() is not None:
            raise self._ended_error()
        if self._resident_bytes() > self._memory_mb * 1e6:
            self._process.kill()
            raise ShadowStoppedError(
                f"It needs over {self._memory_mb} MB of memory: raise --shadow-memory-mb."
            )

    def stop(self) -> None:
        """Ends the process, after a moment in which it can close its audit file."""
        self._process.terminate()
        try:
            self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def close(self) -> None:
        """Ends the process, and waits until it has gone."""
        self.stop()
        self._connection.close()
        self._process.wait()

    def _put_last(self, is_idle: bool) -> None:
        """Makes the process the last to get the CPU, and the first to go when memory runs out."""
        pid = self._process.pid
        with suppress(OSError):
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
        if is_idle:
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, pid, _LOWEST_NICE)
                if sys.platform == "linux":
                    # A process that is only nice keeps its core for a moment when a call arrives.
                    os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
            _lower_session_priority(pid)

    def _resident_bytes(self) -> int:
        try:
            pages = Path(f"/proc/{self._process.pid}/statm").read_text().split()[1]
        except OSError:  # Only Linux has this file.
            return 0
        return int(pages) * mmap.PAGESIZE

    def _ended_error(self) -> ShadowStoppedError:
        status = self._process.returncode
        return ShadowStoppedError(f"Its process ended with status {status}: see the gateway's log.")


def _lower_session_priority(pid: int) -> None:
    """Gives the process's session the least share of the CPU, where Linux has such shares."""
    for _ in range(_SESSION_TRIES):
        try:
            Path(f"/proc/{pid}/autogroup").write_text(str(_LOWEST_NICE))
        except BlockingIOError:
            # The kernel allows one such change in a tenth of a second.
            time.sleep(0.1)
        except OSError:
            return
        else:
            return
