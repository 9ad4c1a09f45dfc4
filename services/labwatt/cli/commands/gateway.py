import asyncio

from labwatt.backends.remote import RemoteSettings
from labwatt.backends.workers import QueueSettings, WorkSettings
from labwatt.bundle.store import Store
from labwatt.cli.options import StoreFolder
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.assembly import open_pipeline
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.service import GatewayService, GatewaySettings
from labwatt.service.lifecycle import run_service


def gateway(
    directory: StoreFolder,
    listen: GatewaySettings,
    remote: RemoteSettings,
    queue: QueueSettings,
    audit: AuditSettings,
    energy: EnergySettings,
) -> None:
    """Run the gateway alone, in front of separate backends."""
    store = Store(directory)
    store.tasks()

    async def run(stop: asyncio.Event) -> None:
        backends = remote.connect(listen.insecure)
        work = WorkSettings(**dict(queue))
        with open_pipeline(store, work, audit, energy, backends) as pipeline:
            await GatewayService(pipeline, listen).serve(stop)

    run_service("gateway", run)
