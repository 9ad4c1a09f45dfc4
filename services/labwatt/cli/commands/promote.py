"""`labwatt promote`"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from labwatt.cli.options import StoreFolder
from labwatt.cli.tables import print_table
from labwatt.core import formats
from labwatt.core.keywords import keywords_of
from labwatt.evaluation.figure import Figure
from labwatt.workflows.options import PromoteOptions

if TYPE_CHECKING:
    from labwatt_client import pb

EXAMPLE = """
labwatt promote models uti 2 --shadow
labwatt promote models uti 2 --dry-run
labwatt promote models uti 2
labwatt promote models uti previous
"""
# Without these, the sensitivity of a version with a grey zone would look like a plain fall.
_GREY_ZONE_FIGURES = ("rule_out_sensitivity", "rule_in_specificity", "indeterminate_rate")


def promote(
    directory: StoreFolder,
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task's name.")],
    version: Annotated[
        str,
        typer.Argument(
            metavar="VERSION",
            help="Its number, `previous` to roll back, or `none` to end a shadow.",
        ),
    ],
    options: PromoteOptions,
) -> None:
    """Make a version of a task live, or its shadow. Running services follow within seconds."""
    from labwatt.workflows.promote import BreakingPromotionError, promote

    try:
        promotion = promote(directory, task, version, verbose=True, **keywords_of(options))
    except BreakingPromotionError as error:
        _print_comparison(error.old, error.new)
        raise
    if promotion.new:
        _print_comparison(promotion.old, promotion.new)
    print(promotion)


def _print_comparison(old: "pb.Task | None", new: "pb.Task") -> None:
    for role, task in ("Live", old), ("Next", new):
        if task is None:
            continue
        print(f"{role}: version {task.version}. {task.evaluation}")
        print(f"Energy is per specimen, {formats.energy_source(task.energy_source)}.")
        _print_models(task, [task.ranking_figure, "sensitivity", "specificity"])
        _print_models(task, _GREY_ZONE_FIGURES)


def _print_models(task: "pb.Task", figure_names: Sequence[str]) -> None:
    """Prints a row for each model, with the default first, unless none has these figures."""
    names = [name for name in figure_names if any(name in each.figures for each in task.models)]
    if not names:
        return
    rows = []
    for model in sorted(task.models, key=lambda each: each.name != task.default_model):
        title = model.name + (", default" if model.name == task.default_model else "")
        figures = [_figure(model, name) for name in names]
        rows.append([title, *figures, formats.joules(model.joules_per_specimen)])
    headings = ["AUROC" if name == "auroc" else name.replace("_", " ") for name in names]
    print_table(["model", *headings, "energy"], rows)


def _figure(model: "pb.Model", name: str) -> str:
    if name not in model.figures:
        return "-"
    figure = model.figures[name]
    return str(Figure(value=figure.value, low=figure.low, high=figure.high))
