"""Finds what a training table holds in place of results, and tells the user what is made of it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from labwatt.core.arrays import Floats, Floats32, Integers
from labwatt.files.dataset import Dataset
from labwatt.lab.guard.limits import limits_of
from labwatt.lab.guard.other_units import second_unit_in_training
from labwatt.lab.guard.values import ValueCheck, ValueStatus
from labwatt.lab.measures import is_concentration
from labwatt.lab.names import listed, quoted
from labwatt.lab.schema import Field
from labwatt.training.schema.placeholders import find_placeholders
from labwatt.training.schema.ranges import fit_field, impossible_values


def cleaned(dataset: Dataset) -> Dataset:
    """Returns the dataset with its fields fitted, and its codes for "not done" read as missing.

    The matrix is changed in place. Other impossible values stay in it, so that their rows are
    refused when they are held out.
    """
    fields, notices = [], list(dataset.notices)
    for position, field in enumerate(dataset.schema.fields):
        column = dataset.features[:, position]
        field = fit_field(_without_placeholders(field, column, dataset.labels, notices), column)
        fields.append(field)
        if field.kind == "number" and field.spread:
            bare = column[~dataset.unit_certain[:, position] & ~np.isnan(column)]
            notices += _impossible_value_notices(field, column, dataset.lines)
            notices += second_unit_notices(field, bare)
    notices += recognition_notices(fields)
    schema = dataset.schema.model_copy(update={"fields": tuple(fields)})
    return replace(dataset, schema=schema, notices=notices)


def _without_placeholders(
    field: Field, column: Floats32, labels: Integers, notices: list[str]
) -> Field:
    placeholders = find_placeholders(field, column, labels)
    for number in placeholders.doubtful:
        notices.append(
            f"{quoted(field.name)} is {number:g} in {np.sum(column == number):,} rows, far from "
            'its other values, and that is read as a result. If it means "not done", give the '
            f'field `missing = ["{number:g}"]` in a --schema file.'
        )
    for number in placeholders.codes:
        coded = column == number
        column[coded] = np.nan
        key = "reach_max" if number > 0 else "reach_min"
        notices.append(
            f"{quoted(field.name)} is {number:g} in {coded.sum():,} rows, which is read as "
            f"missing. If it is a result, give the field `{key} = {number:g}` in a --schema file."
        )
    codes = [f"{code:g}" for code in placeholders.codes]
    changes = {
        "missing": (*field.missing, *codes),
        "analyte": placeholders.analyte or field.analyte,
    }
    return field.model_copy(update=changes)


def _impossible_value_notices(field: Field, column: Floats32, lines: list[int]) -> list[str]:
    rows = np.flatnonzero(impossible_values(field, column))
    if not len(rows):
        return []
    refusal = ValueCheck([field]).refusal(ValueStatus.IMPOSSIBLE, 0, column[rows[0]].item())
    return [
        f"No model learns from {len(rows):,} of the values of {quoted(field.name)}, as on line "
        f"{lines[rows[0]]}: {refusal}"
    ]


def second_unit_notices(field: Field, bare_values: Floats | Floats32) -> list[str]:
    """Returns a notice if some of a fitted field's bare numbers seem to be in another unit."""
    if field.spread is None:
        return []
    unit = second_unit_in_training(bare_values, limits_of(field), field.spread.median)
    if not unit:
        return []
    return [
        f"Some values of {quoted(field.name)} look as if they were in {unit}: "
        "if the column mixes units, write the unit after each value."
    ]


def recognition_notices(fields: Sequence[Field]) -> list[str]:
    """Returns notices for the fields that the guard knows less well than it could."""
    unitless, unknown = [], []
    for field in fields:
        known = limits_of(field).recognised
        if known and known.other_units and not (field.unit or field.always_in_unit):
            unitless.append(field.name)
        elif not (known or field.analyte) and is_concentration(field.unit):
            unknown.append(field.name)
    notices = []
    if unitless:
        notices.append(
            f"No unit is named for {listed(unitless)}. A value beyond training's that may be in "
            "another unit is then refused, and cannot state its own: put the unit in each heading."
        )
    if unknown:
        notices.append(
            f"No limits or other units are known for {listed(unknown)}. If one is a common analyte "
            "under another name, give it `analyte` in a --schema file."
        )
    return notices
