"""Why a call was made, which tells answers about patients from all the others."""

from enum import StrEnum


class Purpose(StrEnum):
    """Why a call was made. The values are the words of the audit log."""

    CARE = "care"
    # A version that is not in service answered, and the caller gave no other purpose.
    TRIAL = "trial"
    VERIFICATION = "verification"
    LOAD_TEST = "load test"
    # A candidate scored a copy of a call for care. No caller saw the answer.
    SHADOW = "shadow"


# `verify` and `loadtest` of every release send these request ids. In a log of format 1, which has
# no `purpose`, they are the only mark.
PURPOSE_BY_REQUEST_ID = {"verify": Purpose.VERIFICATION, "loadtest": Purpose.LOAD_TEST}
