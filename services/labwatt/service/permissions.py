"""What a caller may do, once it is known who they are."""

from labwatt.core.errors import ForbiddenError
from labwatt.core.record import Record


class WebPageError(ForbiddenError):
    """An HTTP request may have been made by a web page, in its visitor's name."""


class TrialForbiddenError(ForbiddenError):
    """The caller may use the task, but may not try a version that is not in service."""


class Caller(Record):
    """Who made a call, and what they may do."""

    name: str
    # None means every task.
    tasks: frozenset[str] | None = None
    # Whether they may try versions that were never promoted or were rolled back.
    trials: bool = False

    def may_use(self, task: str) -> bool:
        """Says whether the caller may use the task."""
        return self.tasks is None or task in self.tasks

    def require(self, task: str) -> None:
        """Raises `ForbiddenError` unless the caller may use the task."""
        if not self.may_use(task):
            raise ForbiddenError(
                f"{self.name} may not use the task {task[:64]!r}: add it in the callers file."
            )

    def require_trials(self) -> None:
        """Raises `TrialForbiddenError` unless the caller may make trials."""
        if not self.trials:
            raise TrialForbiddenError(
                f"{self.name} may not try a version that is not in service: "
                "give that caller `trials = true` in the callers file."
            )


# Without a callers file, whoever is let in may do everything.
ANONYMOUS = Caller(name="anonymous", trials=True)
