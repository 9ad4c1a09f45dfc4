"""Where a service keeps its state unless it is told otherwise."""

from pathlib import Path

from platformdirs.unix import Unix


def state_folder(name: str) -> Path:
    """Returns `labwatt/NAME` under `$XDG_STATE_HOME`, or else under `~/.local/state`."""
    # macOS follows XDG too, because existing audit logs and queues are there.
    return Unix("labwatt").user_state_path / name
