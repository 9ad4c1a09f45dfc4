"""Reads the times and values in a table of observations, and sorts them by whose they are."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from labwatt.core.arrays import Flags, Indices, Integers
from labwatt.core.dates import is_date
from labwatt.core.errors import InputError
from labwatt.files.grid import TextColumn
from labwatt.files.stays.layout import StayColumns, WrittenObservations, names_an_id
from labwatt.lab.names import quoted, split_unit
from labwatt.lab.reader import NamedValue
from labwatt.lab.values import PLAIN_NUMBER, read_number


@dataclass(frozen=True, slots=True)
class StayPart:
    """The observations of one stay that lie within some rows of a table."""

    # This is the stay's id, or in a table with no column of ids, the position of its file.
    owner: str | int
    # Each observation has its time in one of these two. Dates are still text.
    hours: list[float]
    dates: list[str]
    values: list[NamedValue]
    # These are the ids that are listed as the value of a field, such as `RecordID`.
    listed_ids: set[str]


class ObservationReader:
    """Reads tables of observations. Texts repeat millions of times, so each is read once."""

    def __init__(self) -> None:
        # What a time means depends on its column's heading and its file's decimal mark.
        self.hours_by_style: dict[tuple[str, str], dict[str, float]] = {}
        self._named_value = cache(_named_value)
        self._names_an_id = cache(names_an_id)
        self._is_date = cache(is_date)

    def parts(self, columns: StayColumns, first_lines: Integers) -> Iterator[StayPart]:
        """Yields a table's observations, given the line on which each file's rows begin."""
        for grid in columns.sheet.grids():
            columns.sheet.check_even(grid)
            written = columns.observations_in(grid)
            if len(written.lines):
                _check_filled(written, columns.sheet.name)
                yield from self._parts_of(written, columns, first_lines)

    def _parts_of(
        self, written: WrittenObservations, columns: StayColumns, first_lines: Integers
    ) -> Iterator[StayPart]:
        owners, owner_codes = _owners(written, first_lines)
        fields = written.fields
        is_id = np.array(list(map(self._names_an_id, fields.texts)))[fields.codes]
        listed_ids: list[set[str]] = [set() for _ in owners]
        for row in np.flatnonzero(is_id).tolist():
            listed_ids[owner_codes[row]].add(written.values[row])

        rows = np.flatnonzero(~is_id)
        hours_by_code = self._hours_by_code(written, rows, columns)
        rows = rows[np.argsort(owner_codes[rows], kind="stable")]
        time_codes = written.times.codes[rows]
        is_dated: Flags = np.array([hours is None for hours in hours_by_code])[time_codes]
        # The lists share one object for each distinct time and value, which saves much memory.
        hours = np.array(hours_by_code, object)[time_codes[~is_dated]].tolist()
        dates = list(map(sys.intern, TextColumn(written.times.texts, time_codes[is_dated])))
        values = self._values(written, rows, columns.sheet.decimal)

        bounds = np.searchsorted(owner_codes[rows], np.arange(len(owners) + 1))
        date_bounds = np.append(0, is_dated.cumsum())[bounds]
        spans = zip(*map(_spans, (bounds - date_bounds, date_bounds, bounds)), strict=True)
        for owner, ids, (timed, dated, both) in zip(owners, listed_ids, spans, strict=True):
            yield StayPart(owner, hours[timed], dates[dated], values[both], ids)

    def _hours_by_code(
        self, written: WrittenObservations, rows: Indices, columns: StayColumns
    ) -> list[float | None]:
        """Returns the hours of each distinct time of these rows, and None for a date."""
        sheet, times = columns.sheet, written.times
        hours_of = self.hours_by_style.setdefault((sheet.header[columns.time], sheet.decimal), {})
        unreadable = []
        for code in np.flatnonzero(np.bincount(times.codes[rows])).tolist():
            time = times.texts[code]
            if time not in hours_of and not self._is_date(time):
                try:
                    hours_of[time] = columns.hours_since_admission(time)
                except ValueError:
                    unreadable.append(code)
        if unreadable:
            row = int(rows[np.isin(times.codes[rows], unreadable)][0])
            raise InputError(
                f"{sheet.name}, line {written.lines[row]} has the time {quoted(times[row])}: "
                "write hours since admission, as 36.25 or 36:15, or a date and time, as "
                "2024-01-31 08:15."
            )
        return list(map(hours_of.get, times.texts))

    def _values(
        self, written: WrittenObservations, rows: Indices, decimal: str
    ) -> list[NamedValue]:
        parts = written.fields, written.values, written.units
        sizes = [len(part.texts) for part in parts]
        keys = np.ravel_multi_index([part.codes[rows] for part in parts], sizes)
        distinct_keys, codes = np.unique(keys, return_inverse=True)
        texts = []
        for part, part_codes in zip(parts, np.unravel_index(distinct_keys, sizes), strict=True):
            texts.append(TextColumn(part.texts, part_codes))
        distinct = [self._named_value(*each, decimal) for each in zip(*texts, strict=True)]
        values: list[NamedValue] = np.fromiter(distinct, object, len(distinct))[codes].tolist()
        return values


def _check_filled(written: WrittenObservations, place: str) -> None:
    """Raises `InputError` for the first observation that lacks an id, a time or a field."""
    gaps = {}
    for name, cells in ("id", written.ids), ("time", written.times), ("field", written.fields):
        if cells is not None and (is_empty := cells.equals("")).any():
            gaps[name] = written.lines[is_empty.argmax()]
    if gaps:
        lacking = min(gaps, key=gaps.__getitem__)
        raise InputError(f"{place}, line {gaps[lacking]} has no {lacking}: fill it in.")


def _owners(
    written: WrittenObservations, first_lines: Integers
) -> tuple[Sequence[str | int], Integers]:
    """Returns the owners in the order in which they appear, and each row's index among them."""
    if written.ids is not None:
        ids = TextColumn.of(list(written.ids))
        return ids.texts, ids.codes
    files = np.searchsorted(first_lines, written.lines, "right") - 1
    return list(range(files[0], files[-1] + 1)), files - files[0]


def _spans(bounds: Integers) -> Iterator[slice]:
    return map(slice, bounds[:-1].tolist(), bounds[1:].tolist())


def _named_value(heading: str, text: str, unit: str, decimal: str) -> NamedValue:
    """Applies the file's decimal mark, which a server cannot know, and leaves the rest as text."""
    name, heading_unit = split_unit(heading)
    unit = unit or heading_unit
    if PLAIN_NUMBER.fullmatch(text) and decimal != ",":
        return name, float(text), unit
    if decimal and ("," in text or "." in text or text.isdecimal()):
        with suppress(ValueError):
            number, written_unit = read_number(text, decimal)
            return name, f"{number!r} {written_unit}" if written_unit else number, unit
    return name, text or None, unit
