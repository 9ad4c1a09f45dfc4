"""`labwatt train-detector`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer
from pydantic import Field

from labwatt.cli.options import comma_separated
from labwatt.core import formats
from labwatt.core.errors import InputError
from labwatt.core.record import Record
from labwatt.energy.settings import EnergySettings

STEPS, CROPS_PER_STEP, FIELDS_PER_FAULT = 2000, 32, 20
QUICK_STEPS, QUICK_CROPS_PER_STEP, QUICK_FIELDS_PER_FAULT = 120, 8, 6


class DetectorOptions(Record):
    test: Path | None = Field(None, description="Test on this folder, not on a fifth of FOLDER.")
    group: str | None = Field(
        None,
        description="Keep a slide or patient on one side of each split: `folder`, a key of the "
        "COCO images, a regular expression for its id in the path, or `none`.",
    )
    boxes_on: Literal["upright", "stored"] | None = Field(
        None, description="Whether boxes were drawn after an EXIF rotation, if that is unclear."
    )
    labels: str | None = Field(None, description="Find only these classes, as A,B.")
    merge: bool = Field(False, description="Find the classes as one, named after the task.")
    sensitivity: float | None = Field(
        None, gt=0, le=1, description="Set the threshold to find this share of objects, not by F1."
    )
    init_from: Path | None = Field(None, description="Fine-tune from the detector in this folder.")
    steps: int | None = Field(None, ge=20, description=f"Steps of training (default {STEPS}).")
    quick: bool = Field(False, description="Train for seconds: enough for a trial, not for use.")
    seed: int = Field(0, ge=0, description="For the split, the first weights and the crops.")


def can_train_detectors() -> bool:
    return all(map(find_spec, ("jax", "optax")))


def train_detector(
    folder: Annotated[Path, typer.Argument(help="Images, with Pascal VOC or COCO boxes.")],
    task: Annotated[str, typer.Option(help="The task's name, such as tuberculosis.")],
    out: Annotated[Path, typer.Option(help="The store of models to add a version to.")],
    options: DetectorOptions,
    energy: EnergySettings,
) -> None:
    """Train a microscopy detector on boxed images."""
    if not can_train_detectors():
        raise InputError("Training a detector needs JAX: install labwatt[vision-training].")

    import numpy as np

    from labwatt.bundle.draft import Draft
    from labwatt.bundle.store import Store
    from labwatt.cli.training import finish, progress_display
    from labwatt.reports.detector import detector_report
    from labwatt.training.detector import trainer
    from labwatt.training.detector.dataset import load_dataset
    from labwatt.training.detector.fitting import Effort
    from labwatt.training.profiling import measure

    store = Store(out)
    store.check_can_add(task)
    start = trainer.find_detector(options.init_from) if options.init_from else None
    effort = Effort(options.steps or STEPS, CROPS_PER_STEP, FIELDS_PER_FAULT)
    if options.quick:
        effort = Effort(options.steps or QUICK_STEPS, QUICK_CROPS_PER_STEP, QUICK_FIELDS_PER_FAULT)
    plan = trainer.Plan(effort, start, options.sensitivity)
    labels, merged_name = comma_separated(options.labels), task if options.merge else None
    rng = np.random.default_rng(options.seed)
    with progress_display() as progress:
        data = load_dataset(
            folder,
            options.test,
            labels,
            merged_name,
            rng,
            progress,
            group=options.group,
            boxes_on=options.boxes_on,
        )
        trained = trainer.train(data, plan, rng, progress)
        models = trained.models
        profile = measure(models, trained.spec, energy, progress, quick=options.quick).profile
        draft = Draft(task, trained.spec, models, profile, trained.floor, data.evaluation)
        progress.step("Writing the report")
        bundle = store.add(draft, detector_report(draft, trained.findings), trained.attachments)
    print(formats.printable(trained.findings.refusals))
    finish(store, bundle)
