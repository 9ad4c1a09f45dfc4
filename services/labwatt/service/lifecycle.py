"""Starts a service, and tells it when to stop."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

import uvloop

from labwatt.service.logs import configure_logs
from labwatt.service.memory import collect_garbage_rarely

# `serve --split` sets this variable, and holds each child's standard input open while it lives.
SUPERVISED = "_LABWATT_SUPERVISED"
# It gives the gateway this one too, with the address of any `labwatt meter` that it has started.
SUPERVISED_METER = "_LABWATT_SUPERVISED_METER"
# A thread that is busy in Python makes the transport's thread wait this long at each of its steps.
_SWITCH_SECONDS = 0.00005


def run_service(name: str, serve: Callable[[asyncio.Event], Awaitable[None]]) -> NoReturn:
    """Runs `serve(stop)`, and ends the process when that returns.

    It should return soon after SIGTERM or SIGINT has set `stop`, with its files closed.
    """

    async def main() -> None:
        stop = asyncio.Event()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
        if os.getenv(SUPERVISED):
            threading.Thread(target=_stop_when_orphaned, daemon=True).start()
        await serve(stop)

    configure_logs(name)
    if sys.platform == "linux":
        # Under this policy, gRPC's threads do not interrupt each other at every wake-up.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    sys.setswitchinterval(_SWITCH_SECONDS)
    collect_garbage_rarely()
    uvloop.run(main())
    # Python's own exit would shut gRPC down, which ends calls that are on their way as CANCELLED.
    # When the connection simply closes they end as UNAVAILABLE, and clients try another replica.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def server_pid() -> int:
    """Returns the process from which all of this server's descend: any supervisor, or this one."""
    return os.getppid() if os.getenv(SUPERVISED) else os.getpid()


def _stop_when_orphaned() -> None:
    # The read returns only when the supervisor has gone, and its end of the pipe with it.
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
