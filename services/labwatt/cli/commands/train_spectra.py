"""`labwatt train-spectra`"""

from pathlib import Path
from typing import Annotated

import typer

import labwatt
from labwatt.cli.training import PredictionsFile, print_result
from labwatt.core.keywords import keywords_of
from labwatt.energy.settings import EnergySettings
from labwatt.files.options import SheetOptions
from labwatt.training.options import JobOptions
from labwatt.training.spectra.options import SpectraOptions
from labwatt.training.table.options import SearchOptions

EXAMPLE = "labwatt train-spectra runs --labels ast.csv --target MRSA --task mrsa --out models"


def train_spectra(
    folder: Annotated[
        Path,
        typer.Argument(help="A folder of Bruker flex folders, or of mzML, mzXML or text files."),
    ],
    options: JobOptions,
    spectra: SpectraOptions,
    search: SearchOptions,
    files: SheetOptions,
    energy: EnergySettings,
    predictions: PredictionsFile = None,
) -> None:
    """Train models on raw MALDI-TOF spectra, and add them as a new version.

    Spectra that the files give one sample id are replicates of one isolate.

    --id names a column of the labels that says so instead.
    """
    keywords = keywords_of(options, spectra, search, files, energy)
    print_result(labwatt.train_spectra(folder, predictions=predictions, verbose=True, **keywords))
