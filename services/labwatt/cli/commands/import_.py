"""`labwatt import`"""

from pathlib import Path
from typing import Annotated

import typer

import labwatt
from labwatt.cli.training import PredictionsFile, SchemaFile, print_result
from labwatt.core.keywords import keywords_of
from labwatt.energy.settings import EnergySettings
from labwatt.files.options import FileOptions
from labwatt.training.cutoffs import CutoffOptions
from labwatt.training.imported.options import ImportOptions, OwnModelOptions
from labwatt.training.options import JobOptions

EXAMPLE = """\
labwatt import uti.json scored.csv --target Culture --task uti --out models
labwatt import net.onnx a.csv --fields Age,WBC --target UTI --task uti --out m"""


def import_(
    model: Annotated[
        Path, typer.Argument(help="An ONNX graph, or an XGBoost (JSON, UBJ) or LightGBM model.")
    ],
    file: Annotated[
        Path, typer.Argument(help="Labelled specimens, with the columns that the model takes.")
    ],
    options: JobOptions,
    labelled: ImportOptions,
    own: OwnModelOptions,
    cutoffs: CutoffOptions,
    files: FileOptions,
    energy: EnergySettings,
    schema: SchemaFile = None,
    predictions: PredictionsFile = None,
) -> None:
    """Add a version that serves a model which you trained elsewhere, with its own probabilities.

    The labelled specimens give its guards and its figures. Use some that it was not trained on.
    """
    keywords = keywords_of(options, labelled, own, cutoffs, files, energy)
    result = labwatt.import_model(
        model, file, schema=schema, predictions=predictions, verbose=True, **keywords
    )
    print_result(result)
