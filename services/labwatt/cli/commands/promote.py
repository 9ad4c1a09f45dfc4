"""`labwatt promote`"""

from typing import TYPE_CHECKING, Annotated

import typer

from labwatt.cli.options import StoreFolder
from labwatt.cli.tables import TableCell, print_table
from labwatt.core import formats
from labwatt.core.keywords import keywords_of
from labwatt.workflows.options import PromoteOptions

if TYPE_CHECKING:
    from labwatt_client import pb

EXAMPLE = """
labwatt promote models uti 2 --shadow
labwatt promote models uti 2 --dry-run
labwatt promote models uti 2
labwatt promote models uti previous
"""
# The last three are a grey zone's. Without them, its sensitivity would look like a plain fall.
_COMPARED_FIGURES = (
    *("sensitivity", "specificity"),
    *("rule_out_sensitivity", "rule_in_specificity", "indeterminate_rate"),
)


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
    sides = {f"live: version {old.version}": old} if old else {}
    sides[f"next: version {new.version}"] = new
    names: list[str] = []
    for task in sides.values():
        names += [model.name for model in task.models if model.name not in names]
    rows: list[list[TableCell]] = []
    for name in names:
        rows.append([name, *(_figures(task, name) for task in sides.values())])
    print_table(["model", *sides], rows)
    for heading, task in sides.items():
        print(f"{heading}: {task.evaluation}")


def _figures(task: "pb.Task", model_name: str) -> list[str]:
    model = next((model for model in task.models if model.name == model_name), None)
    if model is None:
        return ["-"]
    lines = []
    for name in (task.ranking_figure, *_COMPARED_FIGURES):
        if name in model.figures:
            figure = model.figures[name]
            title = name.replace("_", " ") if name in _COMPARED_FIGURES else name
            lines.append(f"{title} {figure.value:.3f} ({figure.low:.3f}–{figure.high:.3f})")
    cost = f"{formats.joules(model.joules_per_specimen)} ({task.energy_source})"
    return [*lines, cost + (", default" if model_name == task.default_model else "")]
