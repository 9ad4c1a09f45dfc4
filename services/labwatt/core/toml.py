"""Loads the TOML files that users write: schemas, callers and the bridge's configuration."""

import tomllib
from pathlib import Path
from typing import Any

from labwatt.core.errors import InputError


def load_toml(path: Path) -> dict[str, Any]:
    """Returns the file's tables, and raises `InputError` if it is not TOML in UTF-8."""
    try:
        # Editors on Windows begin a UTF-8 file with a byte order mark.
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        problem = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"{path} is not TOML in UTF-8 ({problem}): correct it.") from None
