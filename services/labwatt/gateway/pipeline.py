"""The one path that every answer takes: find the version, route, read, run, charge, audit.

The calls that have arrived together are grouped by model, and each group takes those steps once,
as arrays. Nothing here waits. A quick step runs on the calling thread, and a slow one is handed to
another, which carries on from there.
"""

import itertools
import logging
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import TYPE_CHECKING, Any

from labwatt.backends.backend import Backend, Job, JobResult
from labwatt.backends.grouping import retry_alone_or_fail
from labwatt.backends.runtime import Output
from labwatt.backends.workers import INLINE_SECONDS, Workers, check_deadline
from labwatt.core.background import InLoop
from labwatt.core.errors import (
    BackendDownError,
    DeadlineError,
    InputError,
    ModelError,
    OverloadedError,
    UnavailableError,
    drop_traceback,
)
from labwatt.energy.accountant import Accountant
from labwatt.gateway.answer import AnsweredCall
from labwatt.gateway.audit.log import AuditLog
from labwatt.gateway.catalog import Catalog
from labwatt.gateway.group import SMALL_SECONDS, Group, grouped
from labwatt.gateway.kinds.kind import Conclusion, Rows
from labwatt.gateway.metrics import Metrics
from labwatt.gateway.query import SECONDS_PER_BYTE, Query
from labwatt.gateway.shadow.shadows import Shadows
from labwatt.gateway.timing import SlowCalls
from labwatt.gateway.traces import CallTraces
from labwatt.gateway.version import ServedVersion
from labwatt.service.failures import failure_code, presentable

if TYPE_CHECKING:
    from labwatt.gateway.power.budget import PowerBudget

log = logging.getLogger(__name__)

MAX_REQUEST_ID_CHARACTERS = 128
# The calls that arrive next wait for these, so larger calls get only this much of each turn.
_TURN_SECONDS = 0.003

_NextStep = Callable[[Group, Any], None]


