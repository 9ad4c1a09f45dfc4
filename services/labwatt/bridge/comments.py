"""Tells a free-text comment under a result's code from a second value.

Some laboratories start a comment with `*`, and others mark an abnormal or repeated value in the
same way. The first must be ignored, and the second must stop the specimen from being scored.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from labwatt.bridge.observations import Observation, ResultStatus
from labwatt.lab.names import fold
from labwatt.lab.schema import Field
from labwatt.lab.words import (
    FINDING,
    GRADES,
    NO_RESULT,
    SPECIMEN_FAULTS,
    TOO_MANY,
    nearest_scale,
    word_key,
)

_RESULT_WORDS = frozenset[str]().union(*(scale.level_of for scale in (*GRADES, FINDING)))
# These are found in ordinary sentences too, so each is a result only when it stands alone.
_EVERYDAY_WORDS = {"no", "n", "y", "f", "m", "t", "0"}
# The field's name and the result's codes are replaced by this word.
_NAME = "analyte"
_NUMBER = r"(?:[<>≤≥]=? ?)?(?<![\w#])[.,]?\d+(?:[.,]\d+)*(?: ?(?:-|to) ?\d+(?:[.,]\d+)?)?\+?"
_CLAUSE_END = re.compile(r"[,.](?: |$)|[;!()]|(?<!\d) - | - (?!\d)")
_LINK = (
    rf"(?:[ :=~(-]|\b(?:{_NAME}|analysis|are|as|be|been|have|is|of|range|report(?:ed)?|result"
    r"|review|to|value|was)\b)*"
)

# A value is offered if it has only these words beside it, as in "many seen on recount".
_RECHECK = r"re-?(?:check|count|peat|run|test)(?:ed)?"
_FILLER = re.compile(
    rf"(?:[ :=~*]|\b(?:{_NAME}|{_RECHECK}|a|actual|also|are|by|cells?|corrected|count|field|is"
    r"|h|manual|microscopy|now|on|present|read|result|second|seen|shows|strip|to|value|was)\b)*"
)
# A value is also offered if a cue comes before it, or if it opens a clause and a cue follows it.
_CUE = re.compile(
    rf"\b(?:{_NAME}|{_RECHECK}|actual(?:ly)?|amended|appears|changed|correct(?:ed|ion)?|final"
    rf"|looks|now|reads?|revised|should|(?<!false )(?:result|value))\b{_LINK}$"
)
_CUE_OF_NUMBER = re.compile(
    r"\b(?:about|above|analy[sz]er:|approx(?:imately)?|around|at least|average|below|but|cells"
    r"|count(?:ed)?|estimated?|found|gave|manual(?:ly)?|measured|microscopy|over|reading|show(?:s|ed)"
    rf"|than|under|up to|\w+cytes)(?!\w){_LINK}$"
)
_LONGEST_CUE_CHARS = 60
_FOLLOWING_CUE = re.compile(
    r" (?:by|confirmed|due|found|noted|observed|on|or|seen|to|using|with)\b"
    rf"|-(?:{'|'.join(map(re.escape, _RESULT_WORDS))})(?!\w)"
)
_FOLLOWING_CUE_OF_NUMBER = re.compile(r" (?:after|in|is|may|was)\b")
_COUNT_OR_CONCENTRATION = (
    rf"(?:\w+ )?cells|{_NAME}|[hl]pf"
    r"|(?:[a-zμ]+|x ?10\S+?)? ?(?:/|per ) ?(?:[hl]pf|[mμud]?l|mm3|field|high)"
)

# In a clause with one of these words, a bound is a criterion and not a value.
_CRITERION = re.compile(
    r"\b(?:criteri|culture|cut-?off|defined|indicated|interfer|limit|may cause|ref\b|reference"
    r"|reflex|significant|threshold|trigger)"
)
_BOUND = re.compile(r"(?:[<>≤≥]=?|\b(?:above|at least|below|over|than|under)) ?\d[\d.]*")
# These can stand where a value would, but are not values.
_NOT_THE_VALUE = re.compile(
    # A condition.
    r"\b(?:if|unless|when)\b.*?(?=[;,.] |: \d|[()]|$)"
    # A date with its year or time, a time, or an ordinal.
    r"|\b(?:\d+([-./])\d\d?\1\d+|\d\d?/\d\d?|\d\d?(?::\d\d)+|\d\d? ?[ap]m|\d+(?:st|nd|rd|th)"
    r"|\d\d?[- ]?(?:jan|feb|mar|apr|may(?! be)|ju[nl]|aug|sep|oct|nov|dec)\d*)(?:[- ]\d{4})?\b"
    # The number of a footnote.
    r"|\b(?:(?:foot)?note|comment) ?\([1-9]\)"
    # A telephone number, a code with a leading zero, a member of staff, or a list's first item.
    r"|(?:\(?\b\d{3}\)?[- .]+)?\b\d{3}-\d{4}\b|(?<![\d.,])\b0\d{3,}\b|\bby:? \d+\b(?! ?/)|^1\. "
)
# In a note of a call, a long number by itself is a time or an extension.
_CALL = re.compile(r"\b(?:called|notified|paged|(?:tele)?phoned|read ?back|reviewed|verified)\b")
_TIME_OR_EXTENSION = re.compile(r"(?:, |\(| - )\d{4,}(?=$|[),.;]| by | on )")
# In "corrected from 12 to 40", the two numbers are no range.
_CHANGE = re.compile(r"\b(?:amended|changed|corrected|revised) from [^;,]{1,30}? to ")
# What directly follows these words is a former value, a reference range or a name.
_BEFORE_ANOTHER_THING = (
    r"\b(?:original(?:ly)?|previous(?:ly)?|prior|formerly|(?:amended|changed|corrected) from"
    r"|age|cutoff|dr|expected|(?:fe)?male|interval|limit|normal|ref|reference|threshold)\b\.?"
    rf"(?: values)?{_LINK}(?:up to )?"
)
# These units describe the specimen or the work, unless the field itself is measured in them.
_KINDS_OF_AMOUNT = (
    "[mμud]?l|cc",
    "s|secs?|seconds?|mins?|minutes?|h (?:after|ago|old)|hrs?|hours?"
    "|d|days?|wk|weeks?|months?|years?",
    "°?c|cel",
    "%|l/l",
    "rpm|x|times|fields|identifiers",
    "cfu(?:/ml)?",
)


def one_per_code(
    results: Sequence[Observation], comment_prefixes: tuple[str, ...]
) -> list[Observation]:
    """Returns one result for each code of a message.

    A repeat that starts with a comment prefix is attached to the result as a comment, whichever of
    the two came first. Any other repeat that differs marks the result as disputed.
    """
    chosen: dict[str, Observation] = {}
    for result in results:
        first = chosen.setdefault(result.codes[0], result)
        # A result that is pending or deleted has no text, and still comes before a comment.
        if first.text.startswith(comment_prefixes) and not result.text.startswith(comment_prefixes):
            chosen[result.codes[0]] = result
    for result in results:
        code = result.codes[0]
        first = chosen[code]
        if result == replace(first, comments=()):
            continue
        if prefix := next(filter(result.text.startswith, comment_prefixes), None):
            comment = result.text.removeprefix(prefix).strip(f"{prefix} ")
            chosen[code] = replace(first, comments=(*first.comments, comment))
        else:
            chosen[code] = replace(first, status=ResultStatus.DISPUTED)
    return list(chosen.values())


def gives_another_value(comment: str, result: Observation, field: Field) -> bool:
    """Returns whether a comment on a result offers a different value for its field."""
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
    any_word = "|".join(re.escape(word) for word in ordered if not re.fullmatch(_NUMBER, word))
    any_value = rf"(?:(?<![\w+])(?:{any_word})(?![\w+]|[-.,]\d)|{_NUMBER})"
    unit = fold(result.unit or field.unit)
    own_units = [units for units in _KINDS_OF_AMOUNT if re.fullmatch(units, unit)]
    units = "|".join(filter(None, (re.escape(unit), *own_units, _COUNT_OR_CONCENTRATION)))
    names = "|".join(re.escape(fold(name)) for name in (field.name, *result.codes))
    text = re.sub(rf"\b(?!\d)(?:{names})s?(?![a-z])", f" {_NAME} ", fold(comment))

    for clause in _clauses(text, any_value, own_units):
        for found in re.finditer(any_value, clause):
            # A comment may repeat the value, as in ">100 confirmed by microscopy".
            if (key := word_key(found[0])) in own_words:
                continue
            is_number = bool(re.fullmatch(_NUMBER, key))
            if is_number and re.compile(rf" ?(?:{units})(?!\w)").match(clause, found.end()):
                return True
            is_quantity = is_number and field.kind == "number"
            if _is_offered(found, is_quantity, is_of_field=key in words - _EVERYDAY_WORDS):
                return True
    return False


def _is_offered(value: re.Match[str], is_quantity: bool, is_of_field: bool) -> bool:
    """Returns whether the words around a number or grade make it a value of the field."""
    clause, (start, end) = value.string, value.span()
    opens_clause = bool(_FILLER.fullmatch(clause, 0, start))
    if opens_clause and _FILLER.fullmatch(clause, end):
        return True
    if not (is_quantity or is_of_field):
        return False
    before = clause[max(start - _LONGEST_CUE_CHARS, 0) : start]
    if _CUE.search(before) or (opens_clause and _FOLLOWING_CUE.match(clause, end)):
        return True
    return is_quantity and bool(
        _BOUND.match(value[0])
        or _CUE_OF_NUMBER.search(before)
        or (opens_clause and _FOLLOWING_CUE_OF_NUMBER.match(clause, end))
    )


def _words_of(field: Field, value: str) -> tuple[set[str], set[str]]:
    """Returns the words that are values of the field, and the ways of writing `value` itself."""
    words = set(TOO_MANY if field.kind == "number" else map(word_key, field.words))
    own_words = {value} - {""}
    if scale := nearest_scale(words):
        levels = scale.level_of
        words |= set(levels)
        own_words |= {word for word in levels if levels[word] == levels.get(value)}
    return words, own_words


def _clauses(text: str, any_value: str, own_units: list[str]) -> list[str]:
    """Returns a comment's clauses, without conditions, ranges, former values, times and amounts."""
    text = _NOT_THE_VALUE.sub(" ", text).replace("approx.", "approx")
    text = _CHANGE.sub("corrected to ", text)
    if _CALL.search(text):
        text = _TIME_OR_EXTENSION.sub(" ", text)
    other_units = "|".join(units for units in _KINDS_OF_AMOUNT if units not in own_units)
    text = re.sub(rf"(?<![\d.,]){_NUMBER} ?(?:{other_units})(?![\w^*]| ?\d)", " amount ", text)
    text = re.sub(rf"{_BEFORE_ANOTHER_THING}{any_value}(?: to {any_value})?", " ", text)
    clauses = (" ".join(clause.split()) for clause in _CLAUSE_END.split(text))
    return [_BOUND.sub("bound", each) if _CRITERION.search(each) else each for each in clauses]
