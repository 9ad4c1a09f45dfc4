"""Finds a task's classes in the words of its outcome column."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from labwatt.core.errors import InputError
from labwatt.lab.names import listed, quoted
from labwatt.lab.schema import Target
from labwatt.lab.words import ANSWER, DASHES, NO_RESULT, outcome_key

MOST_CLASSES = 50
# Excel's own errors, and the marks for merged cells and uncalculated formulas.
_CELL_ERROR = re.compile(r"#(?:[A-Z/0]+[!?]|MERGED .*|UNCALCULATED .*)")

# In each pair the negative outcome is first.
_PLAIN_PAIRS = (
    ("negative", "positive"),
    ("0", "1"),
    ("-", "+"),
    ("absent", "present"),
    ("normal", "abnormal"),
    ("benign", "malignant"),
    ("no growth", "growth"),
)


def learn_target(column: str, words: Iterable[str], positive: Sequence[str] = ()) -> Target:
    """Returns the classes that an outcome column's words make.

    With `positive`, those words are one class and all the others a second.
    """
    spellings = _spellings_by_key(Counter(words))
    names = {key: texts[0] for key, texts in spellings.items()}
    for name in names.values():
        if _CELL_ERROR.fullmatch(name):
            raise InputError(
                f"The column {quoted(column)} has {quoted(name)}, which is no outcome: "
                "correct the cell, or empty it."
            )
    _check_count(column, list(names.values()))
    if unknown := [word for word in positive if _key(word) not in names]:
        raise InputError(
            f"No row has {quoted(unknown[0])} in the column {quoted(column)}: "
            f"choose --positive from {listed(names.values())}."
        )
    if positive or len(names) == 2:
        positives = set(map(_key, positive)) or {_evident_positive(column, names)}
        groups = [
            [key for key in names if key not in positives],
            [key for key in names if key in positives],
        ]
        if not groups[0]:
            raise InputError(f"--positive names every outcome in {quoted(column)}: leave one out.")
    else:
        groups = [[key] for key in names]
    classes = tuple(" or ".join(names[key] for key in group) for group in groups)
    class_of_word: dict[str, str] = {}
    for name, group in zip(classes, groups, strict=True):
        for key in group:
            class_of_word |= dict.fromkeys(spellings[key], name)
    return Target(column=column, classes=classes, class_of_word=class_of_word)


def _key(word: str) -> str:
    key = outcome_key(word)
    # Single letters stay as they are, since F and N may be the initials of any class.
    return ANSWER.standard_word(ANSWER.level_of[key]) if key in ("true", "false") else key


def _spellings_by_key(counts: Counter[str]) -> dict[str, list[str]]:
    """Returns each outcome's spellings, commonest first, in the order of the outcomes' keys."""
    no_outcome = NO_RESULT if "+" in counts else NO_RESULT | DASHES
    spellings: dict[str, list[str]] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        if (key := _key(text)) not in no_outcome:
            spellings.setdefault(key, []).append(text)
    return dict(sorted(spellings.items()))


def _check_count(column: str, names: list[str]) -> None:
    if not names:
        raise InputError(f"No row has an outcome in the column {quoted(column)}: check --target.")
    if len(names) == 1:
        raise InputError(
            f"The column {quoted(column)} has only one class, {quoted(names[0])}: "
            "a model needs specimens of at least two."
        )
    if len(names) > MOST_CLASSES:
        raise InputError(
            f"The column {quoted(column)} has {len(names):,} different values, and a task has at "
            f"most {MOST_CLASSES} classes: give --target a column of diagnoses."
        )


def _evident_positive(column: str, names: dict[str, str]) -> str:
    """Returns the key of the positive one of two outcomes, or asks the user which it is."""
    for pair in _PLAIN_PAIRS:
        if set(pair) == names.keys():
            return pair[1]
    if ANSWER.levels_among(names) == {0, 1}:
        return max(names, key=ANSWER.level_of.__getitem__)
    raise InputError(
        f"The column {quoted(column)} has {' and '.join(map(quoted, names.values()))}: "
        "say with --positive which of them is the finding to detect."
    )
