"""Puts a case's observations and patient details in the terms of the site's value mapping."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from labwatt.bridge.cases import Case
from labwatt.bridge.comments import gives_another_value
from labwatt.bridge.hl7 import ERASED, read_time, unless_erased
from labwatt.bridge.observations import Observation, ResultStatus
from labwatt.lab.mapping.age import possible_days
from labwatt.lab.mapping.field_mapper import FieldMapper, ReportedValue
from labwatt.lab.mapping.inputs import (
    InterfaceWords,
    MappedFields,
    PatientDetails,
    ReportedResult,
    ResultState,
    map_fields,
)
from labwatt.lab.mapping.mapper import Mapper, ReportedPanel
from labwatt.lab.refusal import Refusal

_WORDS = InterfaceWords(
    interface="the bridge",
    mapping="the bridge's",
    result="an OBX",
    flags="OBX-8",
    birth_date="PID-7",
    collection_time="OBR-7",
)
_YEAR_OR_MONTH = re.compile(r"(\d{4})(\d\d)?", re.ASCII)
_STATES = {
    ResultStatus.DELETED: ResultState.DELETED,
    ResultStatus.PRELIMINARY: ResultState.PRELIMINARY,
    ResultStatus.DISPUTED: ResultState.DISPUTED,
}


def map_inputs(case: Case, mapper: Mapper) -> MappedFields:
    """Returns what the case's observations and patient details give for each field of a task."""
    results = [_reported(result, mapper) for result in _results(case)]
    inputs = map_fields(mapper, results, _reported_panels(case), _patient(case), _WORDS)
    for panel in case.panels.values():
        for code in panel.corrected_unseen:
            if code in inputs.unmapped:
                inputs.unmapped.remove(code)
                inputs.problems.append(
                    f"A correction came under the new code {code}: "
                    "add it to the bridge's `fields` or `ignore`."
                )
    return inputs


def _results(case: Case) -> Iterator[Observation]:
    for panel in case.panels.values():
        if not panel.cancelled:
            yield from panel.results.values()


def _reported(result: Observation, mapper: Mapper) -> ReportedResult:
    state = _STATES.get(result.status, ResultState.FINAL)
    target = mapper.field_for(result.codes)
    if target and state is ResultState.FINAL and _is_contradicted(result, target):
        state = ResultState.DISPUTED
    value = result.value if result.text else ReportedValue("")
    return ReportedResult(result.codes, value, state, result.invalid_flag)


def _reported_panels(case: Case) -> list[ReportedPanel]:
    panels = []
    for panel in case.panels.values():
        tests = [(result.codes, result.value) for result in panel.results.values()]
        # A value that was purged would look like one that was never reported.
        panels.append(ReportedPanel(panel.is_complete and not case.lost_values, tests))
    return panels


def _patient(case: Case) -> PatientDetails:
    return PatientDetails(
        sex=unless_erased(case.sex),
        has_birth_date=case.birth not in ("", ERASED),
        born=_days_of_birth(case.birth),
        collected=(case.collected,) if case.collected else (),
    )


def _days_of_birth(text: str) -> tuple[date, ...]:
    if born := read_time(text):
        return (born.date(),)
    if parts := _YEAR_OR_MONTH.fullmatch(text):
        with suppress(ValueError):
            return possible_days(parts[1], parts[2], None)
    return ()


def _is_contradicted(result: Observation, target: FieldMapper) -> bool:
    """Returns whether a comment on the result offers a different value."""
    for comment in result.comments:
        if gives_another_value(comment, result, target.field):
            return True
        # The comment may be in the site's own words, which only the mapping knows.
        offered = target.entry_for(ReportedValue(comment))
        try:
            if offered and offered.text and offered != target.entry_for(result.value):
                return True
        except Refusal:
            return False  # The value contradicts itself, and is refused for that when it is mapped.
    return False
