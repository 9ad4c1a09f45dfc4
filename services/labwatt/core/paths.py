"""Paths as a caller of the Python API gives them."""

import os
from pathlib import Path

PathArgument = str | os.PathLike[str]


def expand_home(path: PathArgument) -> Path:
    """Returns the path with a leading `~` expanded, as a shell would have done for a command."""
    # pathlib's own method raises for a name that is no user's, such as Excel's `~$today.xlsx`.
    return Path(os.path.expanduser(path))  # noqa: PTH111
