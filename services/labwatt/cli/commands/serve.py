import asyncio
from typing import Annotated

import typer

from labwatt.backends.workers import WorkSettings
from labwatt.bundle.store import Store
from labwatt.cli.options import StoreFolder
from labwatt.cli.split import serve_split
from labwatt.core.errors import InputError, LabwattError
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.assembly import open_pipeline
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.service import GatewayService, GatewaySettings
from labwatt.service.lifecycle import run_service


def serve(
    directory: StoreFolder,
    listen: GatewaySettings,
    work: WorkSettings,
    audit: AuditSettings,
    energy: EnergySettings,
    split: Annotated[
        bool, typer.Option("--split", help="Start the gateway and each backend as a process.")
    ] = False,
) -> None:
    """Serve every task in a store over gRPC."""
    store = Store(directory)
    _require_a_whole_task(store)

    async def embedded(stop: asyncio.Event) -> None:
        work.check_device()
        with open_pipeline(store, work, audit, energy) as pipeline:
            await GatewayService(pipeline, listen).serve(stop)

    async def separate(stop: asyncio.Event) -> None:
        await serve_split(directory, listen, work, audit, energy, stop)

    run_service("serve", separate if split else embedded)


def _require_a_whole_task(store: Store) -> None:
    """One damaged task must not stop the others, but with none whole there is nothing to serve."""
    problem: LabwattError = InputError(f"{store.root} holds no task: add one with `labwatt train`.")
    for task in store.tasks():
        try:
            store.bundle(task, store.live(task).version).verify()
        except LabwattError as error:
            problem = error
        else:
            return
    raise problem
