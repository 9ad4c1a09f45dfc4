"""`labwatt loadtest`."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import grpc
import orjson
import typer
from pydantic import Field

from labwatt.cli.options import AsJson
from labwatt.core.errors import InputError
from labwatt.core.record import Record
from labwatt.files.options import FileOptions
from labwatt.workflows.load_requests import replayed
from labwatt.workflows.options import RouteOptions, ServerOptions, parse_joules
from labwatt.workflows.pages import check_replaceable
from labwatt_client import CallError, Client, pb
from labwatt_loadtest import table
from labwatt_loadtest.limits import LoadLimits
from labwatt_loadtest.plan import Plan
from labwatt_loadtest.result import LoadRun
from labwatt_loadtest.run import run_load
from labwatt_loadtest.senders import LoadRequest

# Unlike 1 and 2, which mean that the test could not be run.
_BREACH_EXIT_STATUS = 3


class LimitOptions(Record, title="Limits, past which the exit status is 3"):
    max_error_rate: float | None = Field(None, ge=0, le=1, description="Such as 0.001, or 0.")
    max_p99_seconds: float | None = Field(None, gt=0, description="Of latency, such as 0.05.")
    min_requests_per_second: float | None = Field(None, gt=0, description="Of answered requests.")
    max_energy_per_request: str | None = Field(None, description="Above idle, such as 2mJ.")

    def limits(self) -> LoadLimits:
        energy = self.max_energy_per_request
        return LoadLimits(
            max_joules_per_request=None if energy is None else parse_joules(energy),
            **self.model_dump(exclude={"max_energy_per_request"}),
        )


def loadtest(
    file: Annotated[Path, typer.Argument(help="Specimens, or for a detector a folder of images.")],
    task: Annotated[str, typer.Option(help="The task to call.")],
    plan: Plan,
    server: ServerOptions,
    route: RouteOptions,
    limit_options: LimitOptions,
    file_options: FileOptions,
    batch: Annotated[int, typer.Option(min=1, max=10_000, help="Specimens per request.")] = 1,
    packed: Annotated[bool, typer.Option("--packed", help="Send a matrix, not names.")] = False,
    compare: Annotated[bool, typer.Option("--compare", help="Run each model in turn.")] = False,
    as_json: AsJson = False,
    html: Annotated[Path | None, typer.Option(help="Also write a report with plots here.")] = None,
) -> None:
    """Replay specimens against a server, and report its speed and its joules."""
    limits = limit_options.limits()
    if compare and route.model:
        raise InputError("--compare runs every model: leave out --model.")
    if html:
        check_replaceable(html)
        if not html.parent.is_dir():
            raise InputError(f"The report cannot be written to {html}: create its folder first.")
    with server.client() as client:
        described = client.task(task, route.version)
        requests = replayed(file, described, file_options, batch, packed)
        routes = _each_model(client, described, requests[0], route) if compare else [route]

    runs = []
    for each in routes:
        print(f"Loading {each.model or task}: {plan}", file=sys.stderr)
        _address(requests, each)
        connect = partial(server.async_client, retry=False)
        runs.append(run_load(connect, requests, plan, server.timeout_seconds))

    breaches = [
        f"{run.result.name}: {breach}" if compare else breach
        for run in runs
        for breach in limits.breaches(run.result)
    ]
    _show(runs, as_json, compare)
    if html:
        from labwatt_loadtest.report import report

        html.write_text(report(runs, breaches), "utf-8")
        print(f"The report is in {html}", file=sys.stderr)
    if breaches:
        print(*breaches, sep="\n", file=sys.stderr)
        raise typer.Exit(_BREACH_EXIT_STATUS)


def _address(requests: Sequence[LoadRequest], route: RouteOptions) -> None:
    constraints = route.constraints()
    for request in requests:
        request.constraints.CopyFrom(constraints)
        request.version = route.version
        request.request_id = "loadtest"  # tells them from real work in the audit log


def _each_model(
    client: Client, task: pb.Task, probe: LoadRequest, route: RouteOptions
) -> list[RouteOptions]:
    """Those that meet the constraints, of which the server is the judge."""
    routes = []
    for model in task.models:
        named = route.model_copy(update={"model": model.name, "allow_fallback": False})
        _address([probe], named)
        try:
            client.detect(probe) if isinstance(probe, pb.DetectRequest) else client.predict(probe)
        except CallError as error:
            if error.code != grpc.StatusCode.FAILED_PRECONDITION:
                raise
            print(f"{model.name} is left out. {error}", file=sys.stderr)
        else:
            routes.append(named)
    if not routes:
        raise InputError(f"No model of {task.name} meets the constraints: loosen them.")
    return routes


def _show(runs: Sequence[LoadRun], as_json: bool, compare: bool) -> None:
    results = [run.result for run in runs]
    if as_json:
        figures = [result.model_dump() for result in results]
        print(orjson.dumps(figures if compare else figures[0], option=orjson.OPT_INDENT_2).decode())
    else:
        table.print_results(results)
