"""`labwatt train-detector`"""

from pathlib import Path
from typing import Annotated

import typer

import labwatt
from labwatt.cli.training import print_result
from labwatt.core.keywords import keywords_of
from labwatt.energy.settings import EnergySettings
from labwatt.training.detector.options import DetectorOptions
from labwatt.training.options import JobOptions

EXAMPLE = "labwatt train-detector smears --task tuberculosis --out models"


def train_detector(
    folder: Annotated[Path, typer.Argument(help="Images, with Pascal VOC, COCO or YOLO boxes.")],
    options: JobOptions,
    detector: DetectorOptions,
    energy: EnergySettings,
) -> None:
    """Train a microscopy detector on boxed images, and add it as a new version.

    This needs the extra `vision-training`. --quick is enough for a trial, but not for use.
    """
    keywords = keywords_of(options, detector, energy)
    print_result(labwatt.train_detector(folder, verbose=True, **keywords))
