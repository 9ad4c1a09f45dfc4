"""What a page records of the run that made it: the command, the files and the time."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from labwatt.core.formats import as_unicode
from labwatt.core.record import Record
from labwatt.files.source import Frame, TableSource, checksum_of

_INPUT_OPTIONS = ("labels", "outcomes", "test", "test_outcomes", "schema")


@dataclass(frozen=True)
class Provenance:
    """What it takes to do a run again, and to prove which data it read."""

    # A call from Python is written as the command that does the same.
    command: str
    sha256_by_file: dict[str, str]
    started: datetime

    @classmethod
    def of(
        cls, command: str, inputs: Sequence[TableSource], *records: Record, **others: object
    ) -> "Provenance":
        """Records a run that starts now, with those of its options that are not the defaults.

        The files are the `inputs`, and whatever the options in `_INPUT_OPTIONS` name.
        """
        options: dict[str, object] = {}
        for record in records:
            for name, field in type(record).model_fields.items():
                if getattr(record, name) != field.default:
                    options[name] = getattr(record, name)
        options |= others
        words = ["labwatt", command, *map(str, inputs), *_as_words(options)]
        named = [options.get(name) for name in _INPUT_OPTIONS]
        files = [*inputs, *(each for each in named if isinstance(each, Path | Frame))]
        return cls(as_unicode(shlex.join(words)), _checksums(files), datetime.now(UTC))


def _as_words(options: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in options.items():
        option = name.strip("_").replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{option}" if value else f"--no-{option}")
        elif isinstance(value, tuple):
            words += [f"--{option}", ",".join(map(str, value))]
        elif isinstance(value, list):
            for each in value:
                words += [f"--{option}", str(each)]
        elif isinstance(value, str | int | float | Path | Frame):
            words += [f"--{option}", str(value)]
        elif value is not None:
            words += [f"--{option}", f"a {type(value).__name__}"]
    return words


def _checksums(sources: Iterable[TableSource]) -> dict[str, str]:
    checksums: dict[str, str] = {}
    for source in dict.fromkeys(sources):
        # A folder has no checksum, and a pipe cannot be read again for one.
        if not isinstance(source, Path) or source.is_file():
            # Files in two folders may have the same name.
            name = str(source) if source.name in checksums else source.name
            checksums[as_unicode(name)] = checksum_of(source)
    return checksums
