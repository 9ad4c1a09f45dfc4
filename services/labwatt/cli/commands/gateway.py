"""`labwatt gateway`"""

import asyncio

from labwatt.backends.settings import QueueSettings, RemoteSettings, WorkSettings
from labwatt.cli.options import StoreFolder
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.power.settings import PowerSettings
from labwatt.gateway.settings import GatewaySettings
from labwatt.gateway.shadow.settings import ShadowSettings

EXAMPLE = "labwatt gateway models --trees 127.0.0.1:50052 --neural 127.0.0.1:50053"


def gateway(
    directory: StoreFolder,
    listen: GatewaySettings,
    remote: RemoteSettings,
    queue: QueueSettings,
    audit: AuditSettings,
    energy: EnergySettings,
    shadows: ShadowSettings,
    power: PowerSettings,
) -> None:
    """Run the gateway alone, in front of separate backends.

    The gateway checks, routes and audits each call, and has a `labwatt backend` run the model.
    """
    from labwatt.backends.remote import connect_backends
    from labwatt.bundle.store import Store
    from labwatt.gateway.assembly import open_pipeline
    from labwatt.gateway.service import GatewayService
    from labwatt.service.lifecycle import run_service

    store = Store(directory)
    store.require_folder()

    async def run(stop: asyncio.Event) -> None:
        backends = connect_backends(remote, listen.insecure)
        work = WorkSettings(**dict(queue))
        with open_pipeline(store, work, audit, energy, backends) as pipeline:
            certificates = remote.backend_ca, remote.backend_cert
            await GatewayService(pipeline, listen, shadows, power, certificates).serve(stop)

    run_service("gateway", run)
