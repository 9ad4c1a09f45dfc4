"""What a file says of its specimens besides their results: sex, age, dates and `--by` columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import compress

from labwatt.core.arrays import Flags
from labwatt.core.dates import is_date
from labwatt.core.errors import InputError
from labwatt.evaluation.grouping import Grouping
from labwatt.files.groups import grouping_of, is_age, is_sex
from labwatt.files.identifiers import Identifies, measures_something, named_by
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet, open_sheet
from labwatt.files.specimen_file import SpecimenFile
from labwatt.files.times import read_dates
from labwatt.lab.names import fold, listed, nearest_first, quoted, split_unit
from labwatt.lab.values import PLAIN_NUMBER

# No other date is shown, since it could be a date of birth.
_SPECIMEN_DATE = re.compile(
    r"date(?: ?time)?|.*(?:collect|receiv|drawn|sampled).*|(?:sample|specimen|test) ?date"
)
_TIME_OF_DAY = re.compile(r",?[ T]\d\d?:\d\d\S*(?: ?[AaPp][Mm])?$")
# These counts of days are the years 1995 to 2036. A fraction is the time of day.
_DAY_COUNT = re.compile(r"(3[5-9]\d{3}|4\d{4})(?:[.,]\d+)?")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?:\d{4}|\d{6})?")
_OF_A_PERSON = (Identifies.PATIENT, Identifies.PROBABLY_PATIENT, Identifies.VISIT)


@dataclass(frozen=True)
class Details:
    """Some columns as they were written, each with a text for every specimen."""

    # The columns to give figures by, under their headings.
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The columns that may say when each specimen was taken.
    dates: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The file's decimal mark, if it is known.
    decimal: str = ""

    def take(self, chosen: Flags) -> "Details":
        """Returns the details of only the chosen specimens."""
        groups = {name: list(compress(texts, chosen)) for name, texts in self.groups.items()}
        dates = {name: list(compress(texts, chosen)) for name, texts in self.dates.items()}
        return replace(self, groups=groups, dates=dates)

    def checked(self) -> "Details":
        """Raises `InputError` now, and not after training, for a column of unclear dates."""
        self.groupings()
        return self

    def groupings(self) -> list[Grouping]:
        """Returns the groups into which each column divides the specimens."""
        return [
            grouping_of(heading, _spelling_out_dates(heading, texts), self.decimal)
            for heading, texts in self.groups.items()
        ]

    def period(self) -> str:
        """Returns a phrase such as "Collected: 2026-01-05 to 2026-03-30", or "" without dates."""
        for heading, texts in self.dates.items():
            # Times of day would make nearly every text distinct, and each is slow to read.
            days_written = {
                _TIME_OF_DAY.sub("", text) for text in _spelling_out_dates(heading, set(texts))
            }
            if dates := list(filter(is_date, days_written)):
                try:
                    moments = read_dates(dates, heading, lambda read: read).values()
                except InputError:
                    # The dates only describe the file, so unclear ones are no reason to stop.
                    continue
                days = [moment.date() for moment in moments]
                return f"{heading}: {min(days)} to {max(days)}"
        return ""


def _spelling_out_dates(heading: str, texts: Iterable[str]) -> list[str]:
    """Rewrites specimens' dates that are numbers: 20260131, or a spreadsheet's count of days."""
    written = list(texts)
    if not _SPECIMEN_DATE.fullmatch(fold(heading)):
        return written
    date_by_text = {}
    for text in set(written):
        if day_count := _DAY_COUNT.fullmatch(text):
            date_by_text[text] = str(_SPREADSHEET_EPOCH + timedelta(days=int(day_count[1])))
        elif compact := _COMPACT_DATE.fullmatch(text):
            date_by_text[text] = "-".join(compact.groups())
        elif PLAIN_NUMBER.fullmatch(text):
            # The column holds something else, such as the number of cells collected.
            return written
    return [date_by_text.get(text, text) for text in written]


def grouping_headings(headings: Sequence[str], by: Sequence[str], source: object) -> list[str]:
    """Returns the headings of the sex, the age and the columns that `by` names.

    Raises `InputError` if `source`, which has these headings, lacks one that `by` names.
    """
    chosen = [next(filter(is_sex, headings), ""), next(filter(is_age, headings), "")]
    heading_by_key = {fold(split_unit(each)[0]): each for each in reversed(headings)}
    heading_by_key |= {fold(each): each for each in reversed(headings)}
    for name in by:
        heading = heading_by_key.get(fold(name))
        if heading is None:
            nearest = listed(nearest_first(name, filter(None, headings)))
            raise InputError(f"--by names {quoted(name)}, which {source} lacks: it has {nearest}.")
        if named_by(heading) in _OF_A_PERSON and not measures_something(heading):
            raise InputError(
                f"--by names {quoted(name)}, which would put patients' ids on the page: "
                "name a column that many patients share, such as the ward."
            )
        chosen.append(heading)
    return list(dict.fromkeys(filter(None, chosen)))


def read_details(
    file: SpecimenFile, options: FileOptions, target: str, by: Sequence[str] = ()
) -> Details:
    """Reads the details of every specimen, from its own file or else from `--outcomes`."""
    header = file.sheet.header
    of_outcomes = None
    if options.outcomes is not None:
        reading = FileOptions(encoding=options.encoding)
        of_outcomes = open_sheet(options.outcomes, reading, wanted=[target])
    headings = [*header, *of_outcomes.header] if of_outcomes else header
    grouped = grouping_headings(headings, by, file.sheet.name)
    dated = [heading for heading in header if _SPECIMEN_DATE.fullmatch(fold(heading))]

    texts: dict[str, list[str]] = {name: [] for name in (*grouped, *dated) if name in header}
    for block in file.blocks() if texts else ():
        for heading, column in texts.items():
            column.extend(block.columns[header.index(heading)])
    for heading in grouped:
        if of_outcomes and heading not in texts:
            texts[heading] = _column_by_id(file, of_outcomes, heading)
    groups, dates = {name: texts[name] for name in grouped}, {name: texts[name] for name in dated}
    return Details(groups, dates, file.sheet.decimal).checked()


def _column_by_id(file: SpecimenFile, sheet: Sheet, heading: str) -> list[str]:
    """Returns the first text that a sheet of outcomes has for each specimen under a heading."""
    own_ids = "" if file.id_column is None else file.sheet.header[file.id_column]
    id_column, column = sheet.find(own_ids) or 0, sheet.header.index(heading)
    text_by_id: dict[str, str] = {}
    for _, cells in sheet.rows():
        if cells[id_column] and cells[column]:
            text_by_id.setdefault(cells[id_column], cells[column])
    return [text_by_id.get(each, "") for block in file.blocks() for each in block.ids]
