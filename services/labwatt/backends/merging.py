"""Merges small jobs for one model into one RPC and one run. A lone job is never delayed."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from labwatt.backends.backend import Job, JobResult
from labwatt.backends.runtime import Output
from labwatt.backends.workers import INLINE_SECONDS
from labwatt.bundle.bundle import BundleId
from labwatt.core.errors import ModelError

# Jobs are joined along this input. Training checks that no row's answer depends on its batch.
_ROWS = "features"
_MAX_JOB_BYTES = 32_000
# Jobs wait while an earlier RPC is under way, but no longer than this, in case it is stuck.
_MAX_WAIT_SECONDS = 0.005

_Waiting = tuple[Job, asyncio.Future[JobResult]]


class Merger:
    """Sends the jobs that arrive during one RPC together in the next."""

    def __init__(self, call_backend: Callable[[Job], Awaitable[JobResult]]) -> None:
        self._call_backend = call_backend
        self._waiting: dict[tuple[BundleId, str], list[_Waiting]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def run(self, job: Job) -> Awaitable[JobResult]:
        """Returns the job's own rows and share of the charge, however it was sent."""
        rows = job.tensors.get(_ROWS)
        is_small = rows is not None and rows.nbytes <= _MAX_JOB_BYTES and not job.explain
        if not is_small or job.expected_seconds > INLINE_SECONDS:
            # A large job is sent alone, so that cancelling it reaches the backend.
            return self._call_backend(job)
        key, result = (job.bundle, job.model), asyncio.get_running_loop().create_future()
        if key not in self._waiting:
            self._waiting[key] = []
            self._spawn(self._send_while_any_wait(key))
        self._waiting[key].append((job, result))
        return result

    async def _send_while_any_wait(self, key: tuple[BundleId, str]) -> None:
        while waiting := self._waiting[key]:
            self._waiting[key] = []
            await asyncio.wait([self._spawn(self._send(waiting))], timeout=_MAX_WAIT_SECONDS)
        del self._waiting[key]

    async def _send(self, waiting: list[_Waiting]) -> None:
        jobs, results = zip(*waiting, strict=True)
        try:
            runs = _parts(await self._call_backend(_merged(jobs)), jobs)
            for result, run in zip(results, runs, strict=True):
                if not result.done():
                    result.set_result(run)
        except Exception as error:
            if isinstance(error, ModelError) and len(waiting) > 1:
                # One caller's row must not fail the others.
                await asyncio.gather(*(self._send([each]) for each in waiting))
            for result in results:
                if not result.done():
                    result.set_exception(error)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _merged(jobs: Sequence[Job]) -> Job:
    if len(jobs) == 1:
        return jobs[0]
    deadlines = [job.deadline for job in jobs if job.deadline is not None]
    return replace(
        jobs[0],
        tensors={_ROWS: np.concatenate([job.tensors[_ROWS] for job in jobs])},
        expected_seconds=sum(job.expected_seconds for job in jobs),
        deadline=max(deadlines) if len(deadlines) == len(jobs) else None,
    )


def _parts(run: JobResult, jobs: Sequence[Job]) -> Iterator[JobResult]:
    """Yields each job's rows of the merged run, and their share of its charge."""
    assert run.remote_charge
    counts, end = [len(job.tensors[_ROWS]) for job in jobs], 0
    total = sum(counts)
    for count in counts:
        start, end = end, end + count
        tensors = {name: rows[start:end] for name, rows in run.output.tensors.items()}
        yield JobResult(
            Output(tensors, run.output.device), 0.0, run.remote_charge.part(count / total)
        )
