"""Divides specimens into groups by what one column says: words, ages, other numbers or dates."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from labwatt.core.dates import is_date
from labwatt.evaluation.grouping import Grouping
from labwatt.files.identifiers import named_by
from labwatt.files.times import read_dates
from labwatt.lab.names import fold, split_brackets, split_unit
from labwatt.lab.result_flags import split_suffix
from labwatt.lab.units import conversion
from labwatt.lab.values import PLAIN_NUMBER, read_number
from labwatt.lab.words import DASHES, NO_RESULT, SEX, SPECIMEN_FAULTS, word_key

NOT_KNOWN = "not known"
RARER = "a rarer value"
MOST_GROUPS = 30
# A rarer word is not shown, since it could be a name, and a bundle's report holds no specimen.
LEAST_SPECIMENS_SHOWN = 5
# The bands after the first begin at these ages, in years.
AGE_BANDS = (18, 40, 65, 80)
# If one band would hold more than this share, as in a children's hospital, quartiles are used.
_FULLEST_BAND = 0.75
# A greater age in years, such as 999, is a code for an age that is not known.
_OLDEST = 125

_WHOSE = r"(?:(?:patient|pat|pt|subject)(?:'?s)?[ .]?)?"
_SEX = re.compile(
    rf"{_WHOSE}(?:(?:birth|biological|legal|administrative) ?)?"
    r"(?:sex[eo]?|gender|geschlecht|(?:is ?)?(?:fe)?male)(?: ?(?:at birth|code))?"
)
_AGE = re.compile(
    rf"{_WHOSE}(?:age|âge|alter|edad)(?: ?(?:group|band|range)| at \w+)?"
    r"(?: ?(?:in )?(?P<unit>years?|yrs?|months|weeks|days))?"
)
_RANGE = re.compile(r"\d ?(?:[-–]|to) ?\d")
_NO_VALUE = (NO_RESULT - SPECIMEN_FAULTS) | DASHES


def is_sex(heading: str) -> bool:
    """Says whether a column with this heading holds the patient's sex."""
    return bool(_SEX.fullmatch(fold(split_brackets(heading)[0])))


def is_age(heading: str) -> bool:
    """Says whether a column with this heading holds the patient's age."""
    return bool(_AGE.fullmatch(fold(split_unit(heading)[0])))


def grouping_of(heading: str, texts: Sequence[str], decimal: str = "") -> Grouping:
    """Returns the groups of one column. Specimens for which it says nothing form the last one."""
    counts = Counter(text for text in texts if fold(text) not in _NO_VALUE)
    level_by_text = _months(heading, counts) or _bands(heading, counts, decimal)
    level_by_text = level_by_text or _words(heading, counts)
    levels = list(dict.fromkeys([*level_by_text.values(), NOT_KNOWN]))
    index_by_text = {text: levels.index(level) for text, level in level_by_text.items()}
    unknown = levels.index(NOT_KNOWN)
    return Grouping(heading, levels, np.array([index_by_text.get(t, unknown) for t in texts], int))


# Each of the next three returns the group of each text, in the order in which to show the groups,
# or nothing if the column is not of its kind.


def _months(heading: str, counts: Mapping[str, int]) -> dict[str, str]:
    # As among numbers, a stray word among dates counts as not known.
    dates = list(filter(is_date, counts))
    if is_age(heading) or 2 * sum(counts[text] for text in dates) <= sum(counts.values()):
        return {}
    moments = read_dates(dates, heading, lambda read: [each.month for each in read.values()])
    form = "%Y-%m"
    if len({each.strftime(form) for each in moments.values()}) > MOST_GROUPS:
        form = "%Y"
    months = {text: moment.strftime(form) for text, moment in moments.items()}
    return dict(sorted(months.items(), key=lambda item: item[1]))


