"""The gateway's state, for GetStatus and as Prometheus gauges."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version

from prometheus_client.core import GaugeMetricFamily, Metric

from labwatt.core.errors import LabwattError
from labwatt.gateway.advice import advice_for
from labwatt.gateway.pipeline import Pipeline
from labwatt.gateway.shadow.shadow import Shadow
from labwatt.gateway.site_mapping import SiteMapping
from labwatt.service.permissions import Caller
from labwatt_client.stubs import diagnostics_pb2 as pb


class GatewayState:
    """Knows whether the gateway can answer, and what needs an operator's attention."""

    def __init__(
        self, pipeline: Pipeline, is_draining: Callable[[], bool], mapping: SiteMapping
    ) -> None:
        self._mapping = mapping
        self._is_draining = is_draining
        self._pipeline = pipeline
        self._catalog = pipeline.catalog
        self._release = version("labwatt")
        self._backend_problems: dict[str, str] = {}
        self._device_problems: dict[str, Sequence[str]] = {}

    def ready(self) -> bool:
        """Says whether a task is loaded and the audit log can be written.

        A backend that is down does not count, because other models may still answer.
        """
        return bool(self._catalog.live) and not self._audit_problem()

    def takes_calls(self) -> bool:
        """Says whether the gateway can answer, and is not stopping."""
        return self.ready() and not self._is_draining()

    async def probe_backends(self) -> list[pb.EnergyStatus]:
        """Notes which backends answer, and returns the counters of those that are processes."""
        found = await asyncio.gather(*map(self._probe, self._pipeline.backends))
        return [energy for energy in found if energy]

    async def status(self, caller: Caller) -> pb.GetStatusResponse:
        """Returns the gateway's status, with only the tasks that the caller may use."""
        backend_energy = await self.probe_backends()
        live = {task: v for task, v in self._catalog.live.items() if caller.may_use(task)}
        backends = [
            pb.BackendStatus(
                name=name, address=backend.address, available=name not in self._backend_problems
            )
            for name, backend in self._pipeline.backends.items()
        ]
        advice = []
        for served in live.values():
            advice += advice_for(served.bundle)
        budget = self._pipeline.budget
        mapping_problems = await self._mapping.problems(live.values())
        return pb.GetStatusResponse(
            ready=self.takes_calls(),
            live_versions={task: served.id.version for task, served in live.items()},
            backends=backends,
            energy=[self._pipeline.accountant.status(), *backend_energy],
            problems=[*self._problems(caller), *mapping_problems],
            release=self._release,
            advice=advice,
            shadows=[shadow.status() for shadow in self._shadows(caller)],
            power_budget=budget.status() if budget else None,
        )

    def _problems(self, caller: Caller) -> Iterator[str]:
        for task, problems in self._catalog.problems.items():
            if not task or caller.may_use(task):
                yield from problems
        if not (self._catalog.live or self._catalog.failed_updates):
            yield "The store holds no task: add one with `labwatt train`."
        needed: set[str] = set()
        for served in self._catalog.live.values():
            needed |= served.backend_names
        for name in sorted(needed - self._pipeline.backends.keys()):
            yield f"Some models need the {name} backend: start the gateway with --{name}."
        yield from self._backend_problems.values()
        for device_problems in self._device_problems.values():
            yield from device_problems
        for shadow in self._shadows(caller):
            yield from shadow.problems()
        if budget := self._pipeline.budget:
            yield from budget.problems()
        if problem := self._audit_problem():
            yield problem

    def _shadows(self, caller: Caller) -> list[Shadow]:
        shadows = self._pipeline.shadows.by_task
        return [shadows[task] for task in sorted(shadows) if caller.may_use(task)]

    def _audit_problem(self) -> str | None:
        return self._pipeline.audit.problem if self._pipeline.audit else None

    async def _probe(self, name: str) -> pb.EnergyStatus | None:
        try:
            state = await self._pipeline.backends[name].probe()
        except LabwattError as error:
            self._backend_problems[name] = str(error)
            return None
        self._backend_problems.pop(name, None)
        self._device_problems[name] = state.device_problems
        return state.energy

    def collect(self) -> Iterator[Metric]:
        """Yields the gauges, for Prometheus."""
        tasks = [served.description for served in self._catalog.live.copy().values()]
        problems = self._catalog.problems
        up = [([name], name not in self._backend_problems) for name in self._pipeline.backends]
        yield _gauge("ready", "1 when the gateway can answer.", [], [([], self.ready())])
        failing = bool(self._audit_problem())
        yield _gauge(
            "audit_failing", "1 while the audit log cannot be written.", [], [([], failing)]
        )
        yield _gauge("backend_up", "1 when the backend answers.", ["backend"], up)
        versions = [([task.name], int(task.version)) for task in tasks]
        yield _gauge("live_version", "The version that answers.", ["task"], versions)
        counts = [([task], len(reasons)) for task, reasons in problems.items()]
        documentation = "Versions and models in the store that cannot be served."
        yield _gauge("store_problems", documentation, ["task"], counts)
        yield from _model_gauges(tasks)
        yield from _field_gauges(tasks)


def _model_gauges(tasks: Sequence[pb.Task]) -> Iterator[Metric]:
    """Yields what was measured of each model in training, to set beside the live rates."""
    costs, accuracies, positives = [], [], []
    for task in tasks:
        for model in task.models:
            labels, figure = [task.name, model.name], task.ranking_figure
            costs.append((labels, model.joules_per_specimen))
            accuracies.append(([*labels, figure], model.figures[figure].value))
            if "positive_rate" in model.figures:
                positives.append((labels, model.figures["positive_rate"].value))
    names = ["task", "model"]
    yield _gauge("model_cost_joules", "Profiled cost per specimen.", names, costs)
    yield _gauge("model_accuracy_ratio", "Held-out figure.", [*names, "figure"], accuracies)
    yield _gauge("training_positive_ratio", "Held-out share labelled positive.", names, positives)


def _field_gauges(tasks: Sequence[pb.Task]) -> Iterator[Metric]:
    """Yields how often each field was missing or extreme in training."""
    missing, extreme = [], []
    for task in tasks:
        for field in task.fields:
            labels = [task.name, field.name]
            if not field.required:
                missing.append((labels, field.missing_rate))
            if field.kind == "number":
                extreme.append((labels, field.extreme_rate))
    names = ["task", "field"]
    yield _gauge("training_missing_ratio", "Share missing in training.", names, missing)
    yield _gauge("training_extreme_ratio", "Share extreme in training.", names, extreme)


def _gauge(
    name: str,
    documentation: str,
    label_names: Sequence[str],
    samples: Iterable[tuple[Sequence[str], float]],
) -> Metric:
    family = GaugeMetricFamily(f"labwatt_{name}", documentation, labels=label_names)
    for labels, value in samples:
        family.add_metric(labels, value)
    return family
