import sys
from datetime import UTC, datetime
from typing import Annotated

import typer

from labwatt.bundle import files
from labwatt.bundle.live import Live
from labwatt.bundle.store import LIVE, Store
from labwatt.cli.options import StoreFolder, comma_separated
from labwatt.cli.tables import print_table
from labwatt.core import formats
from labwatt.core.errors import BundleError, InputError, LabwattError, NotFoundError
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
    retire: Annotated[
        str | None,
        typer.Option(help="Also take these superseded versions out of service, as 2,3."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if present callers would break.")
    ] = False,
) -> None:
    """Make a version of a task live. Running services follow within seconds."""
    store = Store(directory)
    with store.promotion_lock(task):
        before, is_lost = _read_promotions(store, task)
        after = _promoted(store, task, before, version, only)
        after = _retired(store, task, after, comma_separated(retire))
        wanted = Wanted.under(after, store, store.bundle_id(task, after.version))
        new = ServedVersion(store, wanted).description
        old = _describe_live(store, task) if before.version else None
        _compare(old, new)
        _warn_of_lost_models(old, new)
        if not force:
            _refuse_breakage(old, new)
        if is_lost:
            _keep_damaged_record(store, task)
        store.set_live(task, after)
    _print_outcome(before, after, new)


def _read_promotions(store: Store, task: str) -> tuple[Live, bool]:
    """Returns the task's record and whether it is lost, in which case every limit is unknown."""
    try:
        return store.promotions(task), False
    except files.LaterFormatError:
        raise
    except (BundleError, NotFoundError) as error:
        print(error, file=sys.stderr)
        return Live(version="", unknown_limits=tuple(store.versions(task))), True


def _promoted(store: Store, task: str, live: Live, version: str, only: str | None) -> Live:
    undo = version == "previous"
    if undo:
        if not live.previous_version:
            raise InputError(
                f"{task} has no previous version, or it was retired: name one by its number."
            )
        version = live.previous_version
    store.bundle_id(task, version)  # Raises unless the version exists.
    live = live.promoting(version, undo)
    if only is None:
        if version in live.unknown_limits:
            raise InputError(
                f"Any --only limit of version {version} was lost with {task}'s {LIVE}: restore "
                "that file, or state the limit again with --only M,N or --only all."
            )
        return live
    if only == "all":
        return live.limiting(version, None)
    models = tuple(dict.fromkeys(comma_separated(only)))
    if not models:
        raise InputError("--only names no model: list some, as in --only lr,xgb.")
    return live.limiting(version, models)


def _retired(store: Store, task: str, live: Live, versions: list[str]) -> Live:
    for version in versions:
        store.bundle_id(task, version)  # Raises unless the version exists.
        if version == live.version:
            raise InputError(f"Version {version} cannot be both live and retired: promote another.")
    return live.retiring(versions)


def _describe_live(store: Store, task: str) -> pb.Task | None:
    """None if it cannot be read, since promoting is also how a damaged version is replaced."""
    try:
        return ServedVersion(store, Wanted.read(store, task)).description
    except LabwattError as error:
        print(f"There is nothing to compare with. {error}", file=sys.stderr)
        return None


def _keep_damaged_record(store: Store, task: str) -> None:
    path = store.root / task / LIVE
    if path.exists():
        kept = path.with_name(f"{LIVE}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%SZ}")
        path.rename(kept)
        print(f"The damaged file is kept as {kept}.", file=sys.stderr)


def _warn_of_lost_models(old: pb.Task | None, new: pb.Task) -> None:
    if old is None:
        return
    kept = {model.name for model in new.models}
    if gone := [model.name for model in old.models if model.name not in kept]:
        print(f"A call that names one of these will fail: {', '.join(gone)}.", file=sys.stderr)


def _refuse_breakage(old: pb.Task | None, new: pb.Task) -> None:
    if not new.default_model:
        raise InputError(
            f"{_no_default(new)}: train a better version, or add --force to serve only calls "
            "that name a model."
        )
    changes = list(breaking_changes(old, new)) if old else []
    if len(changes) > _CHANGES_NAMED:
        changes[_CHANGES_NAMED:] = [f"and {len(changes) - _CHANGES_NAMED} more"]
    if changes:
        raise InputError(
            f"Version {new.version} would break present callers ({'; '.join(changes)}): "
            "change them first, then add --force."
        )


def _no_default(task: pb.Task) -> str:
    return (
        f"No served model of version {task.version} meets the task's floor "
        f"({task.ranking_figure} {task.floor:.3f}, and clearly better than chance)"
    )


def _print_outcome(before: Live, after: Live, new: pb.Task) -> None:
    models = after.only_models.get(after.version)
    limit = f", with only {', '.join(models)}" if models else ""
    print(f"Version {after.version} of {new.name} is live{limit}.")
    for version in after.rolled_back:
        if version not in before.rolled_back:
            print(f"Version {version} is rolled back, and now answers only in a trial.")
    if after.superseded:
        print(
            f"Superseded, and still answering calls that pin them: {', '.join(after.superseded)}."
        )
    if not new.default_model:
        print(f"{_no_default(new)}, so only calls that name one are answered.", file=sys.stderr)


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
