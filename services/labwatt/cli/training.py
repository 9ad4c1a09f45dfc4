"""What the commands that train and profile share: their progress, and their ending."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from labwatt.bundle.bundle import Bundle
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.profile import Profile
from labwatt.bundle.store import Store
from labwatt.cli.tables import print_table
from labwatt.core import formats
from labwatt.core.errors import LabwattError
from labwatt.core.progress import Progress

_HEADING_BY_FIGURE = {
    "auroc": "AUROC",
    "average_precision": "Avg. precision",
    "sensitivity": "Sens.",
    "specificity": "Spec.",
    "accuracy": "Accuracy",
}


class _Display:
    """A live bar on a terminal; elsewhere a line for each step."""

    def __init__(self, bar: rich.progress.Progress) -> None:
        self._bar = bar
        self._task = bar.add_task("Starting", total=None)
        self._last_text = ""

    def step(self, text: str, done: int = 0, total: int | None = None) -> None:
        self._bar.update(self._task, description=text, completed=done, total=total or 1)
        if self._bar.disable and text != self._last_text:
            self._bar.console.print(text, soft_wrap=True)
        self._last_text = text

    def notice(self, text: str) -> None:
        self._bar.console.print(text, style="yellow", soft_wrap=True)


@contextmanager
def progress_display() -> Iterator[Progress]:
    # Users' text, such as a column named `[red]`, stays text.
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        yield _Display(bar)


def finish(store: Store, bundle: Bundle) -> None:
    """Prints a new version's models, where its report is, and how it goes live."""
    manifest, profile = bundle.manifest, bundle.training_profile()
    ranking = manifest.floor.figure
    others = [
        name
        for name in _HEADING_BY_FIGURE
        if name != ranking and all(name in card.figures for card in manifest.models)
    ][:2]
    rows = [
        (
            card.name,
            str(card.figures[ranking]),
            *(f"{card.figures[name].value:.3f}" for name in others),
            formats.joules(profile.costs[card.name].joules),
            _standing(bundle, card),
        )
        for card in sorted(manifest.models, key=lambda card: profile.costs[card.name].joules)
    ]
    headings = (_HEADING_BY_FIGURE[name] for name in others)
    print_table(["Model", f"{_HEADING_BY_FIGURE[ranking]} (95%)", *headings, "Energy", ""], rows)
    print(f"{manifest.evaluation}\n{_energy_note(profile)}")
    print(f"Report: {bundle.report_path}")
    _print_next_step(store, bundle)


def _print_next_step(store: Store, bundle: Bundle) -> None:
    name = f"Version {bundle.version} of {bundle.task}"
    if bundle.manifest.default_model is None:
        print(
            f"{name} is saved. No model is clearly better than chance, so it is not live.\n"
            "Read the report, check that the labels belong to their specimens, and train again "
            "with more or better data."
        )
    elif _is_live(store, bundle):
        print(f"{name} is live. To serve it:")
        print(" ", shlex.join(["labwatt", "serve", str(store.root)]))
    else:
        print(f"{name} is saved, but not live. To make it so:")
        print(" ", shlex.join(["labwatt", "promote", str(store.root), bundle.task, bundle.version]))


def _is_live(store: Store, bundle: Bundle) -> bool:
    try:
        return store.live(bundle.task).version == bundle.version
    except LabwattError:  # `promote` explains what is wrong with `live.json`.
        return False


def print_costs(bundle: Bundle, profile: Profile) -> None:
    at_training = bundle.training_profile()
    rows = [
        (
            name,
            formats.joules(cost.joules),
            formats.joules(at_training.costs[name].joules),
            formats.seconds(cost.seconds),
            formats.joules(cost.joules_alone),
            formats.seconds(cost.seconds_alone),
        )
        for name, cost in sorted(profile.costs.items(), key=lambda item: item[1].joules)
    ]
    header = ["Model", "Energy", "At training", "Time", "Energy alone", "Time alone"]
    print_table(header, rows, f"Version {bundle.version} of {bundle.task}")
    print(_energy_note(profile))


def _standing(bundle: Bundle, card: ModelCard) -> str:
    if card.name == bundle.manifest.default_model:
        return "default"
    return "" if bundle.manifest.floor.admits(card) else "below floor"


def _energy_note(profile: Profile) -> str:
    return f"Energy is per specimen, {formats.energy_source(profile.energy_source)}."
