"""The background thread in which meters are read, so that none can block a request."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# USB meters refresh at this pace, and no real counter wraps twice within it.
TICK_SECONDS = 0.5

_log = logging.getLogger(__name__)


@contextmanager
def ticking(tick: Callable[[], object], close: Callable[[], None]) -> Iterator[None]:
    """Calls `tick` at once and then regularly, and `close` at the end, all in one thread."""
    stopping = threading.Event()

    def run() -> None:
        while not stopping.is_set():
            try:
                tick()
            except Exception:
                _log.exception("Energy accounting failed")
            stopping.wait(TICK_SECONDS)
        close()

    thread = threading.Thread(target=run, name="energy", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(timeout=2)  # a Bluetooth port can take far longer to fail
