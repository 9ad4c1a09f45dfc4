"""`labwatt meter`"""

import asyncio

from pydantic import Field

from labwatt.core.errors import InputError
from labwatt.energy.settings import EnergySettings
from labwatt.service.listen import ListenSettings


class MeterListenSettings(ListenSettings, title="Listening"):
    metrics_port: int = Field(
        9470, ge=0, le=65535, description="For Prometheus, probes and this node's services."
    )


def meter(listen: MeterListenSettings, energy: EnergySettings) -> None:
    """Read this node's energy meters, for Prometheus and for services without that privilege."""
    from labwatt.energy.exporter import Exporter
    from labwatt.service.lifecycle import run_service
    from labwatt.service.metrics import metrics_endpoint

    if energy.meter_address:
        raise InputError("`labwatt meter` reads the meters itself: leave out --meter-address.")

    async def serve(stop: asyncio.Event) -> None:
        exporter = Exporter(energy)
        with metrics_endpoint(listen, [exporter]), exporter:
            await stop.wait()

    run_service("meter", serve)
