"""What a page records of the run that made it: the command, the files and the time."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from labwatt.core.formats import as_unicode
from labwatt.core.record import Record
from labwatt.files.source import Frame, TableSource, checksum_of


@dataclass(frozen=True)
class Provenance:
    """What it takes to do a run again, and to prove which data it read."""

    # A call from Python is written as the command that does the same.
    command: str
    sha256_by_file: dict[str, str]
    started: datetime

    @classmethod
    def of(
        cls,
        words: Sequence[str | TableSource],
        records: Iterable[Record],
        files: Iterable[TableSource | None],
        **other_options: object,
    ) -> "Provenance":
        """Records a run of `labwatt WORDS...` that starts now, with the options that were set."""
        options: dict[str, object] = {}
        for record in records:
            for name, field in type(record).model_fields.items():
                if getattr(record, name) != field.default:
                    options[name] = getattr(record, name)
        command = shlex.join(["labwatt", *map(str, words), *_as_words(options | other_options)])
        return cls(as_unicode(command), _checksums(files), datetime.now(UTC))


def _as_words(options: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in options.items():
        option = name.strip("_").replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{option}" if value else f"--no-{option}")
        elif isinstance(value, tuple):
            words += [f"--{option}", ",".join(map(str, value))]
        elif isinstance(value, str | int | float | Path | Frame):
            words += [f"--{option}", str(value)]
        elif value is not None:
            words += [f"--{option}", f"a {type(value).__name__}"]
    return words


def _checksums(sources: Iterable[TableSource | None]) -> dict[str, str]:
    checksums: dict[str, str] = {}
    for source in dict.fromkeys(filter(None, sources)):
        # A folder has no checksum, and a pipe cannot be read again for one.
        if not isinstance(source, Path) or source.is_file():
            # Files in two folders may have the same name.
            name = str(source) if source.name in checksums else source.name
            checksums[as_unicode(name)] = checksum_of(source)
    return checksums
