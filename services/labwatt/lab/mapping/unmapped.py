"""Counts what a feed reports that a task's mapping does not cover, and drafts the entries."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import tomli_w

from labwatt.lab.mapping.bands import read_span
from labwatt.lab.mapping.entries import UNDECIDED
from labwatt.lab.mapping.field_mapper import FieldMapper, ReportedValue
from labwatt.lab.mapping.mapper import Mapper
from labwatt.lab.names import listed, quoted

# This is the path of a TOML table below the task's own, such as ("values", "Color").
_Table = tuple[str, ...]


class Unmapped:
    """All that was unmapped in one task's results. Its draft cannot be loaded as it stands."""

    def __init__(self, task: str, mapper: Mapper) -> None:
        self._task = task
        self._mapper = mapper
        # No entry can mend these: the numbers of each field and unit that the task cannot read.
        self.unconvertible = Counter[tuple[str, str]]()
        # Each table counts how often each of its keys was needed.
        self._counts: defaultdict[_Table, Counter[str]] = defaultdict(Counter)
        self._table_hints: dict[_Table, str] = {}
        self._key_hints: dict[tuple[_Table, str], str] = {}

    def __len__(self) -> int:
        return sum(map(len, self._counts.values()))

    def add_result(self, codes: Sequence[str], value: ReportedValue) -> None:
        """Counts a test's code if that is unknown, or else its value if that cannot be read."""
        if field := self._mapper.field_for(codes):
            self.add_value(field, value)
        elif not self._mapper.ignores(codes):
            names = listed((each.field.name for each in self._mapper.fields), 30)
            hint = f"Give each code's field, or move it to `ignore`. The fields are {names}."
            self._count(("fields",), hint, codes[0], f"such as {quoted(str(value))}")

    def add_value(self, mapper: FieldMapper, value: ReportedValue) -> None:
        """Counts a field's value if the task cannot read it."""
        if mapper.is_readable(value):
            return
        field, number = mapper.field, read_span(value.text)
        meanings = f"one of {listed(field.words, 30)}" if field.words else "a number"
        unit = (number and number[1]) or value.unit or mapper.unit
        if number is None or value.codes:
            hint = f"Give {meanings}, or move the text to `missing` if it means no result."
            key = value.codes[0] if value.codes else value.text
            example = f"sent as {quoted(value.text)}" if value.text not in ("", key) else ""
            self._count(("values", field.name), hint, key, example)
        elif field.words:
            hint = f"Give {meanings}. A band may be wider, as in '15 to <30'."
            self._count(("bands", field.name, unit or ""), hint, str(number[0]))
        elif unit is not None:
            self.unconvertible[field.name, unit] += 1
        else:
            hint = 'Give the unit of each field\'s bare numbers, or "" if it has none.'
            self._count(("units",), hint, field.name, f"such as {quoted(value.text)}")

    def add_absence(self, field_name: str) -> None:
        """Counts a specimen whose final panels lack a field that the task requires."""
        hint = (
            "Keep an entry only if the laboratory looks for this, and leaves it out when it finds "
            "none.\n# `beside` is a field that the same examination always reports."
        )
        self._count(("absent",), hint, field_name)

    def draft(self) -> Iterator[str]:
        """Yields the lines of the entries that are needed, each with its count as a comment."""
        for table, counts in sorted(self._counts.items()):
            yield ""
            yield from f"# {self._table_hints[table]}".splitlines()
            yield f"[{'.'.join(map(_toml_key, ('tasks', self._task, *table)))}]"
            blank = f'"{UNDECIDED}"'
            if table == ("absent",):
                blank = f"{{ beside = {blank}, means = {blank} }}"
            for key, count in counts.most_common():
                times = "once" if count == 1 else f"{count:,} times"
                remark = ", ".join(filter(None, (times, self._key_hints[table, key])))
                yield f"{_toml_key(key)} = {blank}  # {remark}"

    def _count(self, table: _Table, table_hint: str, key: str, key_hint: str = "") -> None:
        self._counts[table][key] += 1
        self._table_hints.setdefault(table, table_hint)
        self._key_hints.setdefault((table, key), key_hint)


def _toml_key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")
