"""Repeats a piece of work in the background, on a thread or on the event loop.

A failure is logged, and the work is tried again after the usual pause.
"""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any

log = logging.getLogger(__name__)

# Starts a coroutine on an event loop from any thread, and returns the future of its result.
InLoop = Callable[[Coroutine[Any, Any, Any]], Future[Any]]


def in_running_loop() -> InLoop:
    """Returns a way for other threads to start coroutines on the loop that is running now."""
    return partial(asyncio.run_coroutine_threadsafe, loop=asyncio.get_running_loop())


@contextmanager
def repeating_in_thread(
    step: Callable[[], bool | None],
    pause_seconds: float,
    *,
    name: str,
    wake: threading.Event | None = None,
    finish: Callable[[], object] | None = None,
    join_seconds: float | None = None,
) -> Iterator[None]:
    """Calls `step` at once and then after every pause, for as long as the block lasts.

    A step that returns True has more to do, and is called again with no pause. Setting
    `wake` ends a pause early. `finish` is called last, on the same thread. Leaving the block waits
    for that thread, for at most `join_seconds` if that is given.
    """
    stopping, woken = threading.Event(), wake or threading.Event()

    def repeat() -> None:
        while not stopping.is_set():
            has_more = False
            with _logging_failure(name):
                has_more = bool(step())
            if not has_more:
                woken.wait(pause_seconds)
                woken.clear()
        if finish:
            finish()

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        woken.set()
        thread.join(join_seconds)


@asynccontextmanager
async def repeating(
    step: Callable[[], Awaitable[object]], pause_seconds: float, *, name: str
) -> AsyncIterator[None]:
    """Awaits `step` after every pause, for as long as the block lasts."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(pause_seconds)
            with _logging_failure(name):
                await step()

    task = asyncio.create_task(repeat(), name=name)
    try:
        yield
    finally:
        task.cancel()


@contextmanager
def _logging_failure(name: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("Background work failed", extra={"work": name})
