"""The client's interface over a pipeline in this process, for `--models`."""

import asyncio
import copy
import getpass
import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Self, cast

from labwatt.backends.workers import WorkSettings
from labwatt.bundle.store import Store
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.assembly import open_pipeline
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.kinds.kind import TaskRequest, TaskResponse
from labwatt.gateway.version import Wanted
from labwatt.service.permissions import Caller
from labwatt_client.stubs import diagnostics_pb2 as pb

log = logging.getLogger(__name__)

# A command reports a failed call itself, in one sentence.
logging.getLogger("labwatt.gateway.pipeline").addHandler(logging.NullHandler())


class LocalClient:
    """Loads a task when it is first asked for, and then stays with that version.

    Whoever can read the store can run its models, so naming a version that is not in service is
    enough to ask for a trial. The response and the audit log still say that it was one.
    """

    def __init__(self, models: Path, audit: AuditSettings, device: str | None = None) -> None:
        self._store = Store(models)
        self._store.tasks()
        self._caller = Caller(name=f"local:{_user_name()}", trials=True)
        self._resources = ExitStack()
        self._runner = self._resources.enter_context(asyncio.Runner())
        self._pipeline = self._resources.enter_context(
            open_pipeline(self._store, WorkSettings(device=device), audit, EnergySettings())
        )

    def task(self, name: str, version: str = "") -> pb.Task:
        """Describes a version of a task, and warns if its answers will be a trial."""
        self._load(name, version)
        served = self._runner.run(self._pipeline.catalog.find(name, version, self._caller))
        if served.is_trial_only:
            message = "This is a trial: version %s of %s was %s, so do not report its answers."
            log.warning(message, served.id.version, name, served.wanted.standing)
        return served.description

    def predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        return cast("pb.PredictResponse", self._answer(request))

    def predict_stream(self, requests: Iterable[pb.PredictRequest]) -> Iterator[pb.PredictResponse]:
        return map(self.predict, requests)

    def detect(self, request: pb.DetectRequest) -> pb.DetectResponse:
        return cast("pb.DetectResponse", self._answer(request))

    def _answer(self, request: TaskRequest) -> TaskResponse:
        self._load(request.task, request.version)
        if request.version:
            request = copy.copy(request)
            request.constraints.allow_trial = True
        return self._runner.run(self._pipeline.answer(request, self._caller, None))

    def _load(self, task: str, version: str) -> None:
        if task not in self._pipeline.catalog.live:
            self._runner.run(self._pipeline.catalog.update(Wanted.read(self._store, task, version)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return "unknown"
