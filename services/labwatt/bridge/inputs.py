"""Maps a case's observations to a task's fields. The values stay text, for the gateway to read."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from labwatt.bridge.cases import Case
from labwatt.bridge.comments import gives_another_value
from labwatt.bridge.hl7 import ERASED, read_time, unless_erased
from labwatt.bridge.observations import Observation, ResultStatus
from labwatt.lab.mapping.age import age_on, is_finer_than_days
from labwatt.lab.mapping.field_mapper import FieldMapper, MappedValue, ReportedValue
from labwatt.lab.mapping.mapper import Mapper, ReportedPanel
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field
from labwatt.lab.words import word_key

UNKNOWN_SEX = "U"


@dataclass
class MappedFields:
    """A task's fields, sorted by what the laboratory has sent for each.

    A field that is in none of these is known to have no value.
    """

    values: dict[str, tuple[str, str]] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    # These fields were not reported, and have the value that the mapping gives to their absence.
    assumed: list[str] = field(default_factory=list)
    preliminary: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    # Each problem is a sentence that says why a field cannot be used.
    problems: list[str] = field(default_factory=list)
    # These observation codes are neither mapped to a field nor ignored.
    unmapped: list[str] = field(default_factory=list)
    # Each of these is a sentence that says how the site's mapping gave a field its value.
    translations: list[str] = field(default_factory=list)

    def put(self, name: str, value: MappedValue, reported: str) -> None:
        """Gives a field its value. `reported` says what the laboratory sent."""
        if value.text:
            self.values[name] = value.text, value.unit
        if value.is_translated and word_key(value.text) != word_key(reported):
            self.translations.append(f"{name} ({reported}) was read as {value.text or 'missing'}.")


def map_inputs(case: Case, mapper: Mapper) -> MappedFields:
    """Returns what the case's observations and patient details give for each field of a task."""
    inputs = MappedFields()
    by_field = _results_by_field(inputs, case, mapper)
    when_absent = mapper.absent_values(_reported_panels(case))
    for each in mapper.fields:
        name = each.field.name
        if each is mapper.age:
            _add_age(inputs, each.field, case)
        elif each is mapper.sex:
            _add_sex(inputs, each, unless_erased(case.sex))
        elif each in by_field:
            _add_result(inputs, each, by_field[each])
        elif name in when_absent:
            inputs.put(name, when_absent[name], "not reported")
            inputs.assumed.append(name)
        else:
            inputs.absent.append(name)
    return inputs


def _results_by_field(
    inputs: MappedFields, case: Case, mapper: Mapper
) -> dict[FieldMapper, list[Observation]]:
    """Returns the observations of each field, and notes in `inputs` those of unknown codes."""
    corrected_unseen: set[str] = set()
    for panel in case.panels.values():
        corrected_unseen.update(panel.corrected_unseen)
    by_field: dict[FieldMapper, list[Observation]] = {}
    for result in _results(case):
        if mapper.ignores(result.codes):
            continue
        if target := mapper.field_for(result.codes):
            by_field.setdefault(target, []).append(result)
        elif result.codes[0] in corrected_unseen:
            inputs.problems.append(
                f"A correction came under the new code {result.codes[0]}: "
                "add it to the bridge's `fields` or `ignore`."
            )
        else:
            inputs.unmapped.append(result.codes[0])
    return by_field


def _results(case: Case) -> Iterator[Observation]:
    for panel in case.panels.values():
        if not panel.cancelled:
            yield from panel.results.values()


def _reported_panels(case: Case) -> list[ReportedPanel]:
    panels = []
    for panel in case.panels.values():
        tests = [(result.codes, result.value) for result in panel.results.values()]
        # A value that was purged would look like one that was never reported.
        panels.append(ReportedPanel(panel.is_complete and not case.lost_values, tests))
    return panels


def _add_result(inputs: MappedFields, target: FieldMapper, results: list[Observation]) -> None:
    name, statuses = target.field.name, {result.status for result in results}
    if ResultStatus.DELETED in statuses:
        inputs.deleted.append(name)
        return
    if ResultStatus.PRELIMINARY in statuses:
        inputs.preliminary.append(name)
        return
    unclear = f"It is not clear which result for {name} holds: send one, as a correction."
    try:
        if ResultStatus.DISPUTED in statuses or _is_contradicted(results, target):
            inputs.problems.append(unclear)
        elif flag := max(result.invalid_flag for result in results):
            inputs.problems.append(
                f"{name} is flagged {flag} in OBX-8, so it cannot be relied on: "
                "repeat the test, and send a correction."
            )
        elif mapped := {target.map(each.value): each.value for each in results if each.text}:
            if len({(value.text, value.unit) for value in mapped}) > 1:
                inputs.problems.append(unclear)
            else:
                value, reported = mapped.popitem()
                inputs.put(name, value, str(reported))
    except Refusal as refusal:
        inputs.problems.append(refusal.message)


def _is_contradicted(results: list[Observation], target: FieldMapper) -> bool:
    """Returns whether a comment on one of the results offers a different value."""
    for result in results:
        for comment in result.comments:
            if gives_another_value(comment, result, target.field):
                return True
            # The comment may be in the site's own words, which only the mapping knows.
            offered = target.entry_for(ReportedValue(comment))
            if offered and offered.text and offered != target.entry_for(result.value):
                return True
    return False


def _add_sex(inputs: MappedFields, target: FieldMapper, sex: str) -> None:
    as_sent = MappedValue("" if sex == UNKNOWN_SEX else sex)
    inputs.put(target.field.name, target.entry_for(ReportedValue(sex)) or as_sent, sex)


def _add_age(inputs: MappedFields, target: Field, case: Case) -> None:
    if case.birth in ("", ERASED):
        return
    born = read_time(case.birth)
    if is_finer_than_days(target.unit):
        inputs.problems.append(
            f"{target.name} is in {target.unit}, and the bridge counts only days: "
            "send it in an OBX, and remove `age` from the configuration."
        )
    elif born is None or case.collected is None or case.collected < born.date():
        inputs.problems.append(
            f"{target.name} cannot be worked out: send the day of birth in PID-7 "
            "and a later time of collection in OBR-7."
        )
    else:
        inputs.values[target.name] = age_on(born.date(), case.collected, target.unit)
