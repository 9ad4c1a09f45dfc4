"""Decides when each bulk call may start, so that the server keeps within its power budget.

Calls start in the order of their coming, whenever the allowance is not overdrawn. A call's size
never counts against it: a large one overdraws the allowance, and those behind it wait for longer.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from labwatt.backends.backend import JobResult
from labwatt.core.background import repeating_in_thread
from labwatt.core.errors import LabwattError, OverBudgetError, UnavailableError
from labwatt.energy.allowance import Allowance
from labwatt.gateway.power.spending import Spending
from labwatt.gateway.query import Query
from labwatt_client.stubs import diagnostics_pb2 as pb

MAX_DELAY_SECONDS = 10
# This is well below the server's own limit, so that waiting calls never shut a specimen out.
MAX_WAITING_CALLS = 128
_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 1, 3600
# The processes' clocks are read this often, or less often while there is no bulk work.
_BUSY_SECONDS, _QUIET_SECONDS = 0.1, 1.0


@dataclass(slots=True)
class _BulkCall:
    # The work that the profile leads us to expect, and the energy that such work last took.
    seconds: float
    joules: float
    # The call is shed if it has not started by this time.
    give_up_at: float
    came_at: float
    turn: Future[None] = field(default_factory=Future)


class PowerBudget:
    """The line in which bulk calls wait for energy. Any thread may use it."""

    def __init__(
        self,
        watts: float,
        window_seconds: float,
        spending: Spending,
        max_waiting_bytes: int,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._window_seconds = window_seconds
        self._spending = spending
        self._max_waiting_bytes = max_waiting_bytes
        self._now = now
        self._allowance = Allowance(watts, window_seconds, now())
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._waiting: dict[Query, _BulkCall] = {}
        self._waiting_joules = 0.0
        self._waiting_bytes = 0
        self._running: dict[Query, _BulkCall] = {}
        # This is the energy of the bulk calls that are running, or ended after the last reading.
        self._unread_joules = 0.0
        self._read_at = self._bulk_ended_at = -math.inf
        # By task and model, this is what a second of expected work last cost.
        self._joules_per_second: dict[tuple[str, str], float] = {}
        self._calls = Counter(delayed=0, shed=0)

    @contextmanager
    def enforced(self, is_stopping: Callable[[], bool]) -> Iterator[None]:
        """Follows the spending and starts waiting calls, on a thread, while the block lasts."""

        def step() -> bool:
            self._wake.clear()
            self._wake.wait(self.review(is_stopping()))
            return True

        with repeating_in_thread(step, _QUIET_SECONDS, name="power", wake=self._wake):
            yield

    def turn_of(self, query: Query) -> Future[None] | None:
        """Returns None if a routed call may start now, or else the future of its turn.

        A call that cannot have its turn in time gets `OverBudgetError`, here or from the future.
        """
        count = query.count()
        if count <= 1 and not query.version.kind.is_always_bulk:
            return None
        seconds = query.seconds + query.route.candidate.seconds_for(count)
        price = self._joules_per_second.get(_model_of(query), self._spending.joules_per_cpu_second)
        now = self._now()
        bulk = _BulkCall(seconds, seconds * price, now + _patience_seconds(query, now), now)
        with self._lock:
            if not self._waiting and self._spare_joules(now) > 0:
                self._note_start(query, bulk)
                return None
            is_full = len(self._waiting) >= MAX_WAITING_CALLS
            is_full |= self._waiting_bytes >= self._max_waiting_bytes
            if is_full or now + self._backlog_seconds(now) > bulk.give_up_at:
                raise self._shed(now)
            if not self._waiting:
                self._wake.set()
            self._waiting[query] = bulk
            self._waiting_joules += bulk.joules
            self._waiting_bytes += query.call.held_bytes
            self._calls["delayed"] += 1
        return bulk.turn

    def note_job(self, result: JobResult) -> None:
        """Counts a backend's job, whether it was for bulk work or not."""
        with self._lock:
            self._spending.note(result)

    def note_end(self, query: Query, joules: float | None) -> None:
        """Counts a call out, with the joules of its receipt if it was answered."""
        if query not in self._running and query not in self._waiting:
            return
        with self._lock:
            if query in self._waiting:
                self._leave_line(query)
            elif bulk := self._running.pop(query, None):
                self._bulk_ended_at = self._now()
                self._unread_joules += (joules or 0.0) - bulk.joules
                if joules and bulk.seconds:
                    self._joules_per_second[_model_of(query)] = joules / bulk.seconds

    def has_plenty(self) -> bool:
        """Says whether there is energy for work that nobody waits for, such as a shadow's."""
        with self._lock:
            spare_joules = self._spare_joules(self._now())
            return not self._waiting and spare_joules > self._allowance.most_joules / 2

    def review(self, is_stopping: bool) -> float:
        """Starts or sheds the calls that are due, and returns how soon to do so again."""
        if self._now() - self._read_at >= _BUSY_SECONDS:
            self._read()
        with self._lock:
            due = self._take_due(self._now(), is_stopping)
            is_busy = bool(self._waiting) or self._has_unread_bulk()
        # A turn's callback takes the call's next steps, so it must not run under the lock.
        for turn, error in due:
            if error:
                turn.set_exception(error)
            else:
                turn.set_result(None)
        return _BUSY_SECONDS if is_busy else _QUIET_SECONDS

    def _read(self) -> None:
        cpu_seconds = self._spending.cpu_seconds()
        with self._lock:
            now = self._now()
            spent = self._spending.advance(cpu_seconds, now)
            self._allowance.settle(spent, now, self._has_unread_bulk())
            self._unread_joules = sum(bulk.joules for bulk in self._running.values())
            self._read_at = now

    def _has_unread_bulk(self) -> bool:
        return bool(self._running) or self._bulk_ended_at >= self._read_at

    def _take_due(
        self, now: float, is_stopping: bool
    ) -> list[tuple[Future[None], LabwattError | None]]:
        """Takes out of the line each call that is to start or to fail, and gives any error."""
        due: list[tuple[Future[None], LabwattError | None]] = []
        for query, bulk in list(self._waiting.items()):
            may_start = self._spare_joules(now) > 0
            if not (may_start or is_stopping or now >= bulk.give_up_at):
                continue
            self._leave_line(query)
            if not bulk.turn.set_running_or_notify_cancel():
                continue
            query.held_seconds = now - bulk.came_at
            if may_start:
                self._note_start(query, bulk)
                due.append((bulk.turn, None))
            elif is_stopping:
                due.append((bulk.turn, UnavailableError("This server is stopping: call again.")))
            else:
                due.append((bulk.turn, self._shed(now)))
        return due

    def _leave_line(self, query: Query) -> None:
        self._waiting_joules -= self._waiting.pop(query).joules
        self._waiting_bytes -= query.call.held_bytes

    def _note_start(self, query: Query, bulk: _BulkCall) -> None:
        self._running[query] = bulk
        self._unread_joules += bulk.joules

    def _spare_joules(self, now: float) -> float:
        return self._allowance.joules_at(now) - self._unread_joules

    def _backlog_seconds(self, now: float) -> float:
        """Returns how long it takes to earn what is owed, and what the waiting calls need."""
        return (self._waiting_joules - self._spare_joules(now)) / self._allowance.watts

    def _shed(self, now: float) -> OverBudgetError:
        self._calls["shed"] += 1
        seconds = min(max(_MIN_RETRY_SECONDS, self._backlog_seconds(now)), _MAX_RETRY_SECONDS)
        return OverBudgetError(
            f"The server is at its power budget of {self._allowance.watts:g} W: "
            f"send batches and images again in {math.ceil(seconds)} s.",
            seconds,
        )

    def problems(self) -> Iterator[str]:
        """Yields a sentence if the work that never waits has used a whole window's budget."""
        watts, now = self.status().average_watts, self._now()
        has_had_bulk = self._running or now - self._bulk_ended_at < self._window_seconds
        if watts > self._allowance.watts and not has_had_bulk:
            yield (
                f"Single specimens, shedding and upkeep alone draw {watts:.2g} W, so no batch or "
                f"image is answered: raise --power-budget from {self._allowance.watts:g} W."
            )

    def status(self) -> pb.PowerBudgetStatus:
        """Returns the budget and its use, for GetStatus."""
        with self._lock:
            return pb.PowerBudgetStatus(
                budget_watts=self._allowance.watts,
                window_seconds=self._window_seconds,
                average_watts=self._spending.average_watts(self._now()),
                energy_source=self._spending.source,
                waiting_calls=len(self._waiting),
                delayed_calls=self._calls["delayed"],
                shed_calls=self._calls["shed"],
            )

    def collect(self) -> Iterator[Metric]:
        """Yields the budget's metrics, for Prometheus."""
        status = self.status()
        yield GaugeMetricFamily(
            "labwatt_power_budget_watts",
            "The most that the server may average.",
            status.budget_watts,
        )
        average = GaugeMetricFamily(
            "labwatt_power_average_watts", "The server's power over the window.", labels=["source"]
        )
        average.add_metric([status.energy_source], status.average_watts)
        yield average
        yield GaugeMetricFamily(
            "labwatt_power_waiting_calls", "Bulk calls that wait for energy.", status.waiting_calls
        )
        calls = CounterMetricFamily(
            "labwatt_power_held_calls", "Bulk calls that the budget held back.", labels=["action"]
        )
        calls.add_metric(["delayed"], status.delayed_calls)
        calls.add_metric(["shed"], status.shed_calls)
        yield calls


def _model_of(query: Query) -> tuple[str, str]:
    return query.task, query.route.candidate.name


def _patience_seconds(query: Query, now: float) -> float:
    """Returns how long a call may wait. Half of its own time is left for answering it.

    Shedding a message would end its stream, and a stream that waits is read no further anyway.
    """
    call = query.call
    if not call.may_wait:
        return 0
    seconds = math.inf if call.is_streamed else MAX_DELAY_SECONDS
    return seconds if call.deadline is None else min(seconds, (call.deadline - now) / 2)
