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
# Not "ND" or "none", which as often mean that nothing was found.
NO_RESULT = SPECIMEN_FAULTS | _words(
    "|na|n/a|n.a.|#n/a|<na>|nan|null|\\n|?|.|missing|unknown|no result|not done|not performed"
    "|not tested|not measured|not reported|not recorded|not available|not applicable|not requested"
    "|pending|to follow|cancelled|canceled|rejected|tnp|qns|quantity not sufficient|insufficient"
    "|insufficient sample|no sample|no specimen|unsuitable|see note|see comment|see below"
)
# No value among numbers, but "negative" among plus signs.
DASHES = _words("-|--|---|–|\u2014|−")

_NOTHING = "negative|neg|nil|none|none seen|not seen|absent|not detected|0"
_TOO_MANY = "tntc|too numerous to count|loaded|packed|full field|innumerable"
NOTHING_FOUND = _words(_NOTHING) - {"0"}
TOO_MANY = _words(_TOO_MANY)

_FULL_STOP = re.compile(r"(?<=[^\W\d]{2})\.$")  # as in "neg."
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")


def word_key(text: str) -> str:
    """The same for every way of typing one word. Spreadsheets turn the code 2 into 2.0."""
    key = fold(text)
    if whole := _WHOLE_NUMBER.fullmatch(key):
        return whole[1]
    return _FULL_STOP.sub("", key).replace(" +", "+").replace("+ ", "+")


@dataclass(frozen=True)
class Scale:
    """Levels from low to high. Each lists its spellings with "|", the standard one first."""

    levels: tuple[str, ...]

    @cached_property
    def level_of(self) -> dict[str, int]:
        return {word: level for level, words in enumerate(self.levels) for word in _words(words)}

    def standard_word(self, level: int) -> str:
        return self.levels[level].partition("|")[0]

    def levels_among(self, keys: Collection[str]) -> set[int]:
        return {self.level_of[key] for key in keys if key in self.level_of}


FINDING = Scale(("negative|neg|not detected|non-reactive", "positive|pos|detected|reactive"))
ANSWER = Scale(("no|n|false|f", "yes|y|true|t"))
SEX = Scale(("female|f|woman", "male|m|man"))
PAIRS = (FINDING, ANSWER, SEX)

DIPSTICK = Scale(
    (
        _NOTHING,
        "trace|traces|tr|+-|+/-|±",
        "1+|+|+1|small",
        "2+|++|+2|moderate|mod",
        "3+|+++|+3|large",
        "4+|++++|+4",
    )
)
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
GRADES = (DIPSTICK, SEDIMENT, CLARITY, SEVERITY)


def nearest_scale(keys: Collection[str]) -> Scale | None:
    """The scale that has most of these words, if it has them at two levels or more."""
    scales = [scale for scale in (*PAIRS, *GRADES) if len(scale.levels_among(keys)) > 1]
    return max(scales, key=lambda scale: sum(key in scale.level_of for key in keys), default=None)


def outcome_key(text: str) -> str:
    """Like `word_key`, and the same for `pos` and `Positive`."""
    key = word_key(text)
    return FINDING.standard_word(FINDING.level_of[key]) if key in FINDING.level_of else key
