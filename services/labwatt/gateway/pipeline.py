"""The one path that every answer takes: find the version, read, route, run, charge, audit."""

import itertools
import logging
import secrets
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from labwatt.backends.backend import Backend, Job, JobResult
from labwatt.backends.runtime import Output
from labwatt.backends.workers import Workers
from labwatt.core.errors import (
    BackendDownError,
    InputError,
    ModelError,
    OverloadedError,
    UnavailableError,
)
from labwatt.energy.accountant import Accountant
from labwatt.gateway.answer import AnsweredCall
from labwatt.gateway.audit.log import AuditLog
from labwatt.gateway.catalog import Catalog
from labwatt.gateway.kinds.kind import Conclusion, Reading, TaskRequest
from labwatt.gateway.metrics import Metrics
from labwatt.gateway.routing import CandidateModel, Route
from labwatt.gateway.version import ServedVersion
from labwatt.service.failures import failure_code, presentable
from labwatt.service.permissions import Caller

log = logging.getLogger(__name__)

MAX_REQUEST_ID_CHARACTERS = 128

Encoded = TypeVar("Encoded")


class Pipeline:
    """Answers calls from every API. It knows no transport, and never branches on a task's kind."""

    def __init__(
        self,
        catalog: Catalog,
        backends: Mapping[str, Backend],
        workers: Workers,
        accountant: Accountant,
        audit: AuditLog | None,
    ) -> None:
        self.catalog = catalog
        self.backends = backends
        self.accountant = accountant
        self.audit = audit
        self.metrics = Metrics()
        self._workers = workers
        self._request_ids = map(f"{secrets.token_hex(6)}-{{}}".format, itertools.count(1))

    async def answer(
        self,
        request: TaskRequest,
        caller: Caller,
        deadline: float | None,
        encode: Callable[[Conclusion], Encoded],
    ) -> tuple[AnsweredCall, Encoded]:
        """Answers a call and audits it. Raises only `LabwattError`.

        `encode` turns the results into the API's own form. It is run here so that its CPU time is
        charged, and so that a large call is encoded off the event loop. `deadline` is on the
        monotonic clock.
        """
        request_id = request.request_id or next(self._request_ids)
        try:
            if len(request_id) > MAX_REQUEST_ID_CHARACTERS:
                raise InputError(f"Keep request_id to {MAX_REQUEST_ID_CHARACTERS} characters.")
            return await self._answer(request, request_id, caller, deadline, encode)
        except Exception as error:
            self._note_failure(error, request, request_id[:MAX_REQUEST_ID_CHARACTERS], caller)
            raise presentable(error, request_id) from None

    async def _answer(
        self,
        request: TaskRequest,
        request_id: str,
        caller: Caller,
        deadline: float | None,
        encode: Callable[[Conclusion], Encoded],
    ) -> tuple[AnsweredCall, Encoded]:
        started_at, constraints = time.perf_counter(), request.constraints
        version = await self.catalog.find_to_answer(
            request.task, request.version, caller, constraints.allow_trial
        )
        kind, work = version.kind, self._workers.run
        route = version.router.route(constraints)
        seconds = kind.reading_seconds(request)
        reading, reading_cpu_seconds = await work(lambda: kind.read(request), seconds, deadline)
        read_at = time.perf_counter()

        route, result = await self._run_or_fall_back(version, route, request, reading, deadline)
        output = result.output
        reading.findings.refusals |= output.refusals
        ran_at = time.perf_counter()

        def conclude() -> "tuple[Conclusion, Encoded]":
            conclusion = kind.conclude(reading, output, route.candidate.card)
            return conclusion, encode(conclusion)

        (conclusion, encoded), concluding_cpu_seconds = await work(conclude, seconds)
        charge = self.accountant.charge(
            reading_cpu_seconds + concluding_cpu_seconds, result.cpu_seconds, output.device_seconds
        )
        if result.remote_charge:
            charge += result.remote_charge

        call = AnsweredCall(request_id, caller.name, version, route, reading, conclusion, charge)
        if self.audit:
            self.audit.record(call)
        finished_at = time.perf_counter()
        self.metrics.count(call, read_at - started_at, ran_at - read_at, finished_at - ran_at)
        return call, encoded

    async def _run_or_fall_back(
        self,
        version: ServedVersion,
        route: Route,
        request: TaskRequest,
        reading: Reading,
        deadline: float | None,
    ) -> tuple[Route, JobResult]:
        down: set[str] = set()
        while True:
            try:
                return route, await self._run(version, route.candidate, reading, deadline)
            except UnavailableError as error:
                constraints = request.constraints
                down |= _down_after(error, route.candidate, version)
                fallback = constraints.allow_fallback and version.router.fallback(constraints, down)
                if not fallback:
                    raise
                route = fallback

    async def _run(
        self,
        version: ServedVersion,
        model: CandidateModel,
        reading: Reading,
        deadline: float | None,
    ) -> JobResult:
        card = model.card
        if reading.explain and not card.explainable:
            raise version.router.cannot_explain(card.name)
        if not reading.tensors:
            return JobResult(Output({}, device=""))
        if card.backend not in self.backends:
            raise BackendDownError(
                f"{card.name} runs on the {card.backend} backend: "
                f"start the gateway with --{card.backend}."
            )
        seconds = max(model.cost.seconds_alone, model.cost.seconds * reading.model_rows)
        job = Job(version.id, card.name, reading.tensors, reading.explain, seconds, deadline)
        return await self.backends[card.backend].run(job)

    def _note_failure(
        self, error: Exception, request: TaskRequest, request_id: str, caller: Caller
    ) -> None:
        # Only a task that exists may become a metric's label, or callers could add any number.
        task = request.task if request.task in self.catalog.live else ""
        status, reason = failure_code(error)
        self.metrics.count_failure(task, status)
        # Shedding load must stay cheap, so it is counted but not logged.
        if not isinstance(error, OverloadedError):
            # The message about a caller's mistake may quote their data, so it is left out.
            ours = isinstance(error, UnavailableError | ModelError)
            details = {"request_id": request_id, "caller": caller.name, "task": task}
            details |= {"reason": reason, "problem": str(error) if ours else ""}
            log.warning("Call failed", extra=details)


def _down_after(
    error: UnavailableError, failed: CandidateModel, version: ServedVersion
) -> set[str]:
    """Names the models that a failure rules out: the one that failed, or all of its backend's."""
    if not isinstance(error, BackendDownError):
        return {failed.name}
    models = version.router.candidates.values()
    return {model.name for model in models if model.card.backend == failed.card.backend}
