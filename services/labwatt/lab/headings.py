"""Finds the field, and the unit, that a name such as `CRP (mg/L)` stands for.

Training takes a field's name from the start of its heading and its unit from the end. Every API
and file takes a name apart by the same rule, so no bundle has to store its headings.
"""

from collections.abc import Mapping, Sequence

from labwatt.lab.measures import is_unit
from labwatt.lab.names import fold, quoted, split_brackets
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Field, Schema
from labwatt.lab.units import Units


def position_named(heading: str, positions_by_key: Mapping[str, int]) -> int | None:
    """Looks a heading up whole, and then without its brackets. The keys are folded names."""
    position = positions_by_key.get(fold(heading))
    if position is None:
        return positions_by_key.get(fold(split_brackets(heading)[0]))
    return position


def unknown_field_refusal(name: str) -> Refusal:
    """Returns the refusal for a name that stands for no field of the task."""
    message = f"The task has no field {quoted(name)}: correct the name, or leave it out."
    return Refusal(RefusalCode.UNKNOWN_FIELD, name, message)


def unit_in_heading(heading: str, field: Field) -> str:
    """Returns the unit in which a heading says that this field's numbers are, if it says so.

    Raises `Refusal` if its brackets hold a unit that does not convert, or are no unit at all.
    """
    key, unit = fold(heading), split_brackets(heading)[1]
    if not unit or unit == field.unit:
        return unit
    # Brackets may be part of a name or a code, as in `Protein (CSF)`.
    if key == fold(field.name) or (key in map(fold, field.codes) and not is_unit(unit)):
        return ""
    if field.words:
        if is_unit(unit):
            return ""
        raise _other_test_refusal(heading, field)
    try:
        Units(field.name, field.unit, field.analyte).conversion_from(unit)
    except Refusal:
        if is_unit(unit):
            raise
        raise _other_test_refusal(heading, field) from None
    return unit


def _other_test_refusal(heading: str, field: Field) -> Refusal:
    problem = f"{quoted(heading)} may be another test than {quoted(field.name)}"
    condition = "it is the same"
    if field.unit:
        problem += f", and no conversion from {quoted(split_brackets(heading)[1])} is known"
        condition += f" test in {field.unit}"
    message = f"{problem}: rename it if {condition}, or else remove it."
    return Refusal(RefusalCode.UNKNOWN_FIELD, heading, message)


def unit_of_value(name: str, unit: str, field: Field) -> str:
    """Returns the unit of a value that was sent under `name` with `unit`, which may be empty.

    Raises `Refusal` as `unit_in_heading` does, and if the name and the value disagree.
    """
    in_heading, unit = unit_in_heading(name, field), unit.strip()
    # A field that is called `Neutrophils (10^9/L)` has no other name under which to take /uL.
    if not (in_heading and unit) or fold(name) == fold(field.name):
        return unit or in_heading
    if not Units(field.name, field.unit, field.analyte).are_equal(in_heading, unit):
        message = f"{quoted(name)} was sent with the unit {quoted(unit)}: state one unit."
        raise Refusal(RefusalCode.UNKNOWN_UNIT, field.name, message)
    return unit


def headings_by_field(headings: Sequence[str], schema: Schema) -> dict[int, list[int]]:
    """Returns the indexes of the headings that stand for each field, by the field's position.

    A heading gives way to another if training left it out, or if it cannot be read as the field,
    as `Neutrophils (%)` cannot for a count. Where several remain, the field was given twice.
    """
    positions_by_key = schema.columns_by_key()
    found: dict[int, list[int]] = {}
    for index, heading in enumerate(headings):
        if (position := position_named(heading, positions_by_key)) is not None:
            found.setdefault(position, []).append(index)

    left_out = set(map(fold, schema.left_out))
    for position, indexes in found.items():
        if len(indexes) > 1:
            kept = [index for index in indexes if fold(headings[index]) not in left_out]
            suitable = [index for index in kept if _suits(headings[index], schema.fields[position])]
            found[position] = suitable or indexes
    return found


def _suits(heading: str, field: Field) -> bool:
    try:
        unit_in_heading(heading, field)
    except Refusal:
        return False
    return True
