"""The arithmetic of a power budget: joules are earned at a steady rate, and spent in bursts."""

# This share of a window's joules may be saved up, so a burst after a lull adds no more than that.
SAVED_SHARE = 0.05


class Allowance:
    """A token bucket of joules. It may be overdrawn, so that no piece of work is too large for it.

    All times are on one monotonic clock.
    """

    def __init__(self, watts: float, window_seconds: float, now: float) -> None:
        self.watts = watts
        self._window_joules = watts * window_seconds
        self.most_joules = SAVED_SHARE * self._window_joules
        self._joules = self.most_joules
        self._settled_at = now

    def joules_at(self, now: float) -> float:
        """Returns what may be spent at this time. It is negative while a debt is being repaid."""
        return self._joules + self.watts * (now - self._settled_at)

    def settle(self, spent_joules: float, now: float, was_by_choice: bool) -> None:
        """Takes off what was spent since the last settlement.

        Work that could have waited is repaid in full. Work that could not runs up no more debt than
        one window repays, or a long rush would hold everything else back for as long again.
        """
        joules = self.joules_at(now) - spent_joules
        if not was_by_choice:
            joules = max(joules, min(self._joules, -self._window_joules))
        self._joules, self._settled_at = min(joules, self.most_joules), now
