"""Matches the rows of a table, such as one of outcomes, to the spectra of a folder."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from labwatt.core.errors import InputError
from labwatt.files.details import Details, grouping_headings
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet, open_sheet
from labwatt.files.source import TableSource
from labwatt.files.spectra.acquisition import Origin
from labwatt.files.spectra.isolates import Isolate, Listing
from labwatt.lab.names import quoted
from labwatt.lab.words import outcome_key


@dataclass(frozen=True)
class SpectrumLabels:
    """A table whose rows each describe a spectrum, a spot or a sample."""

    sheet: Sheet
    listing: Listing
    # For each spectrum, the cells of the rows that name it.
    rows: Sequence[Sequence[Sequence[str]]]

    @classmethod
    def read(
        cls,
        source: TableSource,
        options: FileOptions,
        listing: Listing,
        target: str,
        notice: Callable[[str], None],
    ) -> "SpectrumLabels":
        """Reads the table, and finds by its content the column that names the spectra.

        That is never the column `target`, since a folder may be called after its class.
        """
        sheet = open_sheet(source, options, wanted=[target] if target else [])
        cells = [row for _, row in sheet.rows()]
        for text in sheet.notices:
            notice(text)
        barred = sheet.column(target) if target else None
        keys = [
            _keys_of(name, origin, listing.root, source)
            for name, origin in zip(listing.names, listing.origins, strict=True)
        ]
        matches = {}
        for column, heading in enumerate(sheet.header):
            if column != barred:
                matches[heading] = _rows_by_spectrum([row[column] for row in cells], keys)
        naming = _naming_column(matches, sheet, listing)
        notice(f"The column {quoted(naming)} of {sheet.name} says which spectra each row is for.")
        matched = matches[naming]
        if unused := len(cells) - len(set().union(*matched)):
            notice(f"{unused:,} of the {len(cells):,} rows of {sheet.name} name no spectrum.")
        if unnamed := matched.count(set()):
            notice(f"{unnamed:,} of the {len(matched):,} spectra have no row in {sheet.name}.")
        return cls(sheet, listing, [[cells[row] for row in sorted(rows)] for rows in matched])

    def column(self, heading: str) -> list[str]:
        """Returns a column's text for each spectrum, which is empty if no row gives one."""
        column, texts = self.sheet.column(heading), []
        for name, rows in zip(self.listing.names, self.rows, strict=True):
            written = [row[column] for row in rows if row[column]]
            if other := _other_than_first(written):
                raise InputError(
                    f"{self.sheet.name} gives {name} both {quoted(written[0])} and {quoted(other)} "
                    f"in {quoted(heading)}: keep one row for it."
                )
            texts.append(written[0] if written else "")
        return texts

    def outcomes(self, isolates: Sequence[Isolate], target: str) -> list[str]:
        """Returns each isolate's outcome as written, or raises if its replicates' differ."""
        by_spectrum, outcomes = self.column(target), []
        for isolate in isolates:
            written = isolate.texts(by_spectrum)
            if other := _other_than_first(written):
                raise InputError(
                    f"The spectra of {quoted(isolate.id)} are both {quoted(written[0])} and "
                    f"{quoted(other)}: correct {self.sheet.name}, or if they are of different "
                    "isolates, name those in a column and give it as --id."
                )
            outcomes.append(written[0] if written else "")
        return outcomes

    def details(self, isolates: Sequence[Isolate], target: str, by: Sequence[str]) -> Details:
        """Returns each isolate's day, and its sex, age and `by` columns if the table has them."""
        headings = list(self.sheet.header)
        del headings[self.sheet.column(target)]
        groups = {}
        for heading in grouping_headings(headings, by, self.sheet.name):
            by_spectrum = self.column(heading)
            groups[heading] = [next(iter(each.texts(by_spectrum)), "") for each in isolates]
        days = [str(self.listing.origins[each.members[0]].day or "") for each in isolates]
        return Details(groups, {"Measured": days}, self.sheet.decimal).checked()


def _other_than_first(texts: Sequence[str]) -> str:
    """Returns a text that differs from the first in more than its spelling, if there is one."""
    return next((text for text in texts if outcome_key(text) != outcome_key(texts[0])), "")


def _keys_of(name: str, origin: Origin, root: Path, table: TableSource) -> list[str]:
    """Lists all that a table may call a spectrum, with the most exact first."""
    path, folder = PurePosixPath(name), root.resolve()
    beginnings = ["", f"{folder.name}/", f"{folder.as_posix()}/"]
    if isinstance(table, Path) and folder.is_relative_to(table.resolve().parent):
        beginnings.append(f"{folder.relative_to(table.resolve().parent).as_posix()}/")
    keys = []
    for own in (f"{name}/fid", name, name.partition("#")[0], name.removesuffix(path.suffix)):
        keys += [beginning + own for beginning in beginnings]
    keys += [path.name, path.stem, origin.sample_id]
    for parent in path.parents[:-1]:
        keys += [f"{beginning}{parent}" for beginning in beginnings]
    return [_key(each) for each in keys if each]


def _key(text: str) -> str:
    """Evens out what Windows, macOS and spreadsheets do to a path."""
    text = " ".join(unicodedata.normalize("NFC", text).replace("\\", "/").split())
    return posixpath.normpath(text) if text else ""


def _rows_by_spectrum(texts: Sequence[str], keys: Sequence[Sequence[str]]) -> list[set[int]]:
    """Returns the rows that name each spectrum, if a column with these texts does the naming."""
    rows_by_key = defaultdict(set)
    for row, text in enumerate(texts):
        rows_by_key[_key(text)].add(row)
    matched = []
    for own_keys in keys:
        known = [key for key in own_keys if key in rows_by_key]
        matched.append(rows_by_key[known[0]] if known else set())
    return matched


def _naming_column(matches: dict[str, list[set[int]]], sheet: Sheet, listing: Listing) -> str:
    """Returns the heading of the column that tells the most spectra apart.

    A column of dates or wards may name the folders of all the spectra, but tells few apart.
    """
    counts = {}
    for heading, matched in matches.items():
        counts[heading] = len({frozenset(rows) for rows in matched if rows})
    if not any(counts.values()):
        example = listing.origins[0].sample_id or listing.names[0]
        raise InputError(
            f"No column of {sheet.name} names a spectrum in {listing.root}: add one with each "
            f"one's sample id or its path in that folder, such as {quoted(example)}."
        )
    best, *rivals = [heading for heading in matches if counts[heading] == max(counts.values())]
    for heading in rivals:
        pairs = zip(matches[best], matches[heading], strict=True)
        if any(own and other and not own & other for own, other in pairs):
            raise InputError(
                f"In {sheet.name}, {quoted(best)} and {quoted(heading)} both name the spectra, "
                "but in different rows: delete the one that is not meant to."
            )
    return best
