"""How names and words are compared, and what a column's heading holds."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

from labwatt.lab.measures import is_unit

_INVISIBLE = re.compile("[\x00-\x08\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_BRACKETED = re.compile(r"(.*?\S)\s*(?:\(((?:[^()]|\(\d+\))+)\)|\[(.+)\]|, (\S+))", re.DOTALL)
_FULL_WIDTH_BRACKETS = {ord(bracket) + 0xFEE0: bracket for bracket in "()[]"}
_LONGEST_QUOTE = 60
# The time to find brackets grows with the square of the length, and callers choose the names.
_LONGEST_HEADING = 500


def fold(text: str) -> str:
    """Returns a key that ignores letter case, spacing, underscores and how accents are stored."""
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(text.casefold().replace("_", " ").split())


def split_brackets(heading: str) -> tuple[str, str]:
    """Returns `("Glucose", "x")` for `Glucose (x)`, `Glucose [x]` and `Glucose, x` alike."""
    if len(heading) > _LONGEST_HEADING:
        return heading, ""
    match = _BRACKETED.fullmatch(heading.translate(_FULL_WIDTH_BRACKETS))
    return (match[1], (match[2] or match[3] or match[4]).strip()) if match else (heading, "")


def split_unit(heading: str) -> tuple[str, str]:
    """Returns the name and unit of `Glucose (mg/dL)`. Other brackets stay part of the name."""
    name, unit = split_brackets(heading)
    return (name, unit) if is_unit(unit) else (heading, "")


def quoted(text: str) -> str:
    """Returns a user's text for a message: quoted, short, and with control characters escaped."""
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def listed(texts: Iterable[str], most: int = 8) -> str:
    """Returns the first `most` texts quoted for a message, and says how many more there are."""
    texts = list(texts)
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + rest


def nearest_first(name: str, names: Iterable[str]) -> list[str]:
    """Returns `names`, with any that `name` may be a misspelling of at the front."""
    by_key = {fold(other): other for other in names}
    near = [by_key.pop(key) for key in difflib.get_close_matches(fold(name), by_key)]
    return [*near, *by_key.values()]
