"""One spectrum as it was found in a folder, with what its files say of where it came from."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.spectra.spectrum import Spectrum, unreadable

# flexControl saves to SAMPLE/0_SPOT/RUN/1SLin. Exports quote that path, or join it by underscores.
_FLEX_PATH = re.compile(
    r"(?:^|[/\\])(?:(?P<sample>[^/\\\n]+)[/\\_])?"
    r"\d_(?P<spot>[A-Z]{1,2}\d{1,2})[/\\_]\d+[/\\_]1S(?:Lin|Ref)"
)


@dataclass(frozen=True)
class Origin:
    """Where a spectrum came from. Whatever its files do not show is empty."""

    # What the operator called the sample: a Biotyper run's id for it, or its folder's name.
    sample_id: str = ""
    # The position on the target plate, such as G10.
    spot: str = ""
    # The instrument's id for the plate, or for that loading of it.
    plate: str = ""
    # The day of the measurement, by the instrument's clock.
    day: date | None = None
    # Whether the file could not be read, so that only its name shows anything.
    is_damaged: bool = False


@dataclass(frozen=True)
class Acquisition:
    """A spectrum that was found. Reading it gives its points, or the reason why it cannot."""

    # The path below the folder that was read, with forward slashes. A Bruker spectrum's is that of
    # the folder that holds its `fid`. The spectra of a file that has several end in #1, #2, ...
    name: str
    origin: Origin
    # Returns the spectrum. A Bruker one is read only then, so a list of thousands stays small.
    read: Callable[[], Spectrum | Refusal]

    @classmethod
    def holding(cls, name: str, origin: Origin, spectrum: Spectrum | Refusal) -> "Acquisition":
        """Returns the acquisition of a spectrum that has already been read or refused."""
        return cls(name, origin, lambda: spectrum)

    @cached_property
    def spectrum(self) -> Spectrum | Refusal:
        """What `read` returns, which is then kept."""
        return self.read()


def sample_and_spot(path: str) -> tuple[str, str]:
    """Returns what a path in flexControl's layout names, or empty texts for any other path."""
    found = _FLEX_PATH.search(path)
    return (found["sample"] or "", found["spot"]) if found else ("", "")


def day_of(timestamp: str) -> date | None:
    """Returns the day with which an ISO timestamp begins, or None if it is not one."""
    try:
        return date.fromisoformat(timestamp[:10])
    except ValueError:
        return None


def check_file(path: Path, most_bytes: int) -> None:
    """Raises `Refusal` unless the path is an ordinary file of at most this size."""
    if not os.path.isfile(path):  # noqa: PTH113, since `Path.is_file` raises if it may not look
        raise unreadable(f"has no {path.name} that can be read", "copy the whole folder again")
    if path.stat().st_size > most_bytes:
        message = (
            f"The spectrum's file is larger than {most_bytes >> 20} MiB: "
            "export each linear-mode spectrum to a file of its own."
        )
        raise Refusal(RefusalCode.TOO_LARGE, "", message)


def read_bounded(path: Path, most_bytes: int) -> bytes:
    """Returns a file's content, or raises `Refusal` if it is too large or cannot be read."""
    check_file(path, most_bytes)
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(f"cannot be read ({error.strerror})", "check its permissions") from None
