"""Finds the patient of each stay, and the stays that are copies of one another."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress

import numpy as np

from labwatt.bundle.fingerprint import hash_of
from labwatt.core.errors import InputError
from labwatt.files.identifiers import Identifies, filled_down, id_key, named_by
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet, open_sheet
from labwatt.files.source import TableSource
from labwatt.files.stays.layout import StayColumns, names_an_id
from labwatt.files.stays.reader import Stay
from labwatt.files.stays.sources import find_tables
from labwatt.lab.names import fold, quoted
from labwatt.training.schema.survey import Survey, look_for_patients, patient_column

# This holds what each column or field says of each stay, by heading and then by the stay's id.
_Details = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Patients:
    """The patient to whom each stay belongs."""

    # This is the heading of the patients' ids, or "" if the files have none.
    column: str
    # This maps each stay's id to its patient's key, which is empty where the files do not say.
    keys: dict[str, str]
    # These fields of the histories hold ids, and so must not be learned from.
    id_fields: tuple[str, ...]
    # This is all else that the files say once for each stay, such as its ward.
    texts_by_heading: _Details


def find_patients(
    source: TableSource,
    files: FileOptions,
    stays: Sequence[Stay],
    target: str,
    group: str | None = None,
) -> Patients:
    """Finds the column `group`, or else the patients' ids, in the stays or their outcomes.

    In a workbook of several sheets, the outcomes are on the one with the column `target`.
    """
    fields = _unchanging_fields(stays)
    details = _passed_over(source, files) | fields
    id_heading = stays[0].id_heading
    if files.outcomes:
        sheet = open_sheet(files.outcomes, FileOptions(encoding=files.encoding), wanted=[target])
        id_column = sheet.find(id_heading) or 0
        others = [column for column in range(len(sheet.header)) if column != id_column]
        _add_columns(details, sheet, id_column, others)
    # Two files may each number their stays from 1, so a stay's id is seldom its patient's.
    if named_by(id_heading) == Identifies.PATIENT or fold(id_heading) == fold(group or ""):
        details[id_heading] = {stay.id: stay.id for stay in stays}

    surveys = [Survey(heading, "") for heading in details]
    columns = []
    for survey, by_stay in zip(surveys, details.values(), strict=True):
        texts = [by_stay.get(stay.id, "") for stay in stays]
        survey.add(texts)
        columns.append(texts)
    if group:
        column = next((heading for heading in details if fold(heading) == fold(group)), "")
        if not column:
            raise InputError(
                f"--group names {quoted(group)}, but neither {source} nor its outcomes have such a "
                "column with one value for each stay: add it to the outcomes."
            )
    else:
        look_for_patients(surveys, columns)
        found = patient_column(surveys)
        column = "" if found is None else surveys[found].heading
    ids = {column, *(survey.heading for survey in surveys if survey.identifies)}
    written = [id_key(details.get(column, {}).get(stay.id, "")) for stay in stays]
    filled = filled_down(written, [f"{source}: {stay.id}" for stay in stays])
    keys = {stay.id: key for stay, key in zip(stays, filled, strict=True)}
    return Patients(column, keys, tuple(sorted(ids & fields.keys())), details)


def without_fields(stay: Stay, names: Collection[str]) -> Stay:
    """Returns a copy of the stay without its observations of these fields."""
    kept = [name not in names for name, _, _ in stay.values]
    hours, values = list(compress(stay.hours, kept)), list(compress(stay.values, kept))
    return replace(stay, hours=hours, values=values)


def hash_of_stay(stay: Stay) -> int:
    """Hashes a stay's timed numbers, ignoring their order, their fields' names and its id."""
    readings = set()
    for hours, (_, value, _) in zip(stay.hours, stay.values, strict=True):
        if isinstance(value, float):
            readings.add((round(hours * 60), value))
    return hash_of(np.array(sorted(readings)).ravel())


def _unchanging_fields(stays: Iterable[Stay]) -> _Details:
    """Returns the fields that have at most one value in each stay, as an id has."""
    details: _Details = defaultdict(dict)
    changing = set()
    for stay in stays:
        for name, value, _ in dict.fromkeys(stay.values):
            if value is not None and name not in changing:
                text = f"{value:.15g}" if isinstance(value, float) else value
                if details[name].setdefault(stay.id, text) != text:
                    changing.add(name)
    return {name: by_stay for name, by_stay in details.items() if name not in changing}


def _passed_over(source: TableSource, files: FileOptions) -> _Details:
    """Returns the columns and fields that reading the stays skips, since they may hold ids."""
    details: _Details = {}
    is_an_id = cache(names_an_id)
    for table in find_tables(source, files):
        sheet = table.open(files)
        layout = StayColumns.of(sheet, files)
        if layout.id is None:
            # Each file is one stay, with no column to spare. There may be thousands, all alike.
            break
        if layout.value is not None:
            _add_columns(details, sheet, layout.id, layout.other_columns())
        for written in map(layout.observations_in, sheet.grids()):
            assert written.ids is not None
            for stay_id, name, text in zip(
                written.ids, written.fields, written.values, strict=True
            ):
                if text and is_an_id(name):
                    details.setdefault(name, {}).setdefault(stay_id, text)
    return details


def _add_columns(details: _Details, sheet: Sheet, id_column: int, columns: Sequence[int]) -> None:
    """Adds each stay's first text in each of these columns."""
    by_column = {c: details.setdefault(sheet.header[c], {}) for c in columns if sheet.header[c]}
    for _, cells in sheet.rows():
        for column, by_stay in by_column.items():
            if cells[column]:
                by_stay.setdefault(cells[id_column], cells[column])
