"""The states of an answer. The command's help lists them, so this module imports nothing."""

from enum import StrEnum, auto


class DeliveryState(StrEnum):
    """Where an answer stands with the LIS."""

    QUEUED = auto()
    # The answer was waiting in a backup that has been restored, so a newer one may have been sent.
    HELD = auto()
    DELIVERED = auto()
    REJECTED = auto()
    # The answer must no longer be sent: it was rejected and then replaced, or withdrawn while it
    # was queued.
    SUPERSEDED = auto()
    # The answer was made in a silent trial, and is never sent.
    RECORDED = auto()
