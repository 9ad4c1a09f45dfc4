"""What the guard found in a batch of specimens.

A batch with gaps names thousands of fields, so they are kept as an array of flags, and turned into
text only in the form that is asked for.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, pairwise

import numpy as np
import orjson

from labwatt.core.arrays import Flags, Indices
from labwatt.lab.refusal import Refusal

_SEPARATOR = "; "
# With fewer rows than this, plain lists are quicker than array operations.
_FEWEST_ROWS_FOR_ARRAYS = 8
# The arrays pad every name to the longest, which wastes too much memory beyond this.
_LONGEST_NAME_FOR_ARRAYS = 80

_Encode = Callable[[str], bytes]


class FieldsByRow(Mapping[int, list[str]]):
    """The names of some fields for each row that has any. It is never changed."""

    def __init__(self, names_by_row: Mapping[int, list[str]]) -> None:
        self._names_by_row = names_by_row

    def __getitem__(self, row: int) -> list[str]:
        return self._names_by_row[row]

    def __iter__(self) -> Iterator[int]:
        return iter(self._names_by_row)

    def __len__(self) -> int:
        return len(self._names_by_row)

    def __contains__(self, row: object) -> bool:
        return row in self._names_by_row

    def texts(self) -> dict[int, str]:
        """Returns each row's names as one text, such as "pH; Lactate"."""
        return {row: _SEPARATOR.join(names) for row, names in self._names_by_row.items()}

    def json_lists(self) -> Iterable[tuple[int, object]]:
        """Pairs each row with something that orjson writes as the list of its names."""
        return self._names_by_row.items()

    def encoded(self, encode: _Encode) -> dict[int, bytes]:
        """Returns each row's names, encoded and put end to end. Pass one function every time."""
        return {row: b"".join(map(encode, names)) for row, names in self._names_by_row.items()}

    def counts(self) -> dict[str, int]:
        """Returns how many rows name each field, in the order in which the fields are first met."""
        return Counter(chain.from_iterable(self._names_by_row.values()))

    def part(self, start: int, stop: int) -> "FieldsByRow":
        """Returns the rows from `start` up to `stop`, numbered from 0."""
        whole = self._names_by_row
        if not whole:
            return self
        return FieldsByRow({row - start: whole[row] for row in range(start, stop) if row in whole})


NO_FIELDS = FieldsByRow({})


@dataclass(slots=True)
class Findings:
    """What is notable about some specimens, by their position. Ordinary ones appear nowhere."""

    refusals: dict[int, Refusal] = field(default_factory=dict)
    # The names of fields, for specimens that are scored.
    missing: FieldsByRow = field(default_factory=lambda: NO_FIELDS)
    extreme: FieldsByRow = field(default_factory=lambda: NO_FIELDS)
    # For a history, the fields of which an impossible reading was left out.
    dropped: FieldsByRow = field(default_factory=lambda: NO_FIELDS)

    @property
    def is_empty(self) -> bool:
        """Whether every specimen is ordinary."""
        if self.missing is self.extreme is self.dropped is NO_FIELDS:
            return not self.refusals
        return not (self.refusals or self.missing or self.extreme or self.dropped)

    def part(self, start: int, stop: int) -> "Findings":
        """Returns what was found from position `start` up to `stop`, numbered from 0."""
        refusals = {}
        if self.refusals:
            for position in self.refusals.keys() & range(start, stop):
                refusals[position - start] = self.refusals[position]
        return Findings(
            refusals,
            self.missing.part(start, stop),
            self.extreme.part(start, stop),
            self.dropped.part(start, stop),
        )


