"""The options that limit a gateway's shadows."""

from typing import Literal

from pydantic import Field

from labwatt.core.record import Record


class ShadowSettings(Record, title="Shadows"):
    """How much of the machine each shadow's process may use."""

    shadow_memory_mb: int = Field(
        512, gt=0, description="Stop a shadow's process if it holds more memory than this."
    )
    shadow_priority: Literal["idle", "normal"] = Field(
        "idle",
        description="At `idle` a shadow gets only spare CPU time. At `normal` it keeps up on a "
        "busy machine, but competes with live calls.",
    )