def _bands(heading: str, counts: Mapping[str, int], decimal: str) -> dict[str, str]:
    age = _AGE.fullmatch(fold(split_unit(heading)[0]))
    if age and not any(map(_RANGE.search, counts)):
        given_in = split_unit(heading)[1] or age["unit"] or "years"
        numbers = _numbers(counts, decimal, given_in, "years")
        numbers = {text: years for text, years in numbers.items() if 0 <= years <= _OLDEST}
        bands = np.searchsorted(AGE_BANDS, _each_specimens(numbers, counts), "right")
        if len(bands) and np.bincount(bands).max() <= _FULLEST_BAND * len(bands):
            middle = [f"{low} to {high - 1}" for low, high in pairwise(AGE_BANDS)]
            names = [f"under {AGE_BANDS[0]}", *middle, f"{AGE_BANDS[-1]} or more"]
            unit = "" if given_in.lower().startswith(("y", "a")) else " years"
            return _banded(numbers, AGE_BANDS, [name + unit for name in names])
        numbers = _numbers(numbers, decimal, given_in, given_in)
    elif len(counts) > MOST_GROUPS and named_by(heading) is None:
        unit = split_unit(heading)[1]
        numbers = _numbers(sorted(counts, key=lambda text: -counts[text]), decimal, unit, unit)
    else:
        return {}
    values = _each_specimens(numbers, counts)
    if 2 * len(values) <= sum(counts.values()):
        return {}
    edges = _quartile_edges(values)
    if not edges:
        return {}
    shown = [f"{edge:.15g}" for edge in edges]
    middle = [f"{low} to under {high}" for low, high in pairwise(shown)]
    return _banded(numbers, edges, [f"under {shown[0]}", *middle, f"{shown[-1]} or more"])


def _quartile_edges(values: Sequence[float]) -> list[float]:
    """Returns the distinct quartiles, rounded to two digits of the least step between them."""
    lowest = min(values)
    quartiles = np.quantile(values, [0.25, 0.5, 0.75], method="higher").tolist()
    # Where most specimens share the lowest value, as zeros do, it is set against all the others.
    edges = sorted(set(quartiles) - {lowest}) or sorted(set(values))[1:2]
    least_step = min(np.diff([lowest, *edges]), default=1)
    return [round(edge, 1 - math.floor(math.log10(least_step))) for edge in edges]


def _words(heading: str, counts: Mapping[str, int]) -> dict[str, str]:
    key_by_text, sizes = {}, Counter[str]()
    name_by_key: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: -counts[text]):
        key, name = word_key(text), text
        if is_sex(heading) and key in SEX.level_of and not _is_flag(heading):
            key = name = SEX.standard_word(SEX.level_of[key])
        key_by_text[text] = key
        name_by_key.setdefault(key, key if PLAIN_NUMBER.fullmatch(key) else name)
        sizes[key] += counts[text]
    shown = {key for key, size in sizes.most_common(MOST_GROUPS) if size >= LEAST_SPECIMENS_SHOWN}

    def place(text: str) -> tuple[bool, float, str]:
        key = key_by_text[text]
        leading = PLAIN_NUMBER.search(key)
        return key not in shown, float(leading[0]) if leading else -math.inf, key

    level_by_text = {}
    for text in sorted(counts, key=place):
        key = key_by_text[text]
        level_by_text[text] = name_by_key[key] if key in shown else RARER
    return level_by_text


def _is_flag(heading: str) -> bool:
    """Under the heading `Female`, an F stands for false."""
    return fold(heading).endswith("male")


def _numbers(texts: Iterable[str], decimal: str, unit: str, wanted: str) -> dict[str, float]:
    """Reads the texts that are numbers into the unit `wanted`, or else the first that one states.

    `unit` is that of a number which states none.
    """
    numbers = {}
    for text in texts:
        try:
            # The oldest patients are often written as 90+.
            number, suffix = read_number(text.removesuffix("+"), decimal)
        except ValueError:
            continue
        own_unit = split_suffix(suffix).unit or unit
        wanted = wanted or own_unit
        convert = conversion(own_unit or wanted, wanted, None)
        if convert and not math.isnan(number):
            numbers[text] = convert(number)
    return numbers


def _each_specimens(numbers: Mapping[str, float], counts: Mapping[str, int]) -> list[float]:
    """Returns each text's number once for every specimen that has the text."""
    return [number for text, number in numbers.items() for _ in range(counts[text])]


def _banded(
    numbers: Mapping[str, float], edges: Sequence[float], names: Sequence[str]
) -> dict[str, str]:
    ordered = sorted(numbers, key=numbers.__getitem__)
    return {text: names[bisect_right(edges, numbers[text])] for text in ordered}
