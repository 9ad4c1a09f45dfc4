"""Offers the client's methods over a pipeline in this process, for `--models`."""

import asyncio
import copy
import getpass
import logging
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from labwatt.backends.settings import WorkSettings
from labwatt.bundle.store import Store
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.api.diagnostics import DiagnosticsQuery
from labwatt.gateway.assembly import open_pipeline
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.kinds.kind import TaskRequest
from labwatt.gateway.version import ServingPlan
from labwatt.service.method import Call
from labwatt.service.permissions import Caller
from labwatt_client.stubs import diagnostics_pb2 as pb

# A command reports a failed call itself, in one sentence.
logging.getLogger("labwatt.gateway.pipeline").addHandler(logging.NullHandler())


T = TypeVar("T")
AnyRequest = TypeVar("AnyRequest", bound=TaskRequest)


class LocalClient:
    """Answers calls from a store, with no server. It stays with the version that it first loads.

    Whoever can read the store can run its models, so naming a version that is not in service is
    enough to ask for a trial. The response and the audit log still say that it was one.
    """

    def __init__(self, models: Path, audit: AuditSettings, device: str | None = None) -> None:
        self._store = Store(models)
        self._store.require_folder()
        self._caller = Caller(name=f"local:{_user_name()}", trials=True)
        self._resources = ExitStack()
        # The event loop has a thread of its own, because the caller's may be running another loop,
        # as a notebook's does. It only loads versions.
        self._thread = self._resources.enter_context(ThreadPoolExecutor(1, "pipeline"))
        self._runner = asyncio.Runner()
        self._resources.callback(lambda: self._thread.submit(self._runner.close).result())
        self._pipeline = self._resources.enter_context(
            open_pipeline(
                self._store,
                WorkSettings(device=device),
                audit,
                EnergySettings(),
                in_loop=self._in_loop,
                loads_ahead=False,
            )
        )

    def task(self, name: str, version: str = "") -> pb.Task:
        """Describes a version of a task, which is the live one by default."""
        self._load(name, version)
        served = self._run(self._pipeline.catalog.find(name, version, self._caller))
        return served.description

    def predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        """Scores the request's specimens, as a server's Predict would."""
        return cast("pb.PredictResponse", self._answer(request))

    def predict_stream(self, requests: Iterable[pb.PredictRequest]) -> Iterator[pb.PredictResponse]:
        """Answers each request in turn."""
        return map(self.predict, requests)

    def detect(self, request: pb.DetectRequest) -> pb.DetectResponse:
        """Finds the objects in the request's image, as a server's Detect would."""
        return cast("pb.DetectResponse", self._answer(request))

    def _answer(self, request: TaskRequest) -> object:
        call = LocalCall(self._prepare(request), self._caller)
        self._pipeline.answer([DiagnosticsQuery(call)])
        return call.outcome.result()

    def _prepare(self, request: AnyRequest) -> AnyRequest:
        """Loads the request's task, and returns a request that allows any trial that it needs."""
        self._load(request.task, request.version)
        catalog = self._pipeline.catalog
        if request.version and not catalog.in_service(request.task, request.version, self._caller):
            request = copy.copy(request)
            request.constraints.allow_trial = True
        return request

    def _load(self, task: str, version: str) -> None:
        if task not in self._pipeline.catalog.live:
            self._run(self._pipeline.catalog.update(ServingPlan.read(self._store, task, version)))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._in_loop(work).result()

    def _in_loop(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return self._thread.submit(self._runner.run, work)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()


class LocalCall(Call):
    """A call whose caller waits in this process."""

    def __init__(self, request: TaskRequest, caller: Caller) -> None:
        self.request, self.caller, self.deadline = request, caller, None
        self.method_name, self.size_bytes, self.received_at = "", 0, time.monotonic()
        self.outcome: Future[object] = Future()

    def respond(self, response: object) -> None:
        self.outcome.set_result(response)

    def fail(self, error: Exception) -> None:
        self.outcome.set_exception(error)

    def on_cancel(self, callback: Callable[[], object]) -> None:
        pass


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return "unknown"
