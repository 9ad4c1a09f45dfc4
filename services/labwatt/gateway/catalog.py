"""Follows the store's promotions, but keeps a working version until its successor has loaded."""

import asyncio
import logging
from collections.abc import Mapping

from labwatt.backends.backend import Backend
from labwatt.bundle.live import NotInServiceError, Standing
from labwatt.bundle.store import Store, no_such_task
from labwatt.core.errors import BackendDownError, BundleError, LabwattError, UnavailableError
from labwatt.gateway.version import ServedVersion, ServingPlan
from labwatt.service.permissions import Caller

log = logging.getLogger(__name__)

_PINNED_KEPT = 16


class Catalog:
    """The versions that a gateway serves: each task's live one, and any that callers pin.

    The `backends` load all of a version's models before it goes live.
    """

    def __init__(self, store: Store, backends: Mapping[str, Backend]) -> None:
        self._store = store
        self._backends = backends
        self._pinned: dict[tuple[str, str], ServedVersion] = {}
        self.live: dict[str, ServedVersion] = {}
        # For each task, why the store's live version is not the one served.
        self.failed_updates: dict[str, str] = {}
        self._unserved_models: dict[str, list[str]] = {}
        self._store_problem: str | None = None

    @property
    def problems(self) -> dict[str, list[str]]:
        """What cannot be served and why, by task. The store's own problem has an empty name."""
        problems = {task: list(reasons) for task, reasons in self._unserved_models.items()}
        for task, reason in self.failed_updates.items():
            served = self.live.get(task)
            state = f"stays at version {served.id.version}" if served else "is not served"
            problems.setdefault(task, []).append(f"{task} {state}. {reason}")
        return problems | {"": [self._store_problem] if self._store_problem else []}

    def in_service(self, task: str, version: str, caller: Caller) -> ServedVersion | None:
        """Returns the version if it is at hand and needs no trial. Any thread may call this.

        Otherwise `find_to_answer` loads it, or says what is wrong.
        """
        served = self.live.get(task)
        if served and version and version != served.id.version:
            served = self._pinned.get((task, version))
        if served and not served.is_trial_only and caller.may_use(task):
            return served
        return None

    async def find(self, task: str, version: str, caller: Caller) -> ServedVersion:
        """Finds any version, or the live one, to describe it. To answer, use `find_to_answer`."""
        caller.require(task)
        live = self.live.get(task)
        if live and (not version or version == live.id.version):
            return live
        if not live and task not in self.failed_updates:
            raise no_such_task(task, sorted(filter(caller.may_use, self.live)))
        if not version:
            raise UnavailableError(f"{task} is not served. {self.failed_updates[task]}")
        return self._pinned.get((task, version)) or await self._pin(task, version)

    async def find_to_answer(
        self, task: str, version: str, caller: Caller, allow_trial: bool
    ) -> ServedVersion:
        """Like `find`, but a version that is not in service needs a trial that is allowed."""
        served = await self.find(task, version, caller)
        if not served.is_trial_only or (allow_trial and caller.trials):
            return served
        # Another replica may already have told the caller of a promotion that this has not seen.
        served = await self._pin(task, served.id.version)
        if not served.is_trial_only:
            return served
        if allow_trial:
            caller.require_trials()
        raise NotInServiceError(
            f"Version {served.id.version} of {task} was {served.plan.standing}, so it answers "
            "only in a trial: leave out the version, or ask for one with `allow_trial` "
            "(--allow-trial)."
        )

    async def refresh(self) -> None:
        """Reads the store, and serves each task's live version if it can.

        The store is read off the event loop, because a network volume may stall.
        """
        try:
            plans, stale_pins = await asyncio.to_thread(self._survey)
        except (LabwattError, OSError) as error:
            self._store_problem = f"The store cannot be read, so nothing is updated. {error}"
            return
        self._store_problem = None
        for key in stale_pins:
            self._pinned.pop(key, None)
        for by_task in (self.live, self.failed_updates, self._unserved_models):
            for task in by_task.keys() - plans.keys():
                del by_task[task]
        for task, outcome in plans.items():
            try:
                if isinstance(outcome, LabwattError):
                    raise outcome
                await self.update(outcome)
            except LabwattError as error:
                if self.failed_updates.get(task) != str(error):
                    log.error("Update failed", extra={"task": task, "problem": str(error)})
                self.failed_updates[task] = str(error)
                await self._stop_if_rolled_back(task)

    async def update(self, plan: ServingPlan) -> None:
        """Makes a version live. One that would replace another must pass every check first."""
        task = plan.bundle.task
        current = self.live.get(task)
        if current is None or current.plan != plan:
            version = await asyncio.to_thread(ServedVersion, self._store, plan)
            # New limits or costs for the same bundle must not wait for a backend.
            if current is None or current.id != version.id:
                unserved = await self._load(version, tolerate_absence=current is None)
                if unserved and current:
                    raise BundleError(" ".join(unserved))
                self._unserved_models[task] = unserved
            self.live[task] = version
            log.info("Version is live", extra={"task": task, "version": version.id.version})
        self.failed_updates.pop(task, None)

    async def _stop_if_rolled_back(self, task: str) -> None:
        """Stops serving a version that was rolled back, even though its successor is broken."""
        if served := self.live.get(task):
            plan = await asyncio.to_thread(self._read, task, served.id.version)
            if isinstance(plan, ServingPlan) and plan.standing is Standing.ROLLED_BACK:
                del self.live[task]

    async def _load(self, version: ServedVersion, tolerate_absence: bool) -> list[str]:
        """Has the backends load a version, and returns why any of its models is not served."""
        unserved = []
        for name in sorted(version.backend_names & self._backends.keys()):
            try:
                problems = await self._backends[name].load(version.id)
            except BackendDownError:
                if not tolerate_absence:
                    raise
            else:
                for model, problem in problems.items():
                    if model in version.router.candidates:
                        unserved.append(problem)
        return unserved

    async def _pin(self, task: str, version: str) -> ServedVersion:
        plan = await asyncio.to_thread(ServingPlan.read, self._store, task, version)
        served = self._pinned.get((task, version))
        if served and served.plan == plan:
            return served
        served = await asyncio.to_thread(ServedVersion, self._store, plan)
        if len(self._pinned) >= _PINNED_KEPT:
            del self._pinned[next(iter(self._pinned))]
        self._pinned[task, version] = served
        return served

    def _survey(self) -> tuple[dict[str, ServingPlan | LabwattError], list[tuple[str, str]]]:
        """Returns each task's plan or why it has none, and the pins that are out of date."""
        plans = {task: self._read(task) for task in self._store.tasks()}
        if self.live and not plans:
            raise UnavailableError(
                "Its folder holds no task any more: mount its volume again, or restart the "
                "server if the tasks were removed on purpose."
            )
        pins = self._pinned.copy()
        stale_pins = [key for key, served in pins.items() if self._read(*key) != served.plan]
        return plans, stale_pins

    def _read(self, task: str, version: str = "") -> ServingPlan | LabwattError:
        try:
            return ServingPlan.read(self._store, task, version)
        except LabwattError as error:
            return error
