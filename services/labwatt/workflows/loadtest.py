"""Replays a file against a server, and judges the figures by the user's limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import grpc

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.workflows.load_requests import replayed
from labwatt.workflows.loadtest_options import LimitOptions, LoadOptions
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import RouteOptions, ServerOptions, parse_joules
from labwatt.workflows.pages import check_replaceable
from labwatt_client import CallError, pb
from labwatt_loadtest.limits import LoadLimits
from labwatt_loadtest.plan import Plan
from labwatt_loadtest.result import LoadRun
from labwatt_loadtest.run import run_load, send_once
from labwatt_loadtest.senders import LoadRequest


@dataclass(frozen=True)
class LoadTest:
    """A run for each model that was tried, and a sentence for each limit that was not met."""

    runs: list[LoadRun]
    breaches: list[str]

    def write_report(self, path: Path) -> None:
        """Writes the runs as an HTML page with plots."""
        from labwatt_loadtest.report import report  # Matplotlib is slow to load.

        path.write_text(report(self.runs, self.breaches), "utf-8")


def load_test(
    file: Path,
    options: LoadOptions,
    plan: Plan,
    server: ServerOptions,
    route: RouteOptions,
    limit_options: LimitOptions,
    file_options: FileOptions,
    notices: Notices,
) -> LoadTest:
    """Runs a load test. A mistake in the options is raised before any load is applied."""
    limits = _limits(limit_options)
    if options.compare and route.model:
        raise InputError("--compare runs every model: leave out --model.")
    if options.html:
        _check_report_path(options.html)
    with server.client() as client:
        task = client.task(options.task, route.version)
    requests = replayed(file, task, file_options, options.batch, options.packed)
    routes = [route]
    if options.compare:
        routes = _route_to_each_model(server, task, requests[0], route, notices)

    runs, breaches = [], []
    connect = partial(server.async_client, retry=False)
    for each in routes:
        notices.add(f"Loading {each.model or options.task}: {plan}")
        _set_route(requests, each)
        run = run_load(connect, requests, plan, server.timeout_seconds)
        runs.append(run)
        prefix = f"{run.result.name}: " if options.compare else ""
        breaches += [prefix + breach for breach in limits.breaches(run.result)]
    return LoadTest(runs, breaches)


def _limits(options: LimitOptions) -> LoadLimits:
    energy = options.max_energy_per_request
    return LoadLimits(
        max_joules_per_request=None if energy is None else parse_joules(energy),
        **options.model_dump(exclude={"max_energy_per_request"}),
    )


def _check_report_path(path: Path) -> None:
    check_replaceable(path)
    if not path.parent.is_dir():
        raise InputError(f"The report cannot be written to {path}: create its folder first.")


def _set_route(requests: Sequence[LoadRequest], route: RouteOptions) -> None:
    constraints = route.constraints()
    for request in requests:
        request.constraints.CopyFrom(constraints)
        request.version = route.version


def _route_to_each_model(
    server: ServerOptions, task: pb.Task, probe: LoadRequest, route: RouteOptions, notices: Notices
) -> list[RouteOptions]:
    """Returns a route to each model that meets the constraints, which the server decides."""
    routes = []
    for model in task.models:
        named = route.model_copy(update={"model": model.name, "allow_fallback": False})
        _set_route([probe], named)
        try:
            send_once(server.async_client, probe)
        except CallError as error:
            if error.code != grpc.StatusCode.FAILED_PRECONDITION:
                raise
            notices.add(f"{model.name} is left out. {error}")
        else:
            routes.append(named)
    if not routes:
        raise InputError(f"No model of {task.name} meets the constraints: loosen them.")
    return routes
