"""What the commands that train share: two options, and the summary that they print."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labwatt.cli.tables import print_gaps, print_table
from labwatt.core.formats import printable

if TYPE_CHECKING:
    from labwatt.workflows.train_result import TrainingResult

SchemaFile = Annotated[
    Path | None,
    typer.Option(
        help="Read the columns as this edited copy of a version's schema.toml says.",
        rich_help_panel="Task",
    ),
]
PredictionsFile = Annotated[
    Path | None,
    typer.Option(
        help="Write the held-out predictions, from which the figures come, to this CSV file.",
        rich_help_panel="Figures",
    ),
]


def print_result(result: "TrainingResult") -> None:
    """Prints a new version's models, where its report is, and what to do next."""
    print_table(*result.summary_table())
    for line in result.summary_notes():
        print(printable(line))
    print_gaps(result.gaps)
    store = str(result.store)
    if result.default_model is None:
        print(result.status)
        print(
            "Read the report, check that the labels belong to their specimens, and train again "
            "with more or better data."
        )
    elif result.live:
        print(f"{result.status} To serve it:")
        print(" ", shlex.join(["labwatt", "serve", store]))
    else:
        print(f"{result.status} To make it live:")
        print(" ", shlex.join(["labwatt", "promote", store, result.task, result.version]))
