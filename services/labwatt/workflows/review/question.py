"""What a task's answers and outcomes mean to a review, for each kind of task."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from labwatt.bundle.image import ImageSpec
from labwatt.bundle.manifest import Manifest
from labwatt.bundle.series import SeriesSpec
from labwatt.core.errors import InputError
from labwatt.lab.names import fold, listed
from labwatt.lab.schema import Target


class RepeatedIds(Enum):
    """What it means when one id gets different answers."""

    # A value was corrected or added, unless the ids are only the numbers of a file's rows.
    CORRECTIONS = auto()
    # A stay is scored again as its history grows.
    UPDATES = auto()
    # An image does not change, so its name was used for another.
    OTHER_SPECIMENS = auto()


class ClassReader(Protocol):
    """Turns the log's labels, and a table's outcomes, into indexes of the same classes."""

    def class_of(self, word: str) -> int | None:
        """Returns a word's class, or None for no result. Raises `InputError` if it is unknown."""


@dataclass(frozen=True)
class Question:
    """The classes that a review counts in, and how to read answers and outcomes as such."""

    classes: tuple[str, ...]
    labels: ClassReader
    outcomes: ClassReader
    repeated_ids: RepeatedIds
    # The heading that the ids had in training, if any.
    id_heading: str = ""
    # Whether a logged score is the probability of the second of two classes.
    has_probability: bool = False
    # Whether the bundle's figures measure the same thing as the review's.
    is_comparable: bool = True
    # What a reader of the figures must know about this kind of task.
    remark: str = ""


def question_of(manifest: Manifest, target_column: str | None) -> Question:
    """Returns what the version with this manifest was asked."""
    spec = manifest.spec
    if isinstance(spec, ImageSpec):
        return _presence(spec, target_column)
    target, is_series = spec.target, isinstance(spec, SeriesSpec)
    remark = ""
    if is_series:
        remark = "Each stay counts by its last answer, as in the bundle, whatever came before it."
    elif len(target.classes) > 2:
        remark = "There is no AUROC, since the log has only the likeliest class's probability."
    return Question(
        target.classes,
        labels=target,
        outcomes=target,
        repeated_ids=RepeatedIds.UPDATES if is_series else RepeatedIds.CORRECTIONS,
        id_heading=spec.id_column,
        has_probability=len(target.classes) == 2,
        remark=remark,
    )


def _presence(spec: ImageSpec, target_column: str | None) -> Question:
    """The log has no boxes, so a detector is judged on whether an image holds an object at all."""
    named = [label for label in spec.labels if fold(label) == fold(target_column or "")]
    if target_column and not named and len(spec.labels) > 1:
        raise InputError(
            "This detector finds several classes: name the outcome's column after the one to "
            f"review, from {listed(spec.labels)}."
        )
    label = (named or spec.labels)[0]
    return Question(
        _Presence.WORDS.classes,
        labels=_CountOf(label),
        outcomes=_Presence(),
        repeated_ids=RepeatedIds.OTHER_SPECIMENS,
        is_comparable=False,
        remark=(
            f"An image is positive if it has at least one {label}. The bundle's figures count "
            "boxes, which the audit log does not hold, so they cannot be set beside these."
        ),
    )


@dataclass(frozen=True)
class _CountOf:
    """Reads one class's presence from a detector's label, such as `2 rod, 0 coccus`."""

    label: str

    def class_of(self, word: str) -> int | None:
        count = re.search(rf"(?:^|, )(\d+) {re.escape(self.label)}(?:,|$)", word)
        return int(int(count[1]) > 0) if count else None


class _Presence:
    """Reads what a person saw in an image, which is a count or a word."""

    WORDS = Target(
        column="",
        classes=("negative", "positive"),
        class_of_word=dict.fromkeys(("negative", "no", "false", "absent"), "negative")
        | dict.fromkeys(("positive", "yes", "true", "present"), "positive"),
    )

    def class_of(self, word: str) -> int | None:
        if re.fullmatch(r"\d+(?:\.0)?", word):
            return int(float(word) > 0)
        return self.WORDS.class_of(word)
