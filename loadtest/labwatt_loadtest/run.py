"""Runs a load test."""

import asyncio
import itertools
import selectors
import time
from collections.abc import Callable, Sequence
from functools import partial

import uvloop

from labwatt.core.errors import InputError
from labwatt_client import AsyncClient, CallError, pb
from labwatt_loadtest.counters import read_counters, spent_between
from labwatt_loadtest.log import RequestLog
from labwatt_loadtest.pacing import closed_loop, fixed_rate
from labwatt_loadtest.plan import Plan
from labwatt_loadtest.result import LoadRun, summarise
from labwatt_loadtest.senders import LoadRequest, call, sender


def run_load(
    connect: Callable[[], AsyncClient],
    requests: Sequence[LoadRequest],
    plan: Plan,
    stream_timeout_seconds: float = 30,
) -> LoadRun:
    """Sends the requests over and over as the plan says, and returns the run.

    `connect` should give a client that does not retry, since retries would hide errors. One request
    goes first and is not counted. If it fails, its `CallError` is raised.
    """
    if plan.stream and isinstance(requests[0], pb.DetectRequest):
        raise InputError("Images are not sent in streams: leave out --stream.")

    async def connected() -> LoadRun:
        async with connect() as client:
            await call(client, requests[0])
            return await _measure(client, requests, plan, stream_timeout_seconds)

    with asyncio.Runner(
        loop_factory=_precise_event_loop if plan.rate else uvloop.new_event_loop
    ) as loop:
        return loop.run(connected())


def send_once(connect: Callable[[], AsyncClient], request: LoadRequest) -> None:
    """Sends one request outside any run, and raises its `CallError` if it fails."""

    async def connected() -> None:
        async with connect() as client:
            await call(client, request)

    asyncio.run(connected())


def _precise_event_loop() -> asyncio.AbstractEventLoop:
    """Returns a loop that wakes on time.

    epoll and uvloop wake on whole milliseconds, which is an error as large as the latency itself.
    """
    return asyncio.SelectorEventLoop(selectors.SelectSelector())


async def _measure(
    client: AsyncClient, requests: Sequence[LoadRequest], plan: Plan, stream_timeout_seconds: float
) -> LoadRun:
    open_sender = partial(sender, client, plan.stream, stream_timeout_seconds)
    endless = itertools.cycle(requests)
    before = await read_counters(client)
    log, first_cpu_seconds = RequestLog(), time.process_time()
    if plan.rate:
        await fixed_rate(open_sender, endless, log, plan.rate, plan.duration)
    else:
        await closed_loop(open_sender, endless, log, plan.callers, plan.duration)
    seconds = time.perf_counter() - log.started_at
    cpu_seconds = time.process_time() - first_cpu_seconds
    try:
        spent = spent_between(before, await read_counters(client))
    except CallError:
        spent = None
    return LoadRun(summarise(requests[0].task, plan, log, seconds, cpu_seconds, spent), log)
