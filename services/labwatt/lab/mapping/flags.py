"""Applies the flags of HL7 table 0078, which FHIR calls interpretations, to a reported value."""

import re

# Indeterminate, equivocal, insufficient evidence, a failed quality control, and cytotoxic or
# anti-complementary substances.
_INVALIDATING_FLAGS = {"IND", "E", "IE", "QCF", "TOX", "AC"}
_OFF_SCALE_FLAGS = {"<", ">"}
_UNDECIDED_WORDS = {"indeterminate", "equivocal", "inconclusive"}
_STARTS_AS_NUMBER = re.compile(r"[<>=]* ?[-+]?[.,]?\d")
# These are conditions of a specimen, from HL7 table 0493: contaminated, and not received.
UNFIT_CONDITIONS = {"CON", "SNR"}


def with_off_scale_sign(text: str, flags: set[str]) -> str:
    """Returns an off-scale number as a bound. A grade such as `4+` or `TNTC` is left as it is.

    A sign with no number, or against the value's own sign, gives text that the gateway refuses.
    """
    for sign in sorted(flags & _OFF_SCALE_FLAGS):
        is_grade = bool(text) and (text.endswith("+") or not _STARTS_AS_NUMBER.match(text))
        if not (is_grade or text.startswith(sign)):
            text = sign + text
    return text


def invalid_flag(text: str, flags: set[str]) -> str:
    """Returns the flag that makes the value unusable, or an empty string.

    If the value is itself "indeterminate", the flag adds nothing, and the model may know that word.
    """
    if text.casefold() in _UNDECIDED_WORDS:
        return ""
    return min(flags & _INVALIDATING_FLAGS, default="")
