"""`labwatt train`"""

from pathlib import Path
from typing import Annotated

import typer

from labwatt.bundle.store import Store
from labwatt.cli.options import comma_separated
from labwatt.core.errors import InputError
from labwatt.energy.settings import EnergySettings
from labwatt.files.options import FileOptions
from labwatt.lab.names import quoted
from labwatt.training.table.options import EvaluationOptions, SearchOptions, TaskOptions


def train(
    file: Annotated[Path, typer.Argument(help="Labelled specimens: CSV or xlsx.")],
    task: TaskOptions,
    evaluation: EvaluationOptions,
    search: SearchOptions,
    files: FileOptions,
    energy: EnergySettings,
    schema: Annotated[
        Path | None, typer.Option(help="An edited copy of a version's schema.toml.")
    ] = None,
) -> None:
    """Train models on a table of specimens, and add them to the store as a new version."""
    from labwatt.cli.columns import show_columns
    from labwatt.cli.training import finish, progress_display
    from labwatt.files.dataset import read_dataset
    from labwatt.training.schema.learning import learn_dataset

    store = Store(task.out)
    store.check_can_add(task.task)
    learned = learn_dataset(
        file,
        files,
        target=task.target,
        positive=comma_separated(task.positive),
        drop=comma_separated(task.drop),
        side=[evaluation.latest] if evaluation.latest else [],
        group=evaluation.group,
        schema_file=schema,
    )
    data, test = learned.dataset, None
    if evaluation.test:
        test_files = files.model_copy(
            update={"outcomes": evaluation.test_outcomes or files.outcomes}
        )
        test = read_dataset(
            evaluation.test, test_files, data.schema, data.target, data.patient_column
        )
        if evaluation.group and not test.patient_column:
            raise InputError(
                f"{evaluation.test} has no column {quoted(evaluation.group)}, which --group "
                "names: add it, so that no patient is in both files."
            )
    show_columns(learned.columns)

    # Last, so that a mistake in the files is reported without waiting for the learners to load.
    from labwatt.training.table.run import train_table

    with progress_display() as progress:
        bundle = train_table(
            store,
            task.task,
            learned,
            test,
            allowed=comma_separated(task.allow),
            evaluation=evaluation,
            search=search,
            energy=energy,
            progress=progress,
        )
    finish(store, bundle)
