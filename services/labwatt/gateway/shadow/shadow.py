"""One task's shadow, as the gateway sees it: a bounded backlog, and a thread that passes it on."""

import logging
import shutil
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from labwatt.energy.accountant import Accountant
from labwatt.energy.charge import ESTIMATE
from labwatt.gateway.answer import AnsweredCall
from labwatt.gateway.query import Query
from labwatt.gateway.shadow.messages import (
    Assignment,
    CopiedCall,
    ShadowOutcome,
    ShadowProgress,
    ShadowStoppedError,
)
from labwatt.gateway.shadow.process import ShadowProcess
from labwatt.gateway.shadow.settings import ShadowSettings
from labwatt_client.stubs import diagnostics_pb2 as pb

log = logging.getLogger(__name__)

BACKLOG_BYTES = 16 * 2**20
# This is about what Python needs to keep a call, beyond its message.
_BYTES_PER_CALL = 300
# Sending a batch holds the GIL, so a batch is kept small enough for no live call to notice.
_BATCH_BYTES = 2**17
_GATHERING_SECONDS = 0.25
_FINISHING_SECONDS = 3
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1, 600
# Live calls fail when the audit log's disk is full, so a shadow leaves them the smaller of these.
_DISK_SHARE_LEFT, _DISK_BYTES_LEFT = 0.1, 10**9


@dataclass
class ShadowTally:
    """What one version has done as a shadow. It outlasts the version's processes."""

    specimens: Counter[ShadowOutcome] = field(default_factory=Counter)
    joules_by_source: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    energy_source: str = ESTIMATE


