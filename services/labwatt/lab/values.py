"""Reads a number as a laboratory writes it: `5,4`, `<0.01`, `0-2`, `1:128`, `140 mmol/L`."""

import math
import re
from collections.abc import Iterable

from labwatt.core.dates import is_date, is_date_without_year, month_number
from labwatt.lab.measures import is_unit
from labwatt.lab.names import fold
from labwatt.lab.result_flags import split_suffix, starts_with_flag
from labwatt.lab.words import DASHES, NO_RESULT

# No result is this large, and beyond it float32 arithmetic in a model may overflow.
LARGEST_NUMBER = 1e15
# Excel stores a date as a number of days, and the dates of this century start here.
FIRST_DATE_SERIAL = 36_526
# `<5` is read this fraction below 5, so that it keeps both its bound and its order.
_CENSORED_STEP = 1e-3
_LONGEST_TEXT = 100

PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_DIGITS = r"(?:[0-9](?:[0-9.,']| (?=[0-9]{3}(?![0-9])))*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
_WRITTEN = re.compile(
    rf"(?:(?P<low>{_DIGITS}) ?(?:-|to) ?(?P<high>{_DIGITS})"
    rf"|(?P<sign>[<>]=?|=)? ?(?:1 ?: ?(?=[1-9]))?(?P<number>[-+]?{_DIGITS}))"
    r"(?P<gap> ?)(?P<unit>.*)"
)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3})*(?!\1)([.,][0-9]+)?")
_ONE_GROUP = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "–": "-", "\u2014": "-", "≤": "<=", "≥": ">=", "’": "'", "\0": "", "\u200b": ""}
    | {chr(0xFEE0 + code): chr(code) for code in range(0x21, 0x7F)}  # full-width forms
)


class AmbiguousNumberError(ValueError):
    """The text is certainly a number, but which one depends on the decimal mark."""


def read_number(text: str, decimal: str = "") -> tuple[float, str]:
    """Returns the number and what follows it, which `split_suffix` parts into unit and flag.

    The number is NaN for a reason why there is none, such as "haemolysed".
    `decimal` is the decimal mark where that is known. Raises `ValueError` with a phrase that
    follows the quoted text, such as "is not a number".
    """
    if decimal != "," and PLAIN_NUMBER.fullmatch(text):
        return _within_reason(float(text)), ""
    if (key := fold(text)) in NO_RESULT or key in DASHES:
        return math.nan, ""
    if is_date(text) or is_date_without_year(text):
        raise ValueError("is a date: if Excel made it of a range, export the column as text")
    parts = _parts(text)
    if parts is None:
        raise ValueError("is not a number")
    if parts["low"]:
        low, high = _decimal(parts["low"], decimal), _decimal(parts["high"], decimal)
        if low > high:
            raise ValueError("is not a range from low to high")
        return (low + high) / 2, parts["unit"]
    number = _decimal(parts["number"], decimal)
    step = {"<": -_CENSORED_STEP, ">": _CENSORED_STEP}.get(parts["sign"], 0)
    return number + step * abs(number), parts["unit"]


def _parts(text: str) -> re.Match[str] | None:
    """Splits a text into its bound or range, its digits and what follows, if it is a number."""
    if len(text) > _LONGEST_TEXT:
        return None
    parts = _WRITTEN.fullmatch(" ".join(text.translate(_TYPOGRAPHY).split()))
    if parts is None:
        return None
    suffix = parts["unit"]
    if not suffix or (is_unit(suffix) and not split_suffix(suffix).has_flag):
        return parts
    if parts["gap"]:
        # UCUM writes "no unit" as 1. Any other digits are a second number.
        return parts if suffix == "1" or not suffix.isdigit() else None
    return parts if starts_with_flag(suffix) or is_unit(split_suffix(suffix).unit) else None


def read_bounds(text: str) -> tuple[str, float, float, str] | None:
    """Returns a number's sign (such as `<=`), lowest and highest value, and unit.

    The two values differ only for a range. It returns None for text that is not surely a number.
    """
    parts = _parts(text)
    if parts is None or is_date(text) or text.lstrip().startswith("+"):
        return None
    unit = split_suffix(parts["unit"]).unit
    try:
        low, high = (_decimal(parts[end] or parts["number"], "") for end in ("low", "high"))
    except ValueError:
        return None
    is_number = low <= high and (not unit or is_unit(unit))
    return (parts["sign"] or "", low, high, unit) if is_number else None


def unit_after_number(text: str) -> str | None:
    """Returns the unit after a number, which may be empty, or None if the text is no number."""
    parts = _parts(text)
    return split_suffix(parts["unit"]).unit if parts else None


def numbers_among(texts: Iterable[str]) -> set[float]:
    """Returns the values of those texts that are plain numbers."""
    return {float(text) for text in texts if PLAIN_NUMBER.fullmatch(text)}


def _decimal(digits: str, decimal: str) -> float:
    """Reads digits that may have a decimal comma, or marks between their thousands."""
    one_group = _ONE_GROUP.fullmatch(digits)
    if one_group and one_group[1] == "," and not decimal:
        raise AmbiguousNumberError(
            f"may mean {digits.replace(',', '.')} or {digits.replace(',', '')}"
        )
    grouped = _GROUPED.fullmatch(digits)
    if grouped and not (one_group and one_group[1] == (decimal or ".")):
        digits = digits.replace(grouped[1], "")
    digits = digits.replace(",", ".")
    if not PLAIN_NUMBER.fullmatch(digits):
        raise ValueError("is not a number")
    return _within_reason(float(digits))


def _within_reason(number: float) -> float:
    if abs(number) > LARGEST_NUMBER:
        raise ValueError("is too large to be a result")
    return number


def decimal_mark(text: str) -> tuple[str, bool]:
    """Returns the point or comma that may be a number's decimal mark, and whether it must be."""
    parts = _parts(text)
    if parts is None:
        return "", False
    unit = split_suffix(parts["unit"]).unit
    if unit and not is_unit(unit):
        return "", False
    digits = parts["number"] or parts["high"]
    if (grouped := _GROUPED.fullmatch(digits)) and grouped[2]:
        return grouped[2][0], True
    marks = re.findall("[.,]", digits)
    return (marks[0], not _ONE_GROUP.fullmatch(digits)) if len(marks) == 1 else ("", False)


def is_range(text: str) -> bool:
    """Says whether a text is a range of numbers, such as `0-2` or `10 to 25`."""
    parts = _parts(text)
    return bool(parts and parts["low"]) and not is_date(text)


def range_behind_date(text: str) -> float | None:
    """Returns the middle of the range that Excel showed as `01-Mar` or `Oct-15`, if any.

    Whether Excel took the day or the month first, the middle is the same.
    """
    match sorted(text.lower().split("-")):
        case [number, name] if number.isdecimal() and len(name) == 3:
            month = month_number(name)
            return None if month is None else (int(number) + month) / 2
    return None
