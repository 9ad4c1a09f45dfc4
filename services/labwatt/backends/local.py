"""A backend in this process. A gateway embeds it, or `BackendService` serves it over gRPC."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from labwatt.backends.backend import BackendState, Job, JobResult
from labwatt.backends.formats import load_runtime
from labwatt.backends.runtime import Output, Runtime
from labwatt.backends.settings import WorkSettings
from labwatt.backends.workers import INLINE_SECONDS, Workers
from labwatt.bundle.bundle import Bundle, BundleId
from labwatt.bundle.store import Store
from labwatt.core.errors import LabwattError, ModelError, UnavailableError
from labwatt.energy.accountant import Accountant
from labwatt.service.memory import trim_heap

log = logging.getLogger(__name__)

# This is room for the live version, the one that it replaced, and one that a caller pins.
VERSIONS_KEPT = 3
# Python adds up this many numbers sooner than NumPy can start to.
_FEW_VALUES = 64


@dataclass(slots=True)
class _Loaded:
    bundle: Bundle
    # These are the backend's models that nothing has needed yet.
    unopened: set[str]
    runtimes: dict[str, Runtime] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    last_used: float = 0.0


class LocalBackend:
    """Loads the models whose cards name this backend, and runs their jobs."""

    address = "embedded"

    def __init__(self, name: str, store: Store, work: WorkSettings, accountant: Accountant) -> None:
        self.name = name
        self._store = store
        self._device = work.device
        self._accountant = accountant
        self._workers = Workers(name, work)
        self._loaded: dict[BundleId, _Loaded] = {}
        # Versions are loaded one at a time, and only this thread changes `_loaded`.
        self._loader = Workers(f"{name} loading", work.model_copy(update={"threads": 1}))

    async def load(self, bundle: BundleId) -> dict[str, str]:
        loaded = self._loaded.get(bundle)
        if loaded is None or loaded.unopened:
            loading = self._loader.submit(partial(self._load, bundle), 0, may_shed=False)
            loaded = await asyncio.wrap_future(loading)
        loaded.last_used = time.monotonic()
        return loaded.problems

    def check_room(self) -> None:
        self._workers.check_room()

    def run(self, job: Job) -> JobResult | Future[JobResult]:
        loaded = self._loaded.get(job.bundle)
        if loaded is None or job.model in loaded.unopened:
            return self._loader.submit(partial(self._load_and_run, job), 0, job.deadline)
        if job.expected_seconds <= INLINE_SECONDS:
            return self._run(loaded, job)
        work = partial(self._run, loaded, job)
        return self._workers.submit(work, job.expected_seconds, job.deadline)

    async def probe(self) -> BackendState:
        problems = set()
        for loaded in self._loaded.copy().values():
            problems |= {runtime.device_problem for runtime in loaded.runtimes.copy().values()}
        return BackendState(None, sorted(problems - {""}))

    def _load_and_run(self, job: Job) -> JobResult:
        return self._run(self._load(job.bundle, job.model), job)

    def _run(self, loaded: _Loaded, job: Job) -> JobResult:
        loaded.last_used = time.monotonic()
        runtime = loaded.runtimes.get(job.model)
        if runtime is None:
            absent = f"{self.name} does not run {job.model}: check the gateway's backend addresses."
            raise UnavailableError(loaded.problems.get(job.model, absent))
        started = time.thread_time()
        output = _checked_output(runtime, job)
        return JobResult(output, time.thread_time() - started)

    def _load(self, bundle: BundleId, only_model: str | None = None) -> _Loaded:
        """Opens one of a version's models, or else all of them, unless that has been done."""
        with self._accountant.unbilled():
            loaded = self._loaded.get(bundle) or self._find(bundle)
            for name in sorted(loaded.unopened):
                if only_model in (None, name):
                    self._open(loaded, name)
        if bundle not in self._loaded:
            self._forget_older(bundle.task)
            self._loaded[bundle] = loaded
        return loaded

    def _find(self, wanted: BundleId) -> _Loaded:
        with _as_unavailable():
            bundle = self._store.bundle(wanted.task, wanted.version)
        if bundle.id != wanted:
            raise UnavailableError(
                f"The {self.name} backend has another version {wanted.version} of {wanted.task} "
                "than the gateway: give both the same store."
            )
        own = {name for name, card in bundle.cards.items() if card.backend == self.name}
        return _Loaded(bundle, own)

    def _open(self, loaded: _Loaded, name: str) -> None:
        # Files that cannot be read may be back soon, so that failure is not remembered.
        with _as_unavailable():
            model = loaded.bundle.model(name)
        spec, unbilled = loaded.bundle.manifest.spec, self._accountant.unbilled
        try:
            loaded.runtimes[name] = load_runtime(model, spec, self._device, unbilled)
        except LabwattError as error:
            loaded.problems[name] = str(error)
        except Exception as error:
            loaded.problems[name] = f"{name} does not load here ({error}): train it again."
        loaded.unopened.remove(name)
        # Parsing a forest takes twice the memory that running it does, and glibc would keep it.
        trim_heap()

    def _forget_older(self, task: str) -> None:
        versions = [bundle for bundle in self._loaded if bundle.task == task]
        versions.sort(key=lambda bundle: self._loaded[bundle].last_used, reverse=True)
        for bundle in versions[VERSIONS_KEPT - 1 :]:
            del self._loaded[bundle]


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except LabwattError as error:
        raise UnavailableError(str(error)) from None


def _checked_output(runtime: Runtime, job: Job) -> Output:
    try:
        output = runtime.run(job.tensors, job.explain)
    except LabwattError:
        raise
    except Exception:
        log.exception("A model failed", extra={"task": job.bundle.task, "model": job.model})
        raise ModelError(f"{job.model} failed to run: the backend's log has the details.") from None
    for tensor in output.tensors.values():
        total = sum(tensor.ravel().tolist()) if tensor.size <= _FEW_VALUES else tensor.sum()
        if not math.isfinite(total):
            raise ModelError(f"{job.model} gave no number for these inputs: check their values.")
    return output
