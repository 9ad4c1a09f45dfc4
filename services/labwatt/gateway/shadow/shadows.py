"""Runs a shadow for each task whose `live.json` names one, and exports their counts."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from labwatt.bundle.bundle import BundleId
from labwatt.bundle.store import Store
from labwatt.core.background import repeating
from labwatt.core.errors import LabwattError
from labwatt.energy.accountant import Accountant
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.answer import AnsweredCall
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.catalog import Catalog
from labwatt.gateway.purpose import Purpose
from labwatt.gateway.query import Query
from labwatt.gateway.shadow.messages import Assignment, ShadowOutcome
from labwatt.gateway.shadow.settings import ShadowSettings
from labwatt.gateway.shadow.shadow import Shadow, ShadowTally
from labwatt.gateway.version import ServingPlan

log = logging.getLogger(__name__)


class _Wanted(NamedTuple):
    """A shadow that the store asks for. If any of this changes, the shadow is started afresh."""

    assignment: Assignment
    # This is None if the version cannot be read, in which case its process will say why.
    plan: ServingPlan | None


class Shadows:
    """A gateway's shadows. It has none except while it is `following` the store."""

    def __init__(
        self, store: Store, audit: AuditSettings, energy: EnergySettings, accountant: Accountant
    ) -> None:
        self.by_task: dict[str, Shadow] = {}
        # A power budget replaces this, since shadows are the first to give way to it.
        self.may_work: Callable[[], bool] = lambda: True
        self._store = store
        self._audit = audit
        self._accountant = accountant
        # Only one process can hold a serial meter's port, and the gateway has it.
        is_taken = energy.needs_meter_process
        self._energy = energy.model_copy(update={"meter": "none"}) if is_taken else energy
        self._wanted: dict[str, _Wanted] = {}
        self._tallies: defaultdict[tuple[str, str], ShadowTally] = defaultdict(ShadowTally)

    def offer(self, queries: Sequence[Query], answers: Sequence[AnsweredCall]) -> None:
        """Passes a group of calls to its task's shadow, if the live version answered for care."""
        purpose, answering = answers[0].purpose, answers[0].version.id
        shadow = self.by_task.get(answering.task)
        if shadow and purpose is Purpose.CARE and answering == shadow.assignment.live:
            shadow.offer(queries, answers)

    @asynccontextmanager
    async def following(
        self, catalog: Catalog, settings: ShadowSettings, poll_seconds: float
    ) -> AsyncIterator[None]:
        """Starts and ends shadows as the store says, for as long as the block lasts."""
        refresh = partial(self._refresh, catalog, settings)
        await refresh()
        try:
            async with repeating(refresh, poll_seconds, name="shadows"):
                yield
        finally:
            await _end(list(self.by_task.values()))

    async def _refresh(self, catalog: Catalog, settings: ShadowSettings) -> None:
        served = [version.id for version in catalog.live.values()]
        wanted = await asyncio.to_thread(self._survey, served)
        outdated = [task for task, old in self._wanted.items() if wanted.get(task) != old]
        ending = [self.by_task.pop(task) for task in outdated]
        self._wanted = wanted
        for task in wanted.keys() - self.by_task.keys():
            assignment = wanted[task].assignment
            tally = self._tallies[task, assignment.version]
            self.by_task[task] = Shadow(
                assignment, settings, tally, self._accountant, self.may_work
            )
            log.info("Version is the shadow", extra={"task": task, "version": assignment.version})
        await _end(ending)

    def _survey(self, served: Sequence[BundleId]) -> dict[str, _Wanted]:
        """Reads which shadow each of the served versions should have."""
        wanted = {}
        for live in served:
            try:
                version = self._store.promotions(live.task).shadow_version
            except (LabwattError, OSError):
                # The catalog reports this, and what is running goes on meanwhile.
                if live.task in self._wanted:
                    wanted[live.task] = self._wanted[live.task]
                continue
            if version and version != live.version:
                plan = None
                with suppress(LabwattError, OSError):
                    plan = ServingPlan.read(self._store, live.task, version)
                assignment = Assignment(self._store.root, live, version, self._audit, self._energy)
                wanted[live.task] = _Wanted(assignment, plan)
        return wanted

    def collect(self) -> Iterator[Metric]:
        """Yields the shadows' metrics, for Prometheus."""
        versions = GaugeMetricFamily(
            "labwatt_shadow_version", "The version that is the shadow.", labels=["task"]
        )
        waiting = GaugeMetricFamily(
            "labwatt_shadow_waiting_specimens", "The shadow's backlog.", labels=["task"]
        )
        for task, shadow in self.by_task.copy().items():
            versions.add_metric([task], int(shadow.assignment.version))
            waiting.add_metric([task], shadow.waiting_specimens)
        specimens = CounterMetricFamily(
            "labwatt_shadow_specimens",
            "Specimens offered to a shadow, by what became of them.",
            labels=["task", "version", "outcome"],
        )
        joules = CounterMetricFamily(
            "labwatt_shadow_joules",
            "A shadow's energy, which is on no receipt.",
            labels=["task", "version", "source"],
        )
        for labels, tally in self._tallies.copy().items():
            for outcome in ShadowOutcome:
                specimens.add_metric([*labels, outcome.value], tally.specimens[outcome])
            for source, value in tally.joules_by_source.copy().items():
                joules.add_metric([*labels, source], value)
        yield from (versions, waiting, specimens, joules)


async def _end(shadows: Sequence[Shadow]) -> None:
    await asyncio.gather(*(asyncio.to_thread(shadow.end) for shadow in shadows))
