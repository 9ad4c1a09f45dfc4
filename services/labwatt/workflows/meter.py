"""Runs the one process on a node that reads its energy meters."""

import asyncio

from labwatt.core.errors import InputError
from labwatt.energy.exporter import Exporter
from labwatt.energy.settings import EnergySettings
from labwatt.service.lifecycle import run_service
from labwatt.service.listen import ListenSettings
from labwatt.service.metrics import metrics_endpoint


def run_meter(listen: ListenSettings, energy: EnergySettings) -> None:
    """Serves the meters' totals as Prometheus metrics, until the process is told to stop."""
    if energy.meter_address:
        raise InputError("`labwatt meter` reads the meters itself: leave out --meter-address.")

    async def serve(stop: asyncio.Event) -> None:
        exporter = Exporter(energy)
        with metrics_endpoint(listen, [exporter]), exporter:
            await stop.wait()

    run_service("meter", serve)
