"""How long a client waits for a server that has asked it to call again later."""

import logging
import random
import time

from labwatt_client.errors import CallError

log = logging.getLogger(__name__)

# Callers that were turned away together must not all come back together.
_JITTER = 0.2


class Patience:
    """The time that one call may still spend on waiting to be sent again."""

    def __init__(self, seconds: float) -> None:
        self._ends_at = time.monotonic() + seconds

    def pause_after(self, error: CallError) -> float:
        """Returns the seconds to wait before another attempt, or else raises the error."""
        if error.retry_after_seconds is None:
            raise error
        seconds = error.retry_after_seconds * random.uniform(1, 1 + _JITTER)
        if time.monotonic() + seconds > self._ends_at:
            raise error
        log.warning("The server is at its power budget, so this call waits %.0f s.", seconds)
        return seconds
