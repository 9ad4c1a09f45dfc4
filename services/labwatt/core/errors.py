"""Failures that a user or caller can act on. Each message names the cause and the fix."""


class LabwattError(Exception):
    """The base of every error that labwatt raises on purpose. Any other exception is a bug.

    The command line prints its message as one sentence, with no traceback.
    """


class InputError(LabwattError):
    """A file, option or request that cannot be used as it is."""

    @classmethod
    def from_os_error(cls, error: OSError) -> "InputError":
        """Puts the system's refusal to read or write a file into one sentence."""
        reason = error.strerror or str(error)
        if error.filename is None:
            return cls(f"Reading or writing failed ({reason}): put that right, and try again.")
        return cls(f"Cannot use {error.filename} ({reason}): check the path.")


class NotFoundError(LabwattError):
    """The task, version or model that was named does not exist."""


class BundleError(LabwattError):
    """A bundle that is damaged, or newer than this release."""


class NoRouteError(LabwattError):
    """No model meets the caller's constraints."""


class SchemaChangedError(LabwattError):
    """Packed specimens were laid out for another schema than the one that would read them."""


class UnavailableError(LabwattError):
    """Something that the answer needs is down; the same call may succeed later."""


class BackendDownError(UnavailableError):
    """A whole backend is down, and with it all of its models."""


class OverloadedError(LabwattError):
    """A queue is full, or a call is past a stated limit."""


class OverBudgetError(OverloadedError):
    """The server is at its power budget, and asks for bulk work to be sent again later."""

    def __init__(self, message: str, retry_after_seconds: float = 1.0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class DeadlineError(LabwattError):
    """The caller's deadline passed before the model ran."""


class ModelError(LabwattError):
    """A runtime failed, or returned something that is not a result."""


class UnauthenticatedError(LabwattError):
    """The caller is not known."""


class ForbiddenError(LabwattError):
    """The caller is known, but may not use this task."""


def drop_traceback(error: BaseException) -> None:
    """Cuts a kept error off from its frames, which would hold a whole request in a cycle."""
    error.__traceback__ = error.__context__ = error.__cause__ = None
