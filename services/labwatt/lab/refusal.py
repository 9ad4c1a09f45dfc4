"""Why a specimen gets no label."""

from dataclasses import dataclass
from enum import StrEnum, auto

# An indeterminate answer's message begins with this, for the ways in that give only the message.
INDETERMINATE_PREFIX = "Indeterminate: "


class RefusalCode(StrEnum):
    """The kinds of refusal. They mirror `labwatt.v1.RefusalCode`, which documents each."""

    UNKNOWN_FIELD = auto()
    DUPLICATE_FIELD = auto()
    MISSING_REQUIRED = auto()
    UNREADABLE_VALUE = auto()
    UNKNOWN_UNIT = auto()
    SUSPECT_UNIT = auto()
    IMPLAUSIBLE_VALUE = auto()
    NO_DATA = auto()
    UNREADABLE_IMAGE = auto()
    TOO_LARGE = auto()
    UNSUITABLE_IMAGE = auto()
    OUT_OF_REACH = auto()
    TOO_MANY_MISSING = auto()
    UNLIKE_TRAINING = auto()
    INDETERMINATE = auto()
    UNREADABLE_SPECTRUM = auto()
    UNSUITABLE_SPECTRUM = auto()


@dataclass
class Refusal(Exception):
    """The reason why one specimen gets no label, which readers raise and callers receive.

    The message may quote a patient's value, so it must never be logged.
    """

    code: RefusalCode
    field: str
    message: str
    # What a schema file could say so that such a specimen is scored, for `train` to show.
    schema_line: str = ""
    # An indeterminate specimen was scored, and this is its probability. No other has one.
    probability: float | None = None

    @classmethod
    def indeterminate(cls, probability: float, rule_out: float, rule_in: float) -> "Refusal":
        """Returns the answer for a probability in the grey zone between these two cutoffs."""
        message = (
            f"{INDETERMINATE_PREFIX}the probability {probability:.4f} is too high to rule out "
            f"(below {rule_out:.4f}) and too low to rule in (from {rule_in:.4f})."
        )
        return cls(RefusalCode.INDETERMINATE, "", message, probability=probability)

    def __str__(self) -> str:
        return self.message
