"""The options of a gateway."""

from typing import Literal

from pydantic import Field

from labwatt.service.listen import ServerSettings


class GatewaySettings(ServerSettings, title="Listening"):
    """Where a gateway listens, how closely it follows the store, and what a shadow may use."""

    poll_seconds: float = Field(2, gt=0, description="How often to look for a new live version.")
    shadow_memory_mb: int = Field(
        512, gt=0, description="Stop a shadow's process if it holds more memory than this."
    )
    shadow_priority: Literal["idle", "normal"] = Field(
        "idle",
        description="At `idle` a shadow gets only spare CPU time. At `normal` it keeps up on a "
        "busy machine, but competes with live calls.",
    )
