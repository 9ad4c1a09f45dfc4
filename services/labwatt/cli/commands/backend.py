"""`labwatt backend`"""

import asyncio
from typing import Annotated

import typer

from labwatt.backends.settings import WorkSettings
from labwatt.bundle.engines import BackendName
from labwatt.cli.options import StoreFolder
from labwatt.energy.settings import EnergySettings
from labwatt.service.listen import ServerSettings

EXAMPLE = "labwatt backend trees models --port 50052"


def backend(
    name: Annotated[
        BackendName,
        typer.Argument(metavar="KIND", help="The models to run: trees, neural or vision."),
    ],
    directory: StoreFolder,
    listen: ServerSettings,
    work: WorkSettings,
    energy: EnergySettings,
) -> None:
    """Run one backend alone, for a gateway to call.

    A backend checks no specimen and audits nothing, so only a gateway should be able to reach it.
    """
    from labwatt.backends.local import LocalBackend
    from labwatt.backends.service import BackendService
    from labwatt.bundle.store import Store
    from labwatt.energy.accountant import Accountant
    from labwatt.service.lifecycle import run_service

    store = Store(directory)
    if name == "vision":
        work.check_device()

    async def run(stop: asyncio.Event) -> None:
        with Accountant(energy, name) as accountant:
            local = LocalBackend(name, store, work, accountant)
            await BackendService(local, store, accountant).serve(listen, stop)

    run_service(name, run)
