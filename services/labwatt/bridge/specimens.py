"""Reads from SPM, SAC and OBR whether a specimen is a patient's, and fit to be scored."""

from collections.abc import Sequence
from enum import StrEnum, auto

from labwatt.bridge.hl7 import Segment, component, unless_erased
from labwatt.lab.mapping.flags import UNFIT_CONDITIONS

_PATIENT_ROLES = {"", "P", "PAT", "PATIENT"}
# HL7 table 0369: blind samples, calibrators, controls, pools, proficiency tests and replicates.
_OTHER_ROLES = set("BCEFGLOQRV")
# HL7 table 0492: the specimen is inappropriate for the test.
_INAPPROPRIATE = "I"


class UnfitReason(StrEnum):
    """Why a specimen's results must not be scored."""

    NOT_A_PATIENTS = auto()
    UNKNOWN_ROLE = auto()
    REJECTED = auto()


def why_unfit(request: Segment, specimens: Sequence[Segment]) -> UnfitReason | None:
    """Returns why an order's specimen must not be scored, or None if it may be.

    `specimens` are the order's SPM and SAC segments. Before HL7 2.5, the role is in OBR-15.
    """
    sources = [request.text(15, 7), *(each.text(6, 7) for each in specimens if each.name == "SAC")]
    roles = {source.partition("&")[0].upper() for source in sources} & _OTHER_ROLES
    described = [each for each in specimens if each.name == "SPM"]
    for specimen in described:
        roles |= _codes(specimen, 11)
    if roles & _OTHER_ROLES:
        return UnfitReason.NOT_A_PATIENTS
    if any(map(_is_rejected, described)):
        return UnfitReason.REJECTED
    return UnfitReason.UNKNOWN_ROLE if roles - _PATIENT_ROLES else None


def _is_rejected(specimen: Segment) -> bool:
    # A reason may be given in words alone, with no code.
    has_reason = bool(unless_erased(specimen.raw(21).strip("^~& ")))
    is_inappropriate = _INAPPROPRIATE in _codes(specimen, 23)
    return has_reason or is_inappropriate or bool(_codes(specimen, 24) & UNFIT_CONDITIONS)


def _codes(segment: Segment, field: int) -> set[str]:
    return {unless_erased(component(each, 1)).upper() for each in segment.repeats(field)}
