"""The options of a gateway."""

from pydantic import Field

from labwatt.service.listen import ServerSettings


class GatewaySettings(ServerSettings, title="Listening"):
    """Where a gateway listens, and how closely it follows the store."""

    poll_seconds: float = Field(2, gt=0, description="How often to look for a new live version.")
