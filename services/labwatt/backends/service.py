"""The backend service: a `LocalBackend` behind gRPC."""

import asyncio
from contextlib import suppress

from labwatt.backends import wire
from labwatt.backends.jobs import JobRunner
from labwatt.backends.local import LocalBackend
from labwatt.bundle.bundle import BundleId
from labwatt.bundle.store import Store
from labwatt.core.background import repeating
from labwatt.core.errors import LabwattError
from labwatt.energy.accountant import Accountant
from labwatt.service.listen import ServerSettings
from labwatt.service.method import BatchMethod
from labwatt.service.rpc.server import Server
from labwatt.service.tracing.environment import open_tracer
from labwatt_client.channel import MAX_MESSAGE_BYTES
from labwatt_client.stubs import backend_pb2

_POLL_SECONDS = 5


class BackendService:
    """Answers the RPCs of backend.proto."""

    def __init__(self, backend: LocalBackend, store: Store, accountant: Accountant) -> None:
        self._backend = backend
        self._store = store
        self._accountant = accountant

    async def serve(self, settings: ServerSettings, stop: asyncio.Event) -> None:
        """Loads the live versions, and runs a gateway's jobs until `stop` is set."""
        with open_tracer(self._backend.name) as tracer:
            jobs = JobRunner(self._backend, self._accountant, tracer)
            await self._serve(jobs, settings, stop)

    async def _serve(self, jobs: JobRunner, settings: ServerSettings, stop: asyncio.Event) -> None:
        server = Server(settings, MAX_MESSAGE_BYTES)
        server.add(
            backend_pb2.DESCRIPTOR.services_by_name["BackendService"],
            {"Load": self._load, "Run": BatchMethod(jobs.run), "GetEnergy": self._get_energy},
        )
        await self._preload()
        async with repeating(self._preload, _POLL_SECONDS, name="preloading"):
            await server.serve(stop, lambda: True, [self._accountant.collector])

    async def _preload(self) -> None:
        """Loads the live versions, so that no job waits for that. The gateway reports failures."""
        for bundle in await asyncio.to_thread(self._live_bundles):
            with suppress(LabwattError):
                await self._backend.load(bundle)

    def _live_bundles(self) -> list[BundleId]:
        bundles = []
        for task in self._store.tasks():
            with suppress(LabwattError):
                bundles.append(self._store.bundle_id(task, self._store.live(task).version))
        return bundles

    async def _load(self, request: backend_pb2.LoadRequest, *_: object) -> backend_pb2.LoadResponse:
        problems = await self._backend.load(wire.read_bundle(request.bundle))
        return backend_pb2.LoadResponse(problems=problems)

    async def _get_energy(self, *_: object) -> backend_pb2.GetEnergyResponse:
        state = await self._backend.probe()
        return backend_pb2.GetEnergyResponse(
            energy=self._accountant.status(), device_problems=state.device_problems
        )
