"""`labwatt status`"""

import typer
from google.protobuf.json_format import MessageToJson

from labwatt.cli.options import AsJson
from labwatt.cli.tables import print_table
from labwatt.core import formats
from labwatt.workflows.options import ServerOptions
from labwatt_client import pb

EXAMPLE = "labwatt status --server 127.0.0.1:50051"


def status(server: ServerOptions, as_json: AsJson = False) -> None:
    """Show a server's tasks, shadows, backends and energy source. Exits 0 when it is ready."""
    from labwatt.workflows.status import server_status

    state, tasks = server_status(server)
    if as_json:
        print(
            MessageToJson(
                state, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
            )
        )
    else:
        print(f"{server.server} is {'ready' if state.ready else 'NOT READY'}.")
        if state.backends:
            _print_tables(state, tasks)
        _print_remarks(state)
    raise typer.Exit(0 if state.ready else 1)


def _print_tables(state: pb.GetStatusResponse, tasks: list[pb.Task]) -> None:
    print_table(
        ["task", "version", "kind", "models", "default"],
        ([t.name, t.version, t.kind, str(len(t.models)), t.default_model or "none"] for t in tasks),
    )
    if state.shadows:
        outcomes = ["scored", "waiting", "dropped", "failed", "unmappable"]
        rows = []
        for shadow in state.shadows:
            counts = [f"{getattr(shadow, outcome):,}" for outcome in outcomes]
            energy = f"{formats.joules(shadow.joules)} ({shadow.energy_source})"
            rows.append([f"{shadow.task} {shadow.version}", *counts, energy])
        print_table(["shadow", *outcomes, "energy"], rows)
    print_table(
        ["backend", "address", "state"],
        ([b.name, b.address, "up" if b.available else "DOWN"] for b in state.backends),
    )
    print_table(
        ["process", "energy source", "on requests"],
        ([e.service, e.source, formats.joules(e.request_joules)] for e in state.energy),
    )


def _print_remarks(state: pb.GetStatusResponse) -> None:
    if state.HasField("power_budget"):
        power = state.power_budget
        print(
            f"Power: {power.average_watts:.2f} W ({power.energy_source}) over the last "
            f"{power.window_seconds:g} s, of a budget of {power.budget_watts:g} W. Bulk calls: "
            f"{power.waiting_calls:,} waiting, {power.delayed_calls:,} delayed, "
            f"{power.shed_calls:,} shed."
        )
    for problem in dict.fromkeys(e.meter_problem for e in state.energy if e.meter_problem):
        print(f"Energy is estimated. {problem}")
    for problem in state.problems:
        print(f"Problem: {problem}")
    for advice in state.advice:
        print(f"Advice: {advice}")
