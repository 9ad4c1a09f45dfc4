"""`labwatt train-series`"""

from pathlib import Path
from typing import Annotated

import typer

import labwatt
from labwatt.cli.training import PredictionsFile, SchemaFile, print_result
from labwatt.core.keywords import keywords_of
from labwatt.energy.settings import EnergySettings
from labwatt.files.options import FileOptions
from labwatt.training.options import HoldOutOptions, JobOptions, OutcomeOptions
from labwatt.training.series.options import AlarmOptions

EXAMPLE = "labwatt train-series obs.csv --outcomes stays.csv --target ICU --task ward --out models"


def train_series(
    path: Annotated[
        Path,
        typer.Argument(
            help="A table with the columns id, time, field and value, or a folder or archive "
            "with a file for each stay."
        ),
    ],
    options: JobOptions,
    outcome: OutcomeOptions,
    hold_out: HoldOutOptions,
    alarm: AlarmOptions,
    files: FileOptions,
    energy: EnergySettings,
    schema: SchemaFile = None,
    predictions: PredictionsFile = None,
) -> None:
    """Train early-warning models on timed observations, and add them as a new version.

    --outcomes names a table with a row for each stay, and --target is its column to warn of.

    --id names the column that identifies a stay.
    """
    keywords = keywords_of(options, outcome, hold_out, alarm, files, energy)
    result = labwatt.train_series(
        path, schema=schema, predictions=predictions, verbose=True, **keywords
    )
    print_result(result)
