import asyncio
from typing import Annotated

import typer

from labwatt.backends.local import LocalBackend
from labwatt.backends.service import BackendService
from labwatt.backends.workers import WorkSettings
from labwatt.bundle.manifest import BackendName
from labwatt.bundle.store import Store
from labwatt.cli.options import StoreFolder
from labwatt.energy.accountant import Accountant
from labwatt.energy.settings import EnergySettings
from labwatt.service.lifecycle import run_service
from labwatt.service.rpc.server import ServerSettings


def backend(
    kind: Annotated[BackendName, typer.Argument(metavar="KIND", help="trees, neural or vision.")],
    directory: StoreFolder,
    listen: ServerSettings,
    work: WorkSettings,
    energy: EnergySettings,
) -> None:
    """Run one backend alone, for a gateway to call."""
    store = Store(directory)
    if kind == "vision":
        work.check_device()

    async def run(stop: asyncio.Event) -> None:
        with Accountant(energy, kind) as accountant:
            local = LocalBackend(kind, store, work, accountant)
            await BackendService(local, store, accountant).serve(listen, stop)

    run_service(kind, run)
