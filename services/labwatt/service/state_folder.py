"""Where a service keeps its state unless it is told otherwise."""

import os
from pathlib import Path


def state_folder(name: str) -> Path:
    return Path(os.getenv("XDG_STATE_HOME") or Path.home() / ".local/state") / "labwatt" / name
