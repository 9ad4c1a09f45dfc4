"""`labwatt train-series`"""

from pathlib import Path
from typing import Annotated

import typer

from labwatt.bundle.store import Store
from labwatt.cli.options import comma_separated
from labwatt.core.errors import InputError
from labwatt.energy.settings import EnergySettings
from labwatt.files.options import FileOptions
from labwatt.training.schema.schema_file import load_edits


def train_series(
    path: Annotated[
        Path,
        typer.Argument(
            help="A table of id, time, field, value; or a folder or archive with a file per stay."
        ),
    ],
    target: Annotated[str, typer.Option(help="The column of --outcomes to warn of.")],
    task: Annotated[str, typer.Option(help="The name that callers will ask for.")],
    out: Annotated[Path, typer.Option(help="The store of models to add a version to.")],
    files: FileOptions,
    energy: EnergySettings,
    positive: Annotated[str | None, typer.Option(help="The outcomes to warn of, as A,B.")] = None,
    drop: Annotated[str | None, typer.Option(help="Fields to leave out, as A,B.")] = None,
    allow: Annotated[
        str | None, typer.Option(help="Fields to keep although they look like a leak.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="The column never to split. By default, the patient's id.")
    ] = None,
    schema: Annotated[
        Path | None, typer.Option(help="An edited copy of a version's schema.toml.")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(help="Stays for the figures, instead of a fifth of PATH.")
    ] = None,
    test_outcomes: Annotated[
        Path | None, typer.Option(help="Their outcomes, if those are not in --outcomes.")
    ] = None,
    specificity: Annotated[
        float | None,
        typer.Option(help="Set the alarm for this, such as 0.95, not for sensitivity = PPV."),
    ] = None,
) -> None:
    """Train early-warning models on timed observations, and add them as a new version."""
    from labwatt.cli.training import finish, progress_display
    from labwatt.training.series.cohort import read_cohort

    if test_outcomes and not test:
        raise InputError("--test-outcomes belongs to test stays: add --test.")
    if specificity is not None and not 0 < specificity < 1:
        raise InputError("--specificity is a share: give one between 0 and 1, such as 0.95.")
    store = Store(out)
    store.check_can_add(task)
    edits = load_edits(schema) if schema else None
    with progress_display() as progress:
        cohort = read_cohort(path, files, target, comma_separated(positive), progress, group)
        test_files = files.model_copy(update={"outcomes": test_outcomes or files.outcomes})
        held_out = (
            read_cohort(test, test_files, cohort.target, (), progress, group) if test else None
        )

        # Last, so that a mistake in the files is reported without waiting for the learners to load.
        from labwatt.training.series.run import train_series_task

        bundle = train_series_task(
            store,
            task,
            cohort,
            held_out,
            drop=comma_separated(drop),
            allowed=comma_separated(allow),
            edits=edits,
            specificity=specificity,
            energy=energy,
            progress=progress,
        )
    finish(store, bundle)
