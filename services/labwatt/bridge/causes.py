"""Why the bridge refuses a specimen or withdraws an answer, in words for metrics and the audit."""

from enum import StrEnum


class Cause(StrEnum):
    """A kind of reason. Unlike the sentence that the LIS is sent, it never quotes a value."""

    WRONG_PATIENT = "wrong patient"
    CANCELLED = "cancelled"
    NOT_A_PATIENTS = "not a patient's"
    DELETED = "result deleted"
    OPERATOR = "operator"
    # The results changed, and the gateway could not score them in time.
    OUTDATED = "outdated"
    # The gateway refused the specimen, and has audited that itself.
    GATEWAY_REFUSAL = "gateway refusal"

    UNFIT = "unfit specimen"
    TWO_PATIENTS = "two patients"
    POOLING = "orders cannot be pooled"
    UNUSABLE_VALUE = "unusable value"
    UNMAPPED_CODE = "unmapped code"
    INCOMPLETE = "incomplete panel"
    GATEWAY_ERROR = "gateway error"


# These are the causes for which the bridge itself may refuse a specimen that it has never answered.
OWN_REFUSAL_CAUSES = (
    *(Cause.UNFIT, Cause.TWO_PATIENTS, Cause.POOLING, Cause.UNUSABLE_VALUE),
    *(Cause.UNMAPPED_CODE, Cause.INCOMPLETE, Cause.GATEWAY_ERROR),
)
