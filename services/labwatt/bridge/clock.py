"""The bridge's source of time."""

import time


class Clock:
    """The system's clocks. The bridge reads no others, so a test can give it one that it moves."""

    def now(self) -> float:
        """Returns the Unix time, for times that are stored in the queue or written in messages."""
        return time.time()

    def monotonic(self) -> float:
        """Returns seconds that never go back, for pauses that need not outlast the process."""
        return time.monotonic()
