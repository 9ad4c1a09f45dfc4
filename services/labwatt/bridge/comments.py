"""Tells a comment under a result's code from a second value.

Some laboratories start a comment with `*`, and others mark an abnormal or repeated value so.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from labwatt.bridge.observations import Result, Status
from labwatt.lab.names import fold
from labwatt.lab.words import (
    FINDING,
    GRADES,
    NO_RESULT,
    SPECIMEN_FAULTS,
    TOO_MANY,
    nearest_scale,
    word_key,
)
from labwatt_client import pb

_RESULT_WORDS = frozenset[str]().union(*(scale.level_of for scale in (*GRADES, FINDING)))
# These are found in ordinary sentences too, so each is a result only when it stands alone.
_EVERYDAY_WORDS = {"no", "n", "y", "f", "m", "t", "0"}
# With only these beside it, a word still stands alone, as in "many seen on recount".
_FILLER = re.compile(
    r"\b(actual|are|by|cells?|corrected|count|is|manual|microscopy|now|on|present|read"
    r"|re-?(check|count|peat|run)(ed)?|result|seen|should|shows|to|value|was)\b|[:=]"
)
_NUMBER = r"[<>≤≥=]{0,2} ?[.,]?\d+(?:[.,]\d+)*(?: ?- ?\d+(?:[.,]\d+)?)?\+?"
_MONTH = r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)(?:[a-z]*(?:ary|ber)|ch|il|e|y|ust)?"
_DAY = r"(?:[0-2]?\d|3[01])"
_LINK = r"(?:[ :=#(]|\b(?:as|at|is|no\.?|number|of|on|range|reported|result|value|was)(?!\w))*"
# Each of these is plainly something other than the current value. They are removed in this order.
_NOT_THE_VALUE = [
    re.compile(pattern)
    for pattern in (
        # A date or a time.
        r"\b(\d\d?/\d\d?(/\d+)?|\d{4}/\d\d/\d\d|\d+([-.])\d\d?\3\d+)\b",
        rf"\b({_DAY}[- ]?{_MONTH}([- ]?\d{{4}}|-\d\d)?|{_MONTH} {_DAY}(,? \d{{4}})?)\b(?! be)",
        r"(\b[0-2]?\d(:[0-5]\d)+( ?[ap]m)?|\b\d\d? ?[ap]m|(\bat |@ ?)[0-2]\d[0-5]\d)\b",
        # A reference range, or a condition.
        rf"\b(normal|ref|reference|expected|cutoff|threshold)\b\.?( interval)?{_LINK}"
        rf"(up to )?{_NUMBER}( to {_NUMBER})?",
        r"\b(if|unless)\b.*?(?=[;,.] |[()]|$)",
        # A telephone number, a code that has letters or a leading zero, or an ordinal.
        r"(\(?\b\d{3}\)?[- .])?\b\d{3}-\d{4}\b|\b[a-z]{1,3}\d\w*|#\d+|(?<![\d.,])0\d{3,}\b",
        r"\b\d+(st|nd|rd|th)\b",
        # The number of a person, a thing or a place.
        r"\b(badge|bed|clia|code|ext|extension|floor|id|lot|md|nurse|operator|pager|phone|rn|room"
        r"|suite|tech\w*|tel|tube|unit|ward)\b\.? ?[:#]? ?\d[-\d]*(?![-\d]| ?/| per )",
        r"\bon (analy[sz]er|instrument) \d\b",
        r"\b\d+ ?(north|south|east|west|(patient )?identifiers|times)\b",
        r"\b\d+ ([a-z]+ ){1,2}(ave|avenue|blvd|drive|lane|rd|road|st|street)\b",
    )
]
# What is named directly after this is a former value, or a word that is no result.
_BEFORE_ANOTHER_THING = (
    r"\b(?:original(?:ly)?|previous(?:ly)?|prior|formerly|(?:amended|changed|corrected) from"
    rf"|normal|ref|reference|dr)\b\.?{_LINK}"
)
# Units that describe the specimen or the work, unless the field is itself measured so.
_KINDS_OF_AMOUNT = (
    "[mμud]?l|cc",
    "s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|d|days?|wk|weeks?|years?",
    "°?c|cel",
    "%|l/l",
    "rpm|x",
    "cfu(/ml)?",
)
# A grade may also be given in plus signs or as a concentration.
_GRADE_IN_NUMBERS = re.compile(r"\d ?\+|\+\+|\d ?[a-zμ]* ?(/|per )")


def one_per_code(results: Iterable[Result], comment_prefixes: tuple[str, ...]) -> list[Result]:
    """Of one message: attaches a comment to the result of its code, and disputes a second value."""
    chosen: dict[str, Result] = {}
    for result in results:
        code = result.codes[0]
        first = chosen.setdefault(code, result)
        if result == replace(first, comments=()):
            continue
        if prefix := next(filter(result.text.startswith, comment_prefixes), None):
            comment = result.text.removeprefix(prefix).strip(f"{prefix} ")
            chosen[code] = replace(first, comments=(*first.comments, comment))
        else:
            chosen[code] = replace(first, status=Status.DISPUTED)
    return list(chosen.values())


def gives_another_value(comment: str, result: Result, field: pb.Field) -> bool:
    """Whether a comment on a result holds something that could be another value of its field."""
    whole, value = word_key(comment), word_key(result.text)
    if not whole or whole == value:
        return False
    if whole in NO_RESULT:
        return not (whole in SPECIMEN_FAULTS or whole.startswith("see "))
    if not any(map(str.isalpha, whole)):
        return any(map(str.isdigit, whole)) or whole in _RESULT_WORDS
    words, own_words = _words_of(field, value)
    # The longest comes first, so that "dark yellow" is not read as "yellow".
    ordered = sorted(words | own_words | _RESULT_WORDS, key=len, reverse=True)
    any_value = rf"(?:(?<![\w+])(?:{'|'.join(map(re.escape, ordered))})(?![\w+]|[-.,]\d)|{_NUMBER})"

    def unless_repeated(found: re.Match[str]) -> str:
        """A comment may repeat the value, as in ">100 confirmed by microscopy"."""
        return " " if word_key(found[0].lstrip("= ")) in own_words else found[0]

    text = _without_other_things(fold(comment), any_value, result.unit or field.unit, field.name)
    text = re.sub(any_value, unless_repeated, text)
    if (words - _EVERYDAY_WORDS) & set(re.findall(any_value, text)):
        return True
    if re.search(r"\d" if field.kind == "number" else _GRADE_IN_NUMBERS, text):
        return True
    alone = {_bare(word) for word in words | _RESULT_WORDS}
    clauses = map(_bare, re.split(r"[;,.](?: |$)|[()]", text))
    return any(clause in alone or re.fullmatch(_NUMBER, clause) for clause in clauses)


def _words_of(field: pb.Field, value: str) -> tuple[set[str], set[str]]:
    """The words that are values of the field, and the ways of writing `value` itself."""
    words = set(TOO_MANY if field.kind == "number" else map(word_key, field.words))
    own_words = {value} - {""}
    if scale := nearest_scale(words):
        levels = scale.level_of
        words |= set(levels)
        own_words |= {word for word in levels if levels[word] == levels.get(value)}
    return words, own_words


def _without_other_things(comment: str, any_value: str, unit: str, field_name: str) -> str:
    text = re.sub(rf"\b{re.escape(fold(field_name))}s?(?![a-z])", " ", comment)
    for pattern in _NOT_THE_VALUE:
        text = pattern.sub(" ", text)
    for units in _KINDS_OF_AMOUNT:
        if not re.fullmatch(units, fold(unit)):
            text = re.sub(rf"(?<![\d.,]){_NUMBER} ?({units})(?![\w^*]| ?\d)", " ", text)
    return re.sub(_BEFORE_ANOTHER_THING + any_value, " ", text)


def _bare(clause: str) -> str:
    return " ".join(_FILLER.sub(" ", clause).split())
