"""The bridge's options as a service. Its TOML file is described in `config`."""

from pathlib import Path

from pydantic import Field

from labwatt.service.listen import ListenSettings
from labwatt.service.state_folder import state_folder


class BridgeSettings(ListenSettings, title="Listening"):
    """Where the bridge listens, and where it keeps its queue."""

    port: int = Field(2575, ge=0, le=65535, description="The MLLP port; 0 takes any free one.")
    queue: Path | None = Field(
        None, description="The queue's folder; by default labwatt/bridge in ~/.local/state."
    )

    @property
    def folder(self) -> Path:
        """The queue's folder, as given or by default."""
        return self.queue or state_folder("bridge")