class FieldNamer:
    """Names the fields that are flagged in a matrix. Several threads may share one."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._suits_arrays = max(map(len, names), default=0) <= _LONGEST_NAME_FOR_ARRAYS
        self._tables: dict[_Encode, _PaddedNames] = {}

    def by_row(self, flags: Flags) -> FieldsByRow:
        """Returns the flagged fields of each row. `flags` must not be changed afterwards."""
        rows = np.logical_or.reduce(flags, axis=1).nonzero()[0].tolist()
        return self.of_rows(rows, flags if len(rows) == len(flags) else flags[rows])

    def of_rows(self, rows: list[int], flags: Flags) -> FieldsByRow:
        """Does what `by_row` does, given only the rows that have a flag, in ascending order."""
        if not rows:
            return NO_FIELDS
        if len(rows) >= _FEWEST_ROWS_FOR_ARRAYS and self._suits_arrays:
            return _FlaggedFields(self, rows, flags)
        return FieldsByRow(dict(zip(rows, map(self.flagged, flags), strict=True)))

    def flagged(self, flags: Flags) -> list[str]:
        """Returns the names that one row's flags pick."""
        return list(compress(self.names, flags.tobytes()))

    def table(self, encode: _Encode) -> "_PaddedNames":
        """Returns all the names in this encoding."""
        if encode not in self._tables:
            self._tables[encode] = _PaddedNames(list(map(encode, self.names)))
        return self._tables[encode]


class _PaddedNames:
    """Encoded names of one width, so that any number of them are picked in one array operation."""

    def __init__(self, names: list[bytes]) -> None:
        self._lengths = np.array(list(map(len, names)))
        # Some bytes never occur in UTF-8, so one is always free.
        self._padding = bytes([max(set(range(256)).difference(*names))])
        width = int(self._lengths.max())
        padded = b"".join(name.ljust(width, self._padding) for name in names)
        self._names = np.frombuffer(padded, f"V{width}")

    def joined(self, columns: Indices, row_ends: Indices, skip_bytes: int = 0) -> list[bytes]:
        """Joins the names of each row's columns, and leaves out the first bytes of each row."""
        whole = self._names.take(columns).tobytes().translate(None, self._padding)
        ends = self._lengths.take(columns).cumsum().take(row_ends - 1).tolist()
        return [whole[start + skip_bytes : end] for start, end in pairwise([0, *ends])]


def _after_separator(name: str) -> bytes:
    return (_SEPARATOR + name).encode()


def _after_comma(name: str) -> bytes:
    return b"," + orjson.dumps(name)


class _FlaggedFields(FieldsByRow):
    """The fields of many rows, for which no list is made unless one is asked for."""

    def __init__(self, namer: FieldNamer, rows: list[int], flags: Flags) -> None:
        self._namer = namer
        self._rows = rows
        self._flags = flags

    def __getitem__(self, row: int) -> list[str]:
        if row not in self:
            raise KeyError(row)
        return self._namer.flagged(self._flags[bisect_left(self._rows, row)])

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, row: object) -> bool:
        return row in self._row_set

    @cached_property
    def _row_set(self) -> frozenset[int]:
        return frozenset(self._rows)

    @cached_property
    def _cells(self) -> tuple[Indices, Indices]:
        """The column of every flag, row after row, and the place where each row's columns end."""
        rows, width = self._flags.shape
        cells = self._flags.ravel().nonzero()[0]
        return cells - cells // width * width, cells.searchsorted(width * np.arange(1, rows + 1))

    def texts(self) -> dict[int, str]:
        texts = self._namer.table(_after_separator).joined(*self._cells, len(_SEPARATOR))
        return dict(zip(self._rows, map(bytes.decode, texts), strict=True))

    def json_lists(self) -> Iterable[tuple[int, object]]:
        insides = self._namer.table(_after_comma).joined(*self._cells, len(","))
        lists = [orjson.Fragment(b"[%b]" % inside) for inside in insides]
        return zip(self._rows, lists, strict=True)

    def encoded(self, encode: _Encode) -> dict[int, bytes]:
        return dict(zip(self._rows, self._namer.table(encode).joined(*self._cells), strict=True))

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self._cells[0], minlength=self._flags.shape[1]).tolist()
        as_first_met = self._flags.argmax(axis=0).argsort(kind="stable").tolist()
        names = self._namer.names
        return {names[column]: counts[column] for column in as_first_met if counts[column]}

    def part(self, start: int, stop: int) -> FieldsByRow:
        span = slice(bisect_left(self._rows, start), bisect_left(self._rows, stop))
        return self._namer.of_rows([row - start for row in self._rows[span]], self._flags[span])
