"""Maps a case's observations to a task's fields. The values stay text, for the gateway to read."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from labwatt.bridge.cases import Case
from labwatt.bridge.comments import gives_another_value
from labwatt.bridge.config import TaskMapping
from labwatt.bridge.hl7 import ERASED, read_time
from labwatt.bridge.observations import Observation, ResultStatus
from labwatt_client import pb

_DAYS_PER_YEAR = 365.25
_YEARS = {"", "a", "y", "yr", "yrs", "year", "years"}
_FINER_THAN_DAYS = {"h", "hr", "hrs", "hour", "hours", "min", "minute", "minutes"}


@dataclass
class MappedFields:
    """A task's fields, sorted by what the laboratory has sent for each.

    A field that is in none of these is known to have no value.
    """

    values: dict[str, tuple[str, str]] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    preliminary: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    # Each problem is a sentence that says why a field cannot be used.
    problems: list[str] = field(default_factory=list)
    # These observation codes are neither mapped to a field nor ignored.
    unmapped: list[str] = field(default_factory=list)


def map_inputs(case: Case, mapping: TaskMapping, task: pb.Task) -> MappedFields:
    """Returns what the case's observations and patient details give for each field of a task."""
    inputs = MappedFields()
    by_field = _results_by_field(inputs, case, mapping, task)
    units = {name.casefold(): unit for name, unit in mapping.units.items()}
    for each in task.fields:
        key = each.name.casefold()
        if key == mapping.age.casefold():
            _add_age(inputs, each, case)
        elif key == mapping.sex.casefold():
            if case.sex not in ("", "U", ERASED):
                inputs.values[each.name] = case.sex, ""
        elif each.name in by_field:
            _add_result(inputs, each, by_field[each.name], units.get(key))
        else:
            inputs.absent.append(each.name)
    return inputs


def unknown_fields(mapping: TaskMapping, task: pb.Task) -> list[str]:
    """Returns the field names that the mapping uses and the task does not have."""
    known = {each.name.casefold() for each in task.fields}
    named = {*mapping.fields.values(), *mapping.units, mapping.age, mapping.sex} - {""}
    return sorted(name for name in named if name.casefold() not in known)


def _results_by_field(
    inputs: MappedFields, case: Case, mapping: TaskMapping, task: pb.Task
) -> dict[str, list[Observation]]:
    """Returns the observations of each field, and notes in `inputs` those of unknown codes."""
    names = _names_by_code(mapping, task)
    # An LIS may send the bridge's own answers back with the laboratory's results.
    answer_codes = mapping.codes_for(task.name).model_dump().values()
    ignored = {code.casefold() for code in (*mapping.ignore, *answer_codes)}
    corrected_unseen: set[str] = set()
    for panel in case.panels.values():
        corrected_unseen.update(panel.corrected_unseen)
    by_field: dict[str, list[Observation]] = {}
    for result in _results(case):
        codes = [code.casefold() for code in result.codes]
        if not ignored.isdisjoint(codes):
            continue
        name = next((names[code] for code in codes if code in names), None)
        if name:
            by_field.setdefault(name, []).append(result)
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


def _names_by_code(mapping: TaskMapping, task: pb.Task) -> dict[str, str]:
    names = {each.name.casefold(): each.name for each in task.fields}
    codes = {code.casefold(): each.name for each in task.fields for code in each.codes}
    # A code that is mapped to no field of the task counts as unmapped.
    mapped = {
        code.casefold(): names.get(name.casefold(), "") for code, name in mapping.fields.items()
    }
    return names | codes | mapped


def _add_result(
    inputs: MappedFields, target: pb.Field, results: list[Observation], unit: str | None
) -> None:
    statuses = {result.status for result in results}
    values = {(result.text, result.unit or unit) for result in results if result.text}
    if ResultStatus.DELETED in statuses:
        inputs.deleted.append(target.name)
    elif ResultStatus.PRELIMINARY in statuses:
        inputs.preliminary.append(target.name)
    elif ResultStatus.DISPUTED in statuses or len(values) > 1 or _is_contradicted(results, target):
        inputs.problems.append(
            f"It is not clear which result for {target.name} holds: send one, as a correction."
        )
    elif flag := max(result.invalid_flag for result in results):
        inputs.problems.append(
            f"{target.name} is flagged {flag} in OBX-8, so it cannot be relied on: "
            "repeat the test, and send a correction."
        )
    elif values:
        text, unit = values.pop()
        if unit is None and target.kind == "number" and any(map(str.isdigit, text)):
            inputs.problems.append(
                f"{target.name} has no unit: send it in OBX-6, or add it to the bridge's `units`."
            )
        else:
            inputs.values[target.name] = text, unit or ""


def _is_contradicted(results: list[Observation], target: pb.Field) -> bool:
    """Returns whether a comment on one of the results offers a different value."""
    for result in results:
        if any(gives_another_value(each, result, target) for each in result.comments):
            return True
    return False


def _add_age(inputs: MappedFields, target: pb.Field, case: Case) -> None:
    if case.birth in ("", ERASED):
        return
    born = read_time(case.birth)
    if target.unit.casefold() in _FINER_THAN_DAYS:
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
        inputs.values[target.name] = _age(born.date(), case.collected, target.unit)


def _age(born: date, on: date, unit: str) -> tuple[str, str]:
    """Returns the age and its unit, which is days unless the field is in years.

    Years are completed years, with a fraction only for an infant.
    """
    days = (on - born).days
    if unit.casefold() not in _YEARS:
        return str(days), "d"
    years = on.year - born.year - ((on.month, on.day) < (born.month, born.day))
    return str(years) if years else f"{days / _DAYS_PER_YEAR:.4f}", "a"
