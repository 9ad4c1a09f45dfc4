"""`labwatt train-detector`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from labwatt.cli.options import comma_separated
from labwatt.energy.settings import EnergySettings
from labwatt.errors import InputError
from labwatt.record import Record

STEPS, CROPS_PER_STEP = 2000, 32
QUICK_STEPS, QUICK_CROPS_PER_STEP = 120, 8


class DetectorOptions(Record):
    test: Path | None = Field(None, description="Test on this folder, not on a fifth of FOLDER.")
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

    from labwatt.bundle.draft import Draft, floor_of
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
    steps, crops = (QUICK_STEPS, QUICK_CROPS_PER_STEP) if options.quick else (STEPS, CROPS_PER_STEP)
    plan = trainer.Plan(Effort(options.steps or steps, crops), start, options.sensitivity)
    labels, merged_name = comma_separated(options.labels), task if options.merge else None
    rng = np.random.default_rng(options.seed)
    with progress_display() as progress:
        data = load_dataset(folder, options.test, labels, merged_name, rng, progress)
        trained = trainer.train(data, plan, rng, progress)
        models = trained.models
        profile = measure(models, data.spec, energy, progress, quick=options.quick).profile
        floor = floor_of([model.card for model in models], "average_precision", chance=0)
        draft = Draft(task, data.spec, models, profile, floor, data.evaluation)
        progress.step("Writing the report")
        bundle = store.add(draft, detector_report(draft, trained.findings), trained.attachments)
    finish(store, bundle)
