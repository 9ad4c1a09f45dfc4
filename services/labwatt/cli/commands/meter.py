"""`labwatt meter`"""

from pydantic import Field

from labwatt.energy.settings import EnergySettings
from labwatt.service.listen import ListenSettings

EXAMPLE = """
labwatt meter
labwatt meter --meter tc66c:/dev/ttyACM0
"""


class MeterListenSettings(ListenSettings, title="Listening"):
    """Where the meter listens. Its metrics are its only output, so their port has a default."""

    metrics_port: int = Field(
        9470, ge=0, le=65535, description="The port for Prometheus, probes and the node's services."
    )


def meter(listen: MeterListenSettings, energy: EnergySettings) -> None:
    """Read this node's energy meters, for Prometheus and for services without that privilege."""
    from labwatt.workflows.meter import run_meter

    run_meter(listen, energy)
