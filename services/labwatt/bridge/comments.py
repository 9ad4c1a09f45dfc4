"""Tells a comment under a result's code from a second value.

Some laboratories start a comment with `*`, and others mark an abnormal or repeated value so.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from labwatt.bridge.observations import Result, Status
from labwatt.lab.words import GRADES, NO_RESULT, PAIRS, word_key

_RESULT_WORDS = frozenset[str]().union(*(scale.level_of for scale in (*GRADES, *PAIRS)))
# These are found in ordinary sentences too, so each is a result only when it stands alone.
_EVERYDAY_WORDS = {"no", "n", "y", "f", "m", "t"}
# A comment of any other single word may be a value that the model does not know.
_ONE_WORD_COMMENTS = re.compile(
    r"(re)?(called|checked|confirmed|corrected|peated|phoned|viewed|verified)|comment|critical|note"
)
# What follows one of these, to the end of its clause, is a former value or a reference range.
_NOT_THE_CURRENT_VALUE = re.compile(
    r"\b(original(ly)?|previous(ly)?|prior|formerly|from|reference|ref|normal range)\b"
    r".*?(?=[;,.] |\b(?:to|now)\b|$)"
)
_DATE_OR_TIME = re.compile(
    r"\b(\d\d?/\d\d?(/\d+)?|\d+([-.])\d\d?\3\d+|[0-2]\d:[0-5]\d(:\d\d)?|at \d{3,4})\b"
)
# What follows one of these may be a new value.
_BEFORE_A_VALUE = re.compile(
    r"[;,.] |[(]|(?<![<>])=|(?<!\d):|: |\b(?:amended|changed|corrected|revised) +to\b"
    r"|\b(?:actual|as|gave|is|now|re-?(?:check|count|peat|run)(?:ed)?|result|shows|value|was)\b"
)
_NUMBER = re.compile(r"[<>≤≥=]* ?[-+]?[.,]?\d")
_BOUND_OR_RANGE = re.compile(r"[<>≤≥]=? ?[.,]?\d|(?<![-\d/])\d{1,3} ?- ?\d{1,3}(?![-\d/])|\d\+")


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


def gives_another_value(comment: str, value: str, field_words: Iterable[str]) -> bool:
    """Whether a comment on `value` reads as a different result of the same field."""
    comment, value = word_key(comment), word_key(value)
    if not comment or comment == value:
        return False
    if comment in NO_RESULT:
        return not comment.startswith("see ")
    if " " not in comment:
        return not _ONE_WORD_COMMENTS.fullmatch(comment)
    words = _RESULT_WORDS | set(map(word_key, field_words))
    statement = _NOT_THE_CURRENT_VALUE.sub("", _DATE_OR_TIME.sub("", comment))
    for clause in _BEFORE_A_VALUE.split(statement):
        # A comment may repeat the value, as in ">100 confirmed by microscopy".
        rest = f" {clause.strip(' )')} ".replace(f" {value} ", " ").strip()
        if _states_a_value(rest, words):
            return True
    return False


def _states_a_value(clause: str, words: frozenset[str]) -> bool:
    if clause in words or _NUMBER.match(clause) or _BOUND_OR_RANGE.search(clause):
        return True
    return any(f" {word} " in f" {clause} " for word in words - _EVERYDAY_WORDS)