class Pipeline:
    """Answers calls from every API. It knows no transport, and never branches on a task's kind."""

    def __init__(
        self,
        catalog: Catalog,
        backends: Mapping[str, Backend],
        workers: Workers,
        accountant: Accountant,
        audit: AuditLog | None,
        in_loop: InLoop,
        shadows: Shadows,
    ) -> None:
        self.catalog = catalog
        self.backends = backends
        self.accountant = accountant
        self.audit = audit
        self.shadows = shadows
        self.metrics = Metrics(catalog.live)
        # A server sets these from its options.
        self.budget: PowerBudget | None = None
        self.traces: CallTraces | None = None
        self.slow_calls = SlowCalls()
        self._workers = workers
        self._in_loop = in_loop
        self._request_ids = map(f"{secrets.token_hex(6)}-{{}}".format, itertools.count(1))

    def answer(self, queries: Iterable[Query]) -> None:
        """Sees to it that each call is answered or failed, now or from another thread."""
        routed, traces = [], self.traces
        for query in queries:
            try:
                if traces:
                    traces.begin(query)
                if self._admit(query):
                    routed.append(query)
            except Exception as error:
                self._fail(query, error)
        self._start_within_budget(routed)

    def _admit(self, query: Query) -> bool:
        """Routes a call and returns True, or returns False if another thread is to do that."""
        if not query.request_id:
            query.request_id = next(self._request_ids)
        elif len(query.request_id) > MAX_REQUEST_ID_CHARACTERS:
            raise InputError(f"Keep request_id to {MAX_REQUEST_ID_CHARACTERS} characters.")
        caller = query.call.caller
        version = self.catalog.in_service(query.task, query.pinned_version, caller)
        if version:
            return self._route_or_hand_over(query, version)
        # The version may have to be read from the store first.
        finding = self.catalog.find_to_answer(
            query.task, query.pinned_version, caller, query.allows_trial()
        )
        self._in_loop(finding).add_done_callback(partial(self._once_found, query))
        return False

    def _once_found(self, query: Query, found: Future[ServedVersion]) -> None:
        try:
            if self._route_or_hand_over(query, found.result()):
                self._start_within_budget([query])
        except Exception as error:
            self._fail(query, error)

    def _route_or_hand_over(self, query: Query, version: ServedVersion) -> bool:
        query.version = version
        if query.translation_seconds <= INLINE_SECONDS:
            self._route(query)
            return True
        routing = self._workers.submit(
            partial(self._route_and_time, query), query.translation_seconds
        )
        query.wait_for(routing)
        routing.add_done_callback(partial(self._once_ready, query, self._start_within_budget))
        return False

    def _route_and_time(self, query: Query) -> None:
        """Routes a large call, whose translation other calls must not pay for as overhead."""
        started = time.thread_time()
        self._route(query)
        query.translation_cpu_seconds = time.thread_time() - started

    def _once_ready(
        self, query: Query, step: Callable[[list[Query]], None], work: Future[None]
    ) -> None:
        """Takes a call's next step, unless the work that it waited for failed or was dropped."""
        try:
            work.result()
        except Exception as error:
            self._fail(query, error)
        else:
            step([query])

    def _start_within_budget(self, queries: list[Query]) -> None:
        """Starts the calls that any power budget allows now. The others wait, or are shed."""
        if not self.budget:
            self._start(queries)
            return
        allowed = []
        for query in queries:
            try:
                if turn := self.budget.turn_of(query):
                    query.wait_for(turn)
                    turn.add_done_callback(partial(self._once_ready, query, self._start))
                else:
                    allowed.append(query)
            except Exception as error:
                self._fail(query, error)
        self._start(allowed)

    def _route(self, query: Query) -> None:
        """Picks a call's model. A small call is also unpacked, so that it can share a group."""
        version, call = query.version, query.call
        check_deadline(call.deadline)
        query.translate(version)
        query.settle_purpose()
        query.route = version.router.route(query.constraints)
        specimens = query.specimens
        if isinstance(specimens, Rows):
            seconds = specimens.seconds
        else:
            seconds = version.kind.reading_seconds(specimens)
        query.seconds = seconds = max(seconds, call.size_bytes * SECONDS_PER_BYTE)
        if seconds <= SMALL_SECONDS and not isinstance(specimens, Rows):
            query.specimens = version.kind.unpack(specimens) or specimens

    def _start(self, queries: Sequence[Query]) -> None:
        """Starts on the small calls first, and leaves what would take too long to the workers."""
        seconds_left = _TURN_SECONDS
        for group in grouped(queries):
            if group.is_small or group.seconds <= min(seconds_left, INLINE_SECONDS):
                seconds_left -= group.seconds
                self._attempt(self._read_and_run, group)
            else:
                self._attempt(self._hand_over, group)

    def _hand_over(self, group: Group) -> None:
        # A call that is not slow in itself is never shed for having come among many.
        may_shed = group.seconds > INLINE_SECONDS
        self._check_room(group)
        read = partial(self._read, group)
        reading = self._workers.submit(read, group.seconds, group.deadline, may_shed)
        self._after(reading, group, lambda *_: self._run(group))

    def _read_and_run(self, group: Group) -> None:
        self._read(group)
        self._run(group)

    def _read(self, group: Group) -> None:
        # The queue may have filled while the group waited for a worker.
        if not group.is_small:
            self._check_room(group)
        group.read()

    def _check_room(self, group: Group) -> None:
        """Sheds a slow call before it is read, if its model's queue could not take it now."""
        backend = self.backends.get(group.model.card.backend)
        if backend and group.model.seconds_for(group.queries[0].count()) > INLINE_SECONDS:
            backend.check_room()

    def _run(self, group: Group) -> None:
        """Has the backend run the model once, on the specimens of all the group's calls."""
        reading, card = group.reading, group.model.card
        if reading.explain and not card.explainable:
            raise group.version.router.cannot_explain(card.name)
        if not reading.tensors:
            self._conclude(group, JobResult(Output({}, device="")))
            return
        if card.backend not in self.backends:
            raise BackendDownError(
                f"{card.name} runs on the {card.backend} backend: "
                f"start the gateway with --{card.backend}."
            )
        seconds = group.model.seconds_for(reading.model_rows)
        job = Job(
            group.version.id, card.name, reading.tensors, reading.explain, seconds, group.deadline
        )
        if self.traces:
            job.traceparents = self.traces.begin_job(group)
        result = self.backends[card.backend].run(job)
        if isinstance(result, JobResult):
            self._conclude(group, result)
        elif seconds > INLINE_SECONDS:
            self._after(result, group, self._conclude)
        else:
            result.add_done_callback(partial(self._once_run_elsewhere, group))

    def _once_run_elsewhere(self, group: Group, result: Future[JobResult]) -> None:
        conclude = partial(self._attempt, _with_result, group, result, self._conclude)
        group.queries[0].call.resume(conclude)

    def _conclude(self, group: Group, result: JobResult) -> None:
        group.ran_at = time.monotonic()
        if self.traces:
            self.traces.end_job(group)
        if group.seconds <= INLINE_SECONDS:
            self._finish(group, result)
        else:
            finish = partial(self._attempt, self._finish, group, result)
            self._workers.submit(finish, group.seconds, may_shed=False)

    def _finish(self, group: Group, result: JobResult) -> None:
        """Turns the model's output into each call's results, and charges, audits and sends them."""
        queries, version, output = group.queries, group.version, result.output
        whole, conclusions = group.conclude(output)
        charges = self.accountant.charge_each(
            [len(each.labels) for each in conclusions],
            group.cpu_seconds,
            result.cpu_seconds,
            output.device_seconds,
            result.remote_charge,
        )
        answers = [
            AnsweredCall(
                query.request_id,
                query.call.caller.name,
                group.purpose,
                version,
                query.route,
                conclusion.reading,
                conclusion,
                charge,
                query.fails_if_refused,
            )
            for query, conclusion, charge in zip(queries, conclusions, charges, strict=True)
        ]
        try:
            if self.audit:
                self.audit.record(answers)
        except UnavailableError as error:
            for query in queries:
                self._fail(query, error)
            return
        # From here on nothing may raise, or the calls would be tried again and audited twice.
        try:
            self._count(group, result, whole, answers)
        except Exception:
            log.exception("Answers were given but not counted")
        for query, answer in zip(queries, answers, strict=True):
            try:
                query.respond(answer)
            except Exception as error:
                query.fail(presentable(error, query.request_id))
        if self.shadows.by_task:
            try:
                self.shadows.offer(queries, answers)
            except Exception:
                log.exception("Answers were given but not offered to the shadow")

    def _count(
        self, group: Group, result: JobResult, whole: Conclusion, answers: Sequence[AnsweredCall]
    ) -> None:
        """Tells the power budget, the logs, the traces and the counters of a group's answers."""
        queries, now = group.queries, time.monotonic()
        if self.budget:
            self.budget.note_job(result)
            for query, answer in zip(queries, answers, strict=True):
                self.budget.note_end(query, answer.charge.joules)
        # A group's calls are in the order of their coming, so the first is the slowest.
        if now - queries[0].call.received_at > self.slow_calls.threshold_seconds:
            self.slow_calls.note(group, result, now)
        if self.traces:
            self.traces.end(group, result, answers, now)
        self.metrics.count(answers, whole, group.stage_seconds(now))
        if self.audit:
            self.audit.drift.note(group.version, group.purpose, whole.reading)

    def _after(self, work: Future[Any], group: Group, step: _NextStep) -> None:
        """Takes the next step on the thread that finishes some slow work, unless it is dropped."""
        if len(group.queries) == 1:
            group.queries[0].wait_for(work)
        # A callback that named `work` would make a cycle with it, and keep the specimens in memory.
        work.add_done_callback(lambda done: self._attempt(_with_result, group, done, step))

    def _attempt(self, step: Callable[..., None], group: Group, *arguments: object) -> None:
        """Takes a step. If it fails, each call falls back, is tried alone, or gets the error."""
        try:
            step(group, *arguments)
        except UnavailableError as error:
            self._start([query for query in group.queries if self._falls_back(query, error)])
        except Exception as error:
            retry_alone_or_fail(group.queries, error, self._start, self._fail)

    def _falls_back(self, query: Query, error: UnavailableError) -> bool:
        """Routes a call among the models that are left, or else fails it and returns False."""
        if query.constraints.allow_fallback:
            router, failed = query.version.router, query.route.candidate
            query.models_down |= {failed.name}
            if isinstance(error, BackendDownError):
                query.models_down |= router.names_on(failed.card.backend)
            if route := router.fallback(query.constraints, query.models_down):
                query.route = route
                return True
        self._fail(query, error)
        return False

    def _fail(self, query: Query, error: Exception) -> None:
        if self.budget:
            self.budget.note_end(query, None)
        request_id = query.request_id[:MAX_REQUEST_ID_CHARACTERS]
        # Only a task that exists may become a metric's label, or callers could add any number.
        task = query.task if query.task in self.catalog.live else ""
        if self.traces:
            cause = "CANCELLED" if isinstance(error, CancelledError) else failure_code(error).reason
            self.traces.fail(query, request_id, task, cause)
        if isinstance(error, CancelledError):
            query.fail(DeadlineError("The call was cancelled, or its deadline passed."))
            drop_traceback(error)
            return
        status, reason = failure_code(error)
        self.metrics.count_failure(task, status)
        # Shedding load must stay cheap, so it is counted but not logged.
        if not isinstance(error, OverloadedError):
            # The message about a caller's mistake may quote their data, so it is left out.
            ours = isinstance(error, UnavailableError | ModelError)
            details = {"request_id": request_id, "caller": query.call.caller.name, "task": task}
            details |= {"reason": reason, "problem": str(error) if ours else ""}
            seconds = round(time.monotonic() - query.call.received_at, 6)
            log.warning("Call failed", extra=details | {"seconds": seconds})
        query.fail(presentable(error, request_id))
        drop_traceback(error)


def _with_result(group: Group, finished: Future[Any], step: _NextStep) -> None:
    step(group, finished.result())
