"""Finds the image that an annotation means, wherever the exporting tool put it."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath

from labwatt.core.errors import InputError
from labwatt.imaging.images import image_files


class ImageIndex:
    """The images under a folder, by their names without the suffix."""

    def __init__(self, folder: Path) -> None:
        self._by_stem: defaultdict[str, list[Path]] = defaultdict(list)
        for path in image_files(folder):
            self._by_stem[path.stem].append(path)

    def __contains__(self, stem: str) -> bool:
        return stem in self._by_stem

    def find(self, name: str, source: Path) -> Path:
        """Returns the image whose path ends most like `name`. Of those, the nearest to `source`."""
        wanted = PureWindowsPath(name)  # It reads either kind of slash.

        def likeness(path: Path) -> tuple[bool, int, int]:
            return (
                path.name == wanted.name,
                _shared_parts(path.parent.parts[::-1], wanted.parent.parts[::-1]),
                _shared_parts(path.parts, source.parts),
            )

        matches = sorted(self._by_stem.get(wanted.stem, []), key=likeness, reverse=True)
        if not matches:
            raise InputError(
                f"{source} describes the image {wanted.stem!r}, which is not in the folder: add"
                " the image or remove its annotation."
            )
        if len(matches) > 1 and likeness(matches[0]) == likeness(matches[1]):
            raise InputError(f"{source} could mean {matches[0]} or {matches[1]}: rename one.")
        return matches[0]


def _shared_parts(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    """Counts the parts with which both paths begin."""
    count = 0
    for mine, theirs in zip(one, other, strict=False):
        if mine != theirs:
            break
        count += 1
    return count
