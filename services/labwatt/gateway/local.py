"""Offers the client's methods over a pipeline in this process, for `--models`."""

import asyncio
import copy
import getpass
import logging
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from labwatt.backends.settings import WorkSettings
from labwatt.bundle.store import Store
from labwatt.core.errors import InputError
from labwatt.energy.charge import Charge
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.answer import AnsweredCall
from labwatt.gateway.api.diagnostics import DiagnosticsQuery
from labwatt.gateway.assembly import open_pipeline
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.kinds.kind import Conclusion, TaskRequest
from labwatt.gateway.kinds.table import TableConclusion
from labwatt.gateway.version import ServingPlan
from labwatt.lab.guard.findings import FieldsByRow
from labwatt.lab.refusal import Refusal
from labwatt.service.method import Call
from labwatt.service.permissions import Caller
from labwatt_client.stubs import diagnostics_pb2 as pb

# A command reports a failed call itself, in one sentence.
logging.getLogger("labwatt.gateway.pipeline").addHandler(logging.NullHandler())


T = TypeVar("T")
AnyRequest = TypeVar("AnyRequest", bound=TaskRequest)


@dataclass(frozen=True)
class TableAnswer:
    """The results of a table call, as columns with a row for each specimen that was sent."""

    ids: Sequence[str]
    # A refused specimen has None here, and NaN in every array.
    labels: Sequence[str | None]
    # With two classes this is the positive class's probability, and with more the label's.
    probability: NDArray[np.float32]
    # This has a column for each class.
    class_probabilities: NDArray[np.float32]
    cutoff: float | None
    # These three are keyed by row, and leave out the rows that they do not apply to.
    refusals: dict[int, Refusal]
    missing: FieldsByRow
    extreme: FieldsByRow
    # These two are None unless the request asked for them. Each field has a column.
    baseline: NDArray[np.float32] | None
    contributions: NDArray[np.float32] | None
    model: str
    version: str
    trial: bool
    # The receipt of the whole call.
    charge: Charge

    @classmethod
    def of(cls, call: AnsweredCall, results: TableConclusion) -> Self:
        """Collects the columns of a call that the pipeline has answered."""
        findings, by_class = call.reading.findings, results.class_probabilities()
        baseline, contributions = results.explanations() if call.reading.explain else (None, None)
        return cls(
            ids=call.reading.ids,
            labels=results.labels,
            probability=by_class.max(axis=1) if results.cutoff is None else by_class[:, 1],
            class_probabilities=by_class,
            cutoff=results.cutoff,
            refusals=findings.refusals,
            missing=findings.missing,
            extreme=findings.extreme,
            baseline=baseline,
            contributions=contributions,
            model=call.route.candidate.name,
            version=call.version.id.version,
            trial=call.version.is_trial_only,
            charge=call.charge,
        )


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
            )
        )

    def task(self, name: str, version: str = "") -> pb.Task:
        """Describes a version of a task, which is the live one by default."""
        self._load(name, version)
        served = self._run(self._pipeline.catalog.find(name, version, self._caller))
        return served.description

    def predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        """Scores the request's specimens, as a server's Predict would."""
        return cast("pb.PredictResponse", self._answer(request, DiagnosticsQuery))

    def predict_table(self, request: pb.PredictRequest) -> TableAnswer:
        """Scores a table task's specimens as `predict` does, but builds no message for each."""
        return cast("TableAnswer", self._answer(request, _TableQuery))

    def predict_stream(self, requests: Iterable[pb.PredictRequest]) -> Iterator[pb.PredictResponse]:
        """Answers each request in turn."""
        return map(self.predict, requests)

    def detect(self, request: pb.DetectRequest) -> pb.DetectResponse:
        """Finds the objects in the request's image, as a server's Detect would."""
        return cast("pb.DetectResponse", self._answer(request, DiagnosticsQuery))

    def _answer(self, request: TaskRequest, query_type: type[DiagnosticsQuery]) -> object:
        call = _LocalCall(self._prepare(request), self._caller)
        self._pipeline.answer([query_type(call)])
        return call.outcome.result()

    def _prepare(self, request: AnyRequest) -> AnyRequest:
        """Loads the request's task, and returns a request that allows a trial if it pins one."""
        self._load(request.task, request.version)
        if request.version and not request.constraints.allow_trial:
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


class _LocalCall(Call):
    """A call whose caller waits in this process."""

    def __init__(self, request: TaskRequest, caller: Caller) -> None:
        self.request, self.caller, self.deadline = request, caller, None
        self.method_name, self.size_bytes = "", 0
        self.outcome: Future[object] = Future()

    def respond(self, response: object) -> None:
        self.outcome.set_result(response)

    def fail(self, error: Exception) -> None:
        self.outcome.set_exception(error)

    def on_cancel(self, callback: Callable[[], object]) -> None:
        pass


class _TableQuery(DiagnosticsQuery):
    """A Predict request whose results stay columns."""

    call: _LocalCall

    def encode(self, conclusion: Conclusion) -> None:
        if not isinstance(conclusion, TableConclusion):
            raise InputError("Only a table task's results come as columns: call `predict`.")
        self._results = conclusion

    def respond(self, answer: AnsweredCall) -> None:
        self.call.respond(TableAnswer.of(answer, self._results))


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return "unknown"
