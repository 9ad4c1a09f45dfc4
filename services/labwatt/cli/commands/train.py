"""`labwatt train`"""

from pathlib import Path
from typing import Annotated

import typer

import labwatt
from labwatt.cli.training import PredictionsFile, SchemaFile, print_result
from labwatt.core.keywords import keywords_of
from labwatt.energy.settings import EnergySettings
from labwatt.files.options import FileOptions
from labwatt.training.imported.options import OwnModelOptions
from labwatt.training.options import JobOptions, OutcomeOptions
from labwatt.training.table.options import EvaluationOptions, SearchOptions

EXAMPLE = """\
labwatt train cultures.csv --target Culture --task uti --out models --quick
labwatt train a.csv --test b.csv --target Culture --task uti --out models"""


def train(
    file: Annotated[
        Path, typer.Argument(help="A table of specimens and their outcomes: CSV, xlsx or Parquet.")
    ],
    options: JobOptions,
    outcome: OutcomeOptions,
    evaluation: EvaluationOptions,
    search: SearchOptions,
    own: OwnModelOptions,
    files: FileOptions,
    energy: EnergySettings,
    with_model: Annotated[
        Path | None,
        typer.Option(
            "--with",
            help="Compare this model of your own with the trained ones. See labwatt import -h.",
            rich_help_panel="Your own model",
        ),
    ] = None,
    schema: SchemaFile = None,
    predictions: PredictionsFile = None,
) -> None:
    """Train models on a table of specimens, and add them to the store as a new version.

    The version has a report of how accurate each model is on specimens that it has not seen.
    """
    keywords = keywords_of(options, outcome, evaluation, search, own, files, energy)
    result = labwatt.train(
        file,
        with_model=with_model,
        schema=schema,
        predictions=predictions,
        verbose=True,
        **keywords,
    )
    print_result(result)
