"""The background thread in which meters are read, so that none can block a request."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from labwatt.core.background import repeating_in_thread

# USB meters refresh at this pace, and no real counter wraps twice within it.
TICK_SECONDS = 0.5

# A Bluetooth port can take far longer than this to fail, and must not delay a stop.
_STOP_SECONDS = 2


def ticking(tick: Callable[[], object], close: Callable[[], None]) -> AbstractContextManager[None]:
    """Calls `tick` at once and then regularly, and `close` at the end, all in one thread."""

    def step() -> None:
        tick()  # What it returns must not be taken to mean that there is more to do.

    return repeating_in_thread(
        step, TICK_SECONDS, name="energy", finish=close, join_seconds=_STOP_SECONDS
    )
