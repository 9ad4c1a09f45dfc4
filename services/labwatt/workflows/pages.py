"""Writes reports where the user asks, without ever replacing a file of the user's own."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from labwatt.core.errors import InputError

_REPLACEABLE_HEADING = re.compile(
    '<p class="kind">labwatt · (?:load test|site verification|slide review|review)</p>'.encode()
)
_HEADING_WITHIN_BYTES = 100_000


def check_page(page: Path | None) -> None:
    """Refuses a --page that is not named as HTML, or that would replace a file of the user's."""
    if page is None:
        return
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--page writes HTML, so it will not replace {page}: name an .html file.")
    check_replaceable(page)


def check_replaceable(report: Path) -> None:
    """Raises `InputError` unless the path is free, or holds a report that was asked for there.

    A command may be run again with the same options. Nothing else is ever replaced, not even the
    report of a stored version, which its checksum covers.
    """
    if report.is_dir():
        raise InputError(f"The report cannot be written to {report}: name a file, not a folder.")
    if not report.is_file():
        return
    with report.open("rb") as file:
        beginning = file.read(_HEADING_WITHIN_BYTES)
    if beginning and not _REPLACEABLE_HEADING.search(beginning):
        raise InputError(
            f"The report cannot be written to {report} without losing what is there: "
            "name a new file."
        )


def write_page(page: Path, html: str) -> None:
    """Writes a page that `check_page` has allowed, and makes its folder if need be."""
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(html, "utf-8")


def write_new(stem: Path, suffix: str, content: bytes) -> Path:
    """Writes under the first free name of `a.html`, `a-2.html` and so on, and returns that name."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    for path in _numbered_paths(stem, suffix):
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(content)
            break
    return path


def numbered_files(stem: Path, suffix: str) -> list[Path]:
    """Returns the files that are already under the names that `write_new` tries."""
    return list(takewhile(Path.is_file, _numbered_paths(stem, suffix)))


def _numbered_paths(stem: Path, suffix: str) -> Iterator[Path]:
    yield Path(f"{stem}{suffix}")
    for number in count(2):
        yield Path(f"{stem}-{number}{suffix}")
