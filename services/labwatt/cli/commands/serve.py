"""`labwatt serve`"""

import asyncio
import tempfile
from pathlib import Path
from typing import Annotated, get_args
from urllib.parse import urlsplit

import typer

from labwatt.backends.settings import QueueSettings, WorkSettings
from labwatt.bundle.engines import BackendName
from labwatt.cli.options import StoreFolder
from labwatt.cli.settings import as_arguments
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.power.settings import PowerSettings
from labwatt.gateway.settings import GatewaySettings
from labwatt.gateway.shadow.settings import ShadowSettings

EXAMPLE = "labwatt serve models --metrics-port 9464"


def serve(
    directory: StoreFolder,
    listen: GatewaySettings,
    work: WorkSettings,
    audit: AuditSettings,
    energy: EnergySettings,
    shadows: ShadowSettings,
    power: PowerSettings,
    split: Annotated[
        bool,
        typer.Option("--split", help="Run the gateway and each backend as separate processes."),
    ] = False,
) -> None:
    """Serve every task in a store over gRPC, and with --http-port over HTTP too.

    Each task answers with its live version, and follows `labwatt promote` without a restart.
    """
    from labwatt.bundle.store import Store
    from labwatt.gateway.assembly import open_pipeline
    from labwatt.gateway.service import GatewayService
    from labwatt.service.lifecycle import run_service
    from labwatt.service.supervisor import ChildEndedError

    store = Store(directory)
    store.require_a_whole_task()

    async def embedded(stop: asyncio.Event) -> None:
        work.check_device()
        with open_pipeline(store, work, audit, energy) as pipeline:
            await GatewayService(pipeline, listen, shadows, power).serve(stop)

    async def separate(stop: asyncio.Event) -> None:
        await _serve_split(directory, listen, work, audit, energy, shadows, power, stop)

    try:
        run_service("serve", separate if split else embedded)
    except ChildEndedError as ended:
        raise typer.Exit(1 if ended.status else 0) from None


async def _serve_split(
    directory: Path,
    listen: GatewaySettings,
    work: WorkSettings,
    audit: AuditSettings,
    energy: EnergySettings,
    shadows: ShadowSettings,
    power: PowerSettings,
    stop: asyncio.Event,
) -> None:
    """Runs the commands that a deployment would: any meter, each backend, and the gateway."""
    from labwatt.service.lifecycle import SUPERVISED_METER
    from labwatt.service.supervisor import Supervisor

    async with Supervisor() as supervisor:
        # The sockets are in a private folder, so no other user can go round the gateway's checks.
        sockets = Path(supervisor.enter_context(tempfile.TemporaryDirectory(prefix="labwatt-")))
        variables = {}
        if energy.needs_meter_process:
            meter = await supervisor.start("meter", "--metrics-port=0", *as_arguments(energy))
            metrics_url = (await meter.next_line()).split()[-1]
            variables[SUPERVISED_METER] = meter_address = urlsplit(metrics_url).netloc
            energy = energy.through(meter_address)

        shared = [str(directory), *as_arguments(energy)]
        backends, gateway_options = {}, []
        for name in get_args(BackendName):
            options = [*shared, *as_arguments(work), f"--unix-socket={sockets / name}"]
            backends[name] = await supervisor.start("backend", name, *options)
            gateway_options.append(f"--{name}=unix:{sockets / name}")
        for name, backend in backends.items():
            await supervisor.keep_running(backend, sockets / name)

        queue = QueueSettings(threads=work.threads, queue_length=work.queue_length)
        for settings in (listen, queue, audit, shadows, power):
            gateway_options += as_arguments(settings)
        gateway = await supervisor.start("gateway", *shared, *gateway_options, variables=variables)
        await gateway.relay_output_until(stop)
