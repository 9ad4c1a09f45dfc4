"""The two ways to apply load: callers that wait for answers, and arrivals that do not."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager

from labwatt_loadtest.log import NOT_SENT, RequestLog
from labwatt_loadtest.plan import MAX_IN_FLIGHT
from labwatt_loadtest.senders import LoadRequest, Send

OpenSender = Callable[[], AbstractAsyncContextManager[Send]]
# A late request may still leave this long after the end of the run.
_GRACE_SECONDS = 1.0


async def closed_loop(
    open_sender: OpenSender,
    requests: Iterator[LoadRequest],
    log: RequestLog,
    callers: int,
    seconds: float,
) -> None:
    """Runs callers that each send a request as soon as their last is answered, and at least one."""
    ends_at = log.started_at + seconds

    async def caller() -> None:
        async with open_sender() as send:
            due_at = time.perf_counter()
            while True:
                await log.record(send, next(requests), due_at)
                due_at = time.perf_counter()
                if due_at >= ends_at:
                    return

    await asyncio.gather(*(caller() for _ in range(callers)))


async def fixed_rate(
    open_sender: OpenSender,
    requests: Iterator[LoadRequest],
    log: RequestLog,
    rate: float,
    seconds: float,
) -> None:
    """Sends evenly spaced requests, whether or not the earlier ones have been answered.

    Latency runs from when a request was due, so a stall counts against every request that it held
    up. This avoids coordinated omission.
    """
    ends_at = log.started_at + seconds
    planned = math.ceil(round(rate * seconds, 6))
    slots = asyncio.Semaphore(MAX_IN_FLIGHT)

    async with open_sender() as send, asyncio.TaskGroup() as in_flight:

        async def send_one(due_at: float) -> None:
            log.lateness_seconds.append(time.perf_counter() - due_at)
            await log.record(send, next(requests), due_at)
            slots.release()

        for sent in range(planned):
            due_at = log.started_at + sent / rate
            await asyncio.sleep(due_at - time.perf_counter())
            log.reached_max_in_flight |= slots.locked()
            await slots.acquire()
            if time.perf_counter() > ends_at + _GRACE_SECONDS:
                log.errors[NOT_SENT] = planned - sent
                break
            in_flight.create_task(send_one(due_at))
        await asyncio.sleep(ends_at - time.perf_counter())
