import json
from collections.abc import Iterator
from typing import Any

from labwatt.bundle.bundle import Bundle
from labwatt.bundle.live import Standing
from labwatt.bundle.store import Store
from labwatt.cli.options import AsJson, StoreFolder
from labwatt.cli.tables import print_table
from labwatt.core import formats
from labwatt.core.errors import InputError, LabwattError

Row = dict[str, Any]


def models(directory: StoreFolder, as_json: AsJson = False) -> None:
    """List every model of every version, with its accuracy and cost."""
    store = Store(directory)
    if not store.tasks():
        raise InputError(f"{directory} holds no task: add one with `labwatt train`.")
    rows: list[Row] = []
    problems: list[LabwattError] = []
    for task in store.tasks():
        for version in store.versions(task):
            try:
                rows += _rows(store, store.bundle(task, version))
            except LabwattError as error:
                problems.append(error)
    if rows and as_json:
        print(json.dumps(rows, indent=2))
    elif rows:
        header = ["task", "version", "model", "accuracy (95% bound)", "per specimen", "size", ""]
        print_table(header, map(_cells, rows))
    if problems:
        raise problems[0]


def _rows(store: Store, bundle: Bundle) -> Iterator[Row]:
    bundle.verify()
    live, profile, manifest = store.promotions(bundle.task), store.profile(bundle), bundle.manifest
    allowed = live.only_models.get(bundle.version, bundle.cards)
    for card in manifest.models:
        row: Row = {
            "task": bundle.task,
            "version": bundle.version,
            "model": card.name,
            "default": card.name == manifest.default_model,
            "live": bundle.version == live.version and card.name in allowed,
            "standing": live.standing_of(bundle.version),
            "meets_floor": manifest.floor.admits(card),
            "ranking_figure": manifest.floor.figure,
        }
        for name in ("auroc", manifest.floor.figure):
            figure = card.figures.get(name)
            row |= {name: figure and figure.value, f"{name}_low": figure and figure.low}
        yield row | {
            "joules": profile.costs[card.name].joules,
            "energy_source": profile.energy_source,
            "bytes": bundle.graph_bytes(card.name),
        }


def _cells(row: Row) -> list[str]:
    figure = row["ranking_figure"]
    marks = {
        # A model of the live version that `--only` leaves out has no mark.
        row["standing"]: row["live"] or row["standing"] is not Standing.LIVE,
        "default": row["default"],
        "below floor": not row["meets_floor"],
    }
    return [
        row["task"],
        row["version"],
        row["model"],
        f"{'AUROC' if figure == 'auroc' else 'AP'} {row[figure]:.3f} ({row[f'{figure}_low']:.3f})",
        f"{formats.joules(row['joules'])} ({row['energy_source']})",
        f"{row['bytes'] / 1000:,.0f} kB",
        ", ".join(mark for mark, applies in marks.items() if applies),
    ]
