"""The options of a gateway."""

from pathlib import Path

from pydantic import Field

from labwatt.service.listen import ServerSettings


class GatewaySettings(ServerSettings, title="Listening"):
    """Where a gateway listens, how closely it follows the store, and which calls it logs."""

    http_port: int | None = Field(
        None, ge=0, le=65535, description="Also serve the APIs over HTTP, on this port."
    )
    mapping: Path | None = Field(
        None, description="The value mapping for FHIR, which is read again when it changes."
    )
    poll_seconds: float = Field(2, gt=0, description="How often to look for a new live version.")
    slow_call_seconds: float = Field(
        1, gt=0, description="Log a call that takes longer than this, with where its time went."
    )
