"""The options that only `labwatt train-detector` has."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from pydantic import Field

from labwatt.core.keywords import Names
from labwatt.core.record import Record

DEFAULT_STEPS = 2000


class DetectorOptions(Record, title="Detector"):
    """How to read and split the images, and how to train on them."""

    test: Path | None = Field(
        None, description="Take the figures from this folder, instead of holding out a fifth."
    )
    group: str | None = Field(
        None,
        description="Keep each slide or patient on one side of every split. Give `folder`, a key "
        "of the COCO images, a regular expression that finds its id in the path, or `none`.",
    )
    boxes_on: Literal["upright", "stored"] | None = Field(
        None, description="Whether boxes were drawn after an EXIF rotation, if that is unclear."
    )
    labels: Names = Field((), description="Find only these classes, as A,B.")
    merge: bool = Field(False, description="Treat the classes as one, named after the task.")
    sensitivity: float | None = Field(
        None, gt=0, le=1, description="Set the threshold to find this share of objects, not by F1."
    )
    init_from: Path | None = Field(None, description="Fine-tune the detector in this folder.")
    steps: int | None = Field(
        None, ge=20, description=f"The number of training steps. The default is {DEFAULT_STEPS}."
    )


def can_train_detectors() -> bool:
    """Returns whether the extra `vision-training` is installed."""
    return all(map(find_spec, ("jax", "optax")))
