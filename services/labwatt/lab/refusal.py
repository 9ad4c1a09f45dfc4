"""Why a specimen is not scored."""

from dataclasses import dataclass
from enum import StrEnum, auto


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


@dataclass
class Refusal(Exception):
    """The reason why one specimen is not scored, which readers raise and callers receive.

    The message may quote a patient's value, so it must never be logged.
    """

    code: RefusalCode
    field: str
    message: str
    # What a schema file could say so that such a specimen is scored, for `train` to show.
    schema_line: str = ""

    def __str__(self) -> str:
        return self.message
