"""Starts a service, runs its chores, and tells it when to stop."""

import asyncio
import logging
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import uvloop

from labwatt.service.logs import configure_logs

log = logging.getLogger(__name__)

# Set by `serve --split`, which holds each child's standard input open for as long as it lives.
SUPERVISED = "_LABWATT_SUPERVISED"


def run_service(name: str, serve: Callable[[asyncio.Event], Awaitable[None]]) -> None:
    """Runs `serve(stop)`, which should return soon after SIGTERM or SIGINT has set `stop`."""

    async def main() -> None:
        stop = asyncio.Event()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
        if os.getenv(SUPERVISED):
            threading.Thread(target=_stop_when_orphaned, daemon=True).start()
        await serve(stop)

    configure_logs(name)
    if sys.platform == "linux":
        # gRPC's threads then no longer interrupt each other at every wake-up.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    uvloop.run(main())


def _stop_when_orphaned() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


@asynccontextmanager
async def repeating(chore: Callable[[], Awaitable[object]], seconds: float) -> AsyncIterator[None]:
    """Does the chore after every pause of `seconds`, whether or not the last one failed."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await chore()
            except Exception:
                log.exception("A background chore failed")

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
