import sys
from typing import Annotated

import typer

from labwatt import formats
from labwatt.bundle.store import Live, Store
from labwatt.cli.options import StoreFolder, comma_separated
from labwatt.cli.tables import print_table
from labwatt.errors import InputError, LabwattError
from labwatt.gateway.compatibility import breaking_changes
from labwatt.gateway.version import ServedVersion, Wanted
from labwatt_client import pb

_CHANGES_NAMED = 5


def promote(
    directory: StoreFolder,
    task: Annotated[str, typer.Argument(metavar="TASK")],
    version: Annotated[
        str, typer.Argument(metavar="VERSION", help="Its number, or `previous` to roll back.")
    ],
    only: Annotated[
        str | None,
        typer.Option(help="Serve only these models, as M,N, or `all` to lift an earlier limit."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if present callers would break.")
    ] = False,
) -> None:
    """Make a version of a task live. Running services follow within seconds."""
    store = Store(directory)
    store.versions(task)
    live, old = _present(store, task)
    if version == "previous":
        if not (live and live.previous_version):
            raise InputError(f"{task} has had no other live version: name one by its number.")
        version = live.previous_version

    limits = _limits(live, version, only)
    bundle = store.bundle_id(task, version)
    new = ServedVersion(store, Wanted(bundle, limits.get(version), store.site_profile(bundle)))
    _compare(old, new.description)
    kept = {model.name for model in new.description.models}
    if gone := [model.name for model in old.models if model.name not in kept] if old else []:
        print(f"A call that names one of these will fail: {', '.join(gone)}.", file=sys.stderr)
    if not force:
        _refuse_breakage(old, new.description)

    previous = live and (live.previous_version if live.version == version else live.version)
    store.set_live(task, Live(version=version, previous_version=previous, only_models=limits))
    limit = f", with only {', '.join(limits[version])}" if version in limits else ""
    print(f"Version {version} of {task} is live{limit}.")


def _present(store: Store, task: str) -> tuple[Live | None, pb.Task | None]:
    """As far as it can be read, since promoting is also how a damaged version is replaced."""
    live = None
    try:
        live = store.live(task)
        return live, ServedVersion(store, Wanted.read(store, task)).description
    except LabwattError as error:
        print(f"There is nothing to compare with. {error}", file=sys.stderr)
        return live, None


def _limits(live: Live | None, version: str, only: str | None) -> dict[str, tuple[str, ...]]:
    limits = dict(live.only_models) if live else {}
    if only == "all":
        limits.pop(version, None)
    elif only is not None:
        limits[version] = tuple(dict.fromkeys(comma_separated(only)))
        if not limits[version]:
            raise InputError("--only names no model: list some, as in --only lr,xgb.")
    return limits


def _refuse_breakage(old: pb.Task | None, new: pb.Task) -> None:
    changes = list(breaking_changes(old, new)) if old else []
    if not new.default_model:
        changes.append("no model meets the task's floor, so calls must name one")
    if len(changes) > _CHANGES_NAMED:
        changes[_CHANGES_NAMED:] = [f"and {len(changes) - _CHANGES_NAMED} more"]
    if changes:
        raise InputError(
            f"Version {new.version} would break present callers ({'; '.join(changes)}): "
            "change them first, then add --force."
        )


def _compare(old: pb.Task | None, new: pb.Task) -> None:
    sides = {f"live: version {old.version}": old} if old else {}
    sides[f"next: version {new.version}"] = new
    names = dict.fromkeys(model.name for task in sides.values() for model in task.models)
    rows = ([name, *(_figures(task, name) for task in sides.values())] for name in names)
    print_table(["model", *sides], rows)
    for heading, task in sides.items():
        print(f"{heading}: {task.evaluation}")


def _figures(task: pb.Task, name: str) -> str:
    model = next((model for model in task.models if model.name == name), None)
    if model is None:
        return "-"
    shown = [f for f in (task.ranking_figure, "sensitivity", "specificity") if f in model.figures]
    lines = [
        "{} {f.value:.3f} ({f.low:.3f}–{f.high:.3f})".format(figure, f=model.figures[figure])
        for figure in shown
    ]
    cost = f"{formats.joules(model.joules_per_specimen)} ({task.energy_source})"
    return "\n".join([*lines, cost + (", default" if name == task.default_model else "")])
