"""The words in which laboratories grade results, and say that there is none."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from labwatt.lab.names import fold


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split("|"))


# These give no result, but may themselves be the result in a column about the specimen.
SPECIMEN_FAULTS = _words(
    "haemolysed|haemolyzed|hemolysed|hemolyzed|haemolysis|hemolysis|lipaemic|lipemic|icteric|clotted"
)
# "ND" and "none" are not here, since they as often mean that nothing was found.
NO_RESULT = SPECIMEN_FAULTS | _words(
    "|na|n/a|n.a.|#n/a|<na>|nan|null|\\n|?|.|missing|unknown|no result|not done|not performed"
    "|not tested|not measured|not reported|not recorded|not available|not applicable|not requested"
    "|pending|to follow|cancelled|canceled|rejected|tnp|qns|quantity not sufficient|insufficient"
    "|insufficient sample|no sample|no specimen|unsuitable|see note|see comment|see below"
)
# A dash means no value among numbers, but "negative" among plus signs.
DASHES = _words("-|--|---|–|\u2014|−")

_NOTHING = "negative|neg|nil|none|none seen|not seen|absent|not detected|0"
_TOO_MANY = "tntc|too numerous to count|loaded|packed|full field|innumerable"
NOTHING_FOUND = _words(_NOTHING) - {"0"}
TOO_MANY = _words(_TOO_MANY)

_FULL_STOP = re.compile(r"(?<=[^\W\d]{2})\.$")  # as in "neg."
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")


def word_key(text: str) -> str:
    """Returns a key that is the same for every way of typing one word.

    That includes the code 2 and the 2.0 that a spreadsheet makes of it.
    """
    key = fold(text)
    if whole := _WHOLE_NUMBER.fullmatch(key):
        return whole[1]
    return _FULL_STOP.sub("", key).replace(" +", "+").replace("+ ", "+")


@dataclass(frozen=True)
class Scale:
    """An ordered set of levels. Each lists its spellings with "|", the standard one first."""

    levels: tuple[str, ...]
    # Spellings that are read on this scale, but do not show that a column is on it.
    borrowed: frozenset[str] = frozenset()

    @cached_property
    def level_of(self) -> dict[str, int]:
        """The level of each spelling, counted from 0."""
        level_of: dict[str, int] = {}
        for level, spellings in enumerate(self.levels):
            level_of |= dict.fromkeys(_words(spellings), level)
        return level_of

    def standard_word(self, level: int) -> str:
        """Returns the spelling that a schema uses for a level that training never saw."""
        return self.levels[level].partition("|")[0]

    def own_words_among(self, keys: Collection[str]) -> list[str]:
        """Returns the words that are evidence of this scale."""
        return [key for key in keys if key in self.level_of and key not in self.borrowed]

    def levels_among(self, keys: Collection[str]) -> set[int]:
        """Returns the levels at which these words are evidence of this scale."""
        return {self.level_of[key] for key in self.own_words_among(keys)}


FINDING = Scale(
    ("negative|neg|not detected|non-reactive|-ve", "positive|pos|detected|reactive|+|+ve"),
    borrowed=_words("+|+ve|-ve"),
)
ANSWER = Scale(("no|n|false|f", "yes|y|true|t"))
SEX = Scale(("female|f|woman", "male|m|man"))
PAIRS = (FINDING, ANSWER, SEX)

# Programs save one column of flags in any of these ways. In each pair, false is first.
TRUTH_VALUES = (("0", "1"), ("false", "true"), ("no", "yes"))

_TRACE = "trace|traces|tr|+-|+/-|±"
_PLUSES = ("1+|+|+1", "2+|++|+2", "3+|+++|+3", "4+|++++|+4")
_PLUSES_OR_SIZES = (
    f"{_PLUSES[0]}|small",
    f"{_PLUSES[1]}|moderate|mod",
    f"{_PLUSES[2]}|large",
    _PLUSES[3],
)

DIPSTICK = Scale((_NOTHING, _TRACE, *_PLUSES_OR_SIZES))
# Smears for acid-fast bacilli are graded so.
SMEAR = Scale((f"{_NOTHING}|no afb|no afb seen", "scanty", *_PLUSES_OR_SIZES))
# This lacks "small" and "large", since "normal" lies between those and not below them.
RAISED = Scale((f"normal|norm|no|{_NOTHING}", _TRACE, *_PLUSES))
SEDIMENT = Scale(
    (
        f"none|{_NOTHING}",
        "rare|scanty",
        "occasional|occ",
        "few",
        "moderate|mod",
        "many|plenty|numerous|marked|abundant",
        _TOO_MANY,
    )
)
CLARITY = Scale(
    ("clear", "slightly hazy|sl hazy", "hazy", "slightly cloudy|sl cloudy", "cloudy", "turbid")
)
SEVERITY = Scale(("none|absent", "mild", "moderate|mod", "severe"))
GRADES = (DIPSTICK, SEDIMENT, CLARITY, SEVERITY, SMEAR, RAISED)


def nearest_scale(keys: Collection[str]) -> Scale | None:
    """Returns the first scale with most of these words, if it has them at two levels or more."""
    if not keys:
        return None
    scales = [scale for scale in (*PAIRS, *GRADES) if len(scale.levels_among(keys)) > 1]
    return max(scales, key=lambda scale: len(scale.own_words_among(keys)), default=None)


def scale_with_all(keys: Collection[str]) -> Scale | None:
    """Returns the nearest scale if every one of these words is on it."""
    scale = nearest_scale(keys)
    return scale if scale and all(key in scale.level_of for key in keys) else None


def outcome_key(text: str) -> str:
    """Returns a key like `word_key` does, which is also the same for `pos` and `Positive`."""
    key = word_key(text)
    return FINDING.standard_word(FINDING.level_of[key]) if FINDING.levels_among([key]) else key
