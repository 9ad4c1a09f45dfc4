"""Finds the slide or patient of each image, so that a split can keep it on one side."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from labwatt.core.errors import InputError
from labwatt.training.detector.annotations.annotated import Annotated

BY_FOLDER, BY_IMAGE = "folder", "none"
LEAST_GROUPS = 3  # Training, validation and the test need one each.

# These go from the widest to the narrowest, since a patient may have several slides.
_UNITS = ("patient", "subject", "case", "specimen", "sample", "slide", "smear")
_ID_WORDS = r"[-_ ]?(?:id|no|number)?"
# Fewer folders than this are more likely to be classes or batches than slides.
_LEAST_FOLDERS = 5

# This takes an image's annotation and its path under the given folder, and returns its group.
_Reader = Callable[[Annotated, Path], str | None]


@dataclass(frozen=True)
class GroupRule:
    """A way to tell an image's group, and what to call such a group."""

    noun: str
    read: _Reader

    def groups_of(self, annotations: Sequence[Annotated], folder: Path) -> list[str | None]:
        """Returns each image's group, or None for an image that names none."""
        return [self.read(each, each.image.relative_to(folder)) for each in annotations]


def choose_grouping(
    annotations: Sequence[Annotated], folder: Path, option: str | None
) -> GroupRule | None:
    """Returns the grouping that --group names, or None if each image stands alone.

    By default it is the widest unit, such as the patient, whose ids repeat among the images.
    """
    if option == BY_IMAGE:
        return None
    if option is None:
        return _apparent_grouping(annotations, folder)
    grouping = _named_grouping(annotations, option)
    for annotated, group in zip(annotations, grouping.groups_of(annotations, folder), strict=True):
        if group is None:
            raise InputError(
                f"--group {option} finds no group for {annotated.image}: give `{BY_FOLDER}`, a key "
                "of the COCO images, or a regular expression that matches every image's path."
            )
    return grouping


def _named_grouping(annotations: Sequence[Annotated], option: str) -> GroupRule:
    if option == BY_FOLDER:
        return GroupRule("folder", _folder_of)
    if any(option in annotated.details for annotated in annotations):
        return GroupRule(option, _by_detail(option))
    try:
        return GroupRule("group", _by_pattern(re.compile(option)))
    except re.error as error:
        raise InputError(f"--group is not a regular expression ({error}): correct it.") from None


def _apparent_grouping(annotations: Sequence[Annotated], folder: Path) -> GroupRule | None:
    keys = sorted({key for annotated in annotations for key in annotated.details})
    candidates = []
    for unit in _UNITS:
        for key in keys:
            if re.fullmatch(unit + _ID_WORDS, key, re.IGNORECASE):
                candidates.append((GroupRule(unit, _by_detail(key)), LEAST_GROUPS))
        in_path = re.compile(rf"(?<![a-z]){unit}{_ID_WORDS}[-_ ]?([a-z]*\d+)", re.IGNORECASE)
        candidates.append((GroupRule(unit, _by_pattern(in_path)), LEAST_GROUPS))
    candidates.append((GroupRule("folder", _folder_of), _LEAST_FOLDERS))
    for grouping, least in candidates:
        groups = [group for group in grouping.groups_of(annotations, folder) if group]
        if least <= len(set(groups)) < len(groups):
            return grouping
    return None


def _folder_of(annotated: Annotated, path: Path) -> str | None:
    return path.parent.as_posix() if path.parent.name else None


def _by_detail(key: str) -> _Reader:
    return lambda annotated, path: annotated.details.get(key) or None


def _by_pattern(pattern: re.Pattern[str]) -> _Reader:
    def read(annotated: Annotated, path: Path) -> str | None:
        found = pattern.search(path.as_posix())
        return (found[1 if pattern.groups else 0] or None) if found else None

    return read
