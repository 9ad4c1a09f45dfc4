"""Works out which field a test's codings mean.

The bridge is told which orders feed a task. A Bundle may hold any, so here a local code such as GLU
must not let a blood test pass for a urine test.
"""

import re
from typing import NamedTuple

from labwatt.gateway.api.fhir.elements import Concept
from labwatt.lab.mapping.field_mapper import FieldMapper
from labwatt.lab.mapping.mapper import Mapper

# This is the coding system of labwatt's own answers.
ANSWER_SYSTEM = "urn:labwatt:answer"
_LOINC_SYSTEMS = {
    "",
    "LN",
    "http://loinc.org",
    "https://loinc.org",
    "urn:oid:2.16.840.1.113883.6.1",
}
_LOINC_CODE = re.compile(r"\d{1,7}-\d")


class CodeMatch(NamedTuple):
    """The codes under which a test goes to the value mapping, and the fields that they name."""

    codes: tuple[str, ...]
    # More than one means that the test's codings contradict each other.
    fields: list[FieldMapper]
    is_by_loinc: bool


def match_codes(concept: Concept, mapper: Mapper) -> CodeMatch:
    """Returns the codes that may be trusted, with LOINC's first. There is always at least one."""
    loinc, local = [], []
    for coding in concept.coding:
        code = coding.code.strip()
        looks_like_loinc = _LOINC_CODE.fullmatch(code)
        if looks_like_loinc and coding.system.rstrip("/") in _LOINC_SYSTEMS:
            loinc.append(code)
        elif code:
            # Another system's 5821-4 is not LOINC's, so it counts only together with its system.
            local += [] if looks_like_loinc else [code]
            local += [f"{coding.system}|{code}"] if coding.system else []
    if mapper.ignores(loinc + local):
        return CodeMatch((*loinc, *local), [], False)
    is_by_loinc = mapper.field_for(loinc) is not None
    if loinc:
        local = [code for code in local if _may_overrule_loinc(code, mapper, is_by_loinc)]
    codes = (*loinc, *local) or (f"({concept.text[:60] or 'no code'})",)
    fields = dict.fromkeys(mapper.field_for([code]) for code in codes)
    return CodeMatch(codes, [each for each in fields if each], is_by_loinc)


def _may_overrule_loinc(code: str, mapper: Mapper, is_loinc_known: bool) -> bool:
    """Returns whether a local code counts beside a LOINC code.

    It must be one that the site has listed, and not merely a field's name. If the field has LOINC
    codes too, then a test with an unknown one is another test.
    """
    target = mapper.field_for([code])
    if target is None:
        return True
    listed = mapper.listed_codes[target]
    has_own_loinc = any(map(_LOINC_CODE.fullmatch, listed))
    return code.casefold() in listed and (is_loinc_known or not has_own_loinc)
