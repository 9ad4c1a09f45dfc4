"""Why something is not in a review's figures. The values are the words of the page and the JSON."""

from enum import StrEnum


class LeftOut(StrEnum):
    """Why an answer for care is not counted."""

    NO_ID = "no specimen id"
    ROW_NUMBER = "row number for an id"
    SHARED_NAME = "name shared by different images"
    EARLIER = "not the last answer"
    WITHDRAWN = "withdrawn"
    NOT_GIVEN = "scored but not given"
    SILENT_TRIAL = "silent trial"
    REFUSED_BY_CALLER = "refused by the caller"
    OTHER_CLASSES = "version with other classes"


class NoOutcome(StrEnum):
    """Why a specimen that was answered has no outcome."""

    CONFLICT = "conflicting outcomes"
    REUSED_ID = "id used for several specimens"
    NO_RESULT = "no result yet"
    NOT_LISTED = "not in the table"


class UnusedRow(StrEnum):
    """Why a row of the table of outcomes is not used."""

    NO_ID = "no specimen id"
    DAMAGED_ID = "id damaged by a spreadsheet"
    REUSED_ID = "id used for several specimens"
    NOT_ANSWERED = "no answer counted in the period"
    NO_RESULT = "no result yet"
    CONFLICT = "conflicting outcomes"
    REPEAT = "repeats an earlier row"
