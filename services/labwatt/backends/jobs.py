"""Runs the jobs that have arrived from gateways, with the small ones for a model as one."""

from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from labwatt.backends import wire
from labwatt.backends.backend import Job, JobResult
from labwatt.backends.grouping import quick_groups, retry_alone_or_fail
from labwatt.backends.local import LocalBackend
from labwatt.backends.runtime import Output
from labwatt.backends.workers import check_deadline
from labwatt.core.errors import DeadlineError
from labwatt.energy.accountant import Accountant
from labwatt.service.method import Call
from labwatt_client.stubs import backend_pb2

if TYPE_CHECKING:
    from labwatt.service.tracing.tracer import Tracer

# Jobs are joined along this input. Training checks that no row's answer depends on its batch.
_ROWS = "features"


class _Order(NamedTuple):
    call: Call
    job: Job


class JobRunner:
    """Answers BackendService's Run calls. A job's failure is a result, and not a status."""

    def __init__(
        self, backend: LocalBackend, accountant: Accountant, tracer: "Tracer | None"
    ) -> None:
        self._tracer = tracer
        self._backend = backend
        self._accountant = accountant

    def run(self, calls: list[Call]) -> None:
        """Runs the quick jobs now, and queues the others."""
        orders = []
        for call in calls:
            try:
                job = wire.read_job(call.request.job)
                check_deadline(job.deadline)
            except Exception as error:
                self._report(call, error)
            else:
                orders.append((_Order(call, job), _joining_key(job), job.expected_seconds))
        for group in quick_groups(orders):
            self._start(group)

    def _start(self, group: Sequence[_Order]) -> None:
        try:
            result = self._backend.run(_joined([order.job for order in group]))
        except Exception as error:
            self._recover(group, error)
            return
        if isinstance(result, JobResult):
            self._respond(group, result)
            return
        if len(group) == 1:
            group[0].call.on_cancel(result.cancel)
        result.add_done_callback(partial(self._once_run, group))

    def _once_run(self, group: Sequence[_Order], running: Future[JobResult]) -> None:
        try:
            self._respond(group, running.result())
        except Exception as error:
            self._recover(group, error)

    def _recover(self, group: Sequence[_Order], error: Exception) -> None:
        retry_alone_or_fail(
            group, error, self._start, lambda order, _: self._report(order.call, error)
        )

    def _respond(self, group: Sequence[_Order], result: JobResult) -> None:
        output = result.output
        sizes, outputs = [1], [output]
        if len(group) > 1:
            sizes = [len(order.job.tensors[_ROWS]) for order in group]
            outputs = list(_parts(output, sizes))
        charges = self._accountant.charge_each(sizes, 0, result.cpu_seconds, output.device_seconds)
        for order, part, charge in zip(group, outputs, charges, strict=True):
            response = backend_pb2.RunResponse()
            wire.write_result(response.result, part, charge, result.cpu_seconds)
            self._send(order.call, response)

    def _report(self, call: Call, error: Exception) -> None:
        if isinstance(error, CancelledError):
            error = DeadlineError("The job was cancelled.")
        response = backend_pb2.RunResponse()
        wire.write_failure(response.result, error)
        self._send(call, response)

    def _send(self, call: Call, response: backend_pb2.RunResponse) -> None:
        """Answers a job, and adds a span to the trace of each of the gateway's calls in it."""
        if self._tracer:
            job, result = call.request.job, response.result
            attributes = {
                "labwatt.model": job.model,
                "labwatt.seconds.model": result.cpu_seconds + result.device_seconds,
            }
            for traceparent in job.traceparents:
                span = self._tracer.begin_answer(call.method_name, call.received_at, traceparent)
                span.end(attributes, result.error_reason)
        call.respond(response)


def _joining_key(job: Job) -> Hashable:
    """Returns what jobs must have in common to be joined. One that cannot be is like no other."""
    if job.explain or job.tensors.keys() != {_ROWS}:
        return id(job)
    return job.bundle, job.model


def _joined(jobs: Sequence[Job]) -> Job:
    if len(jobs) == 1:
        return jobs[0]
    return replace(
        jobs[0],
        tensors={_ROWS: np.concatenate([job.tensors[_ROWS] for job in jobs])},
        expected_seconds=sum(job.expected_seconds for job in jobs),
        deadline=None,
    )


def _parts(output: Output, sizes: Sequence[int]) -> Iterator[Output]:
    stop = 0
    for size in sizes:
        start, stop = stop, stop + size
        yield Output({name: rows[start:stop] for name, rows in output.tensors.items()})