class Shadow:
    """Keeps a process running for the assignment, and passes it the calls that were offered."""

    def __init__(
        self,
        assignment: Assignment,
        settings: ShadowSettings,
        tally: ShadowTally,
        accountant: Accountant,
        may_work: Callable[[], bool],
    ) -> None:
        self.assignment = assignment
        # This counts the specimens in the backlog, and those that the process is working on.
        self.waiting_specimens = 0
        self._settings = settings
        self._tally = tally
        self._accountant = accountant
        self._may_work = may_work
        self._lock = threading.Lock()
        self._backlog: deque[CopiedCall] = deque()
        self._room_bytes = BACKLOG_BYTES
        self._is_dropping = False
        self._why_stopped: str | None = None
        self._why_unscored: str | None = None
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._process: ShadowProcess | None = None
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._keep_running, name="shadow", daemon=True)
        self._thread.start()

    def offer(self, queries: Sequence[Query], answers: Sequence[AnsweredCall]) -> None:
        """Copies answered calls to the backlog, or counts them as dropped. It never waits."""
        started = time.thread_time()
        for query, answer in zip(queries, answers, strict=True):
            self._copy(query, answer)
        self._charge_since(started)

    def end(self) -> None:
        """Gives the backlog a few seconds to be scored, drops the rest, and ends the process."""
        self._ending.set()
        self._thread.join(_FINISHING_SECONDS)
        with self._lock:
            dropped = _specimens_in(self._backlog)
            self._backlog.clear()
        self._count(ShadowProgress(Counter({ShadowOutcome.DROPPED: dropped})))
        if self._process:
            self._process.stop()

    def status(self) -> pb.ShadowStatus:
        """Returns the shadow's counts, for GetStatus."""
        tally = self._tally
        with self._lock:
            return pb.ShadowStatus(
                task=self.assignment.live.task,
                version=self.assignment.version,
                scored=tally.specimens[ShadowOutcome.SCORED],
                waiting=self.waiting_specimens,
                dropped=tally.specimens[ShadowOutcome.DROPPED],
                failed=tally.specimens[ShadowOutcome.FAILED],
                unmappable=tally.specimens[ShadowOutcome.UNMAPPABLE],
                joules=sum(tally.joules_by_source.values()),
                energy_source=tally.energy_source,
            )

    def problems(self) -> Iterator[str]:
        """Yields a sentence for each reason why specimens are not being scored."""
        name = f"The shadow of {self.assignment.live.task}, version {self.assignment.version},"
        if why := self._why_stopped:
            yield f"{name} is not running. {why}"
        elif self._is_dropping and not self._may_work():
            yield f"{name} gives way to the power budget, and drops calls: raise the budget."
        elif self._is_dropping:
            yield f"{name} cannot keep up, and drops calls: give the machine more spare CPU time."
        if why := self._why_unscored:
            yield f"{name} has not scored some specimens. {why}"

    def _copy(self, query: Query, answer: AnsweredCall) -> None:
        specimens = len(answer.conclusion.labels)
        if self._room_bytes <= 0 or self._ending.is_set():
            with self._lock:
                self._tally.specimens[ShadowOutcome.DROPPED] += specimens
                self._is_dropping = True
            return
        request = query.task_request()
        message = request.SerializeToString()
        call = answer.request_id, answer.caller, specimens, type(request).__name__, message
        with self._lock:
            self._backlog.append(call)
            self._room_bytes -= len(message) + _BYTES_PER_CALL
            self.waiting_specimens += specimens

    def _charge_since(self, thread_seconds: float) -> None:
        """Charges the shadow, and so no caller, for what this thread has done since that time."""
        charge = self._accountant.charge_apart(time.thread_time() - thread_seconds)
        with self._lock:
            self._tally.joules_by_source[charge.source] += charge.joules

    def _keep_running(self) -> None:
        if not self.assignment.audit.audit:
            self._why_stopped = "Its answers go only to the audit log: leave out --no-audit."
            return
        while True:
            try:
                self._check_disk()
                with closing(ShadowProcess(self._settings)) as self._process:
                    self._feed(self._process)
            except (ShadowStoppedError, OSError) as error:
                self._why_stopped = str(error)
            if self._ending.is_set():
                return
            details = {"task": self.assignment.live.task, "problem": self._why_stopped}
            log.warning("A shadow stopped", extra=details)
            if self._ending.wait(self._retry_seconds):
                return
            self._retry_seconds = min(2 * self._retry_seconds, _LAST_RETRY_SECONDS)

    def _feed(self, process: ShadowProcess) -> None:
        """Has the process load the version, and then score the backlog until the shadow ends."""
        started = time.thread_time()
        self._count(process.exchange(self.assignment))
        self._charge_since(started)
        self._why_stopped = None
        while self._backlog or not self._ending.is_set():
            started = time.thread_time()
            if BACKLOG_BYTES - self._room_bytes < _BATCH_BYTES:
                self._ending.wait(_GATHERING_SECONDS)
            process.check()
            if not (self._may_work() or self._ending.is_set()):
                self._ending.wait(_GATHERING_SECONDS)
            elif self._backlog:
                self._check_disk()
                self._score(process, self._next_batch())
            self._charge_since(started)

    def _check_disk(self) -> None:
        """Raises `ShadowStoppedError` if the rest of the audit log's disk is for live answers."""
        disk = shutil.disk_usage(self.assignment.audit.folder)
        least_bytes = min(disk.total * _DISK_SHARE_LEFT, _DISK_BYTES_LEFT)
        if disk.free < least_bytes:
            raise ShadowStoppedError(
                f"The audit log's disk has under {least_bytes / 1e6:,.0f} MB free, which is kept "
                "for live answers: make room on it."
            )

    def _next_batch(self) -> list[CopiedCall]:
        batch, size_bytes = [], 0
        with self._lock:
            while self._backlog and size_bytes < _BATCH_BYTES:
                call = self._backlog.popleft()
                batch.append(call)
                size_bytes += len(call[-1]) + _BYTES_PER_CALL
            self._room_bytes += size_bytes
            if not self._backlog:
                self._is_dropping = False
        return batch

    def _score(self, process: ShadowProcess, batch: list[CopiedCall]) -> None:
        try:
            self._count(process.exchange(batch))
        except ShadowStoppedError:
            # The batch is not sent again, since it may be what ended the process.
            self._count(ShadowProgress(Counter({ShadowOutcome.FAILED: _specimens_in(batch)})))
            raise
        self._retry_seconds = _FIRST_RETRY_SECONDS

    def _count(self, progress: ShadowProgress) -> None:
        with self._lock:
            self._tally.specimens.update(progress.specimens)
            self.waiting_specimens -= progress.specimens.total()
            if progress.joules:
                self._tally.joules_by_source[progress.energy_source] += progress.joules
                self._tally.energy_source = progress.energy_source
            self._why_unscored = progress.problem or self._why_unscored


def _specimens_in(calls: Sequence[CopiedCall]) -> int:
    return sum(specimens for _, _, specimens, _, _ in calls)
