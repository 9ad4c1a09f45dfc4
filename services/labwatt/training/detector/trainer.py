"""From boxed fields to a bundle's models, and what its report shows."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from labwatt.backends.vision.devices import CPU
from labwatt.backends.vision.scanner import Scanner
from labwatt.bundle.bundle import MANIFEST, Bundle
from labwatt.bundle.image import ImageSpec
from labwatt.bundle.manifest import Floor
from labwatt.bundle.model import Model
from labwatt.bundle.store import LIVE, Store
from labwatt.core.errors import InputError
from labwatt.core.progress import Progress
from labwatt.imaging.boxes import Boxes
from labwatt.imaging.suitability import problem_of
from labwatt.reports.detector import Findings, Part, TestField, Trial
from labwatt.training.detector import graphs
from labwatt.training.detector.architecture import STEP_PIXELS
from labwatt.training.detector.crops import Sampler
from labwatt.training.detector.dataset import FieldSplit
from labwatt.training.detector.fault_limits import (
    LearnedLimits,
    learn_fault_limits,
    learn_usual_field,
)
from labwatt.training.detector.fitting import Effort, Fitter
from labwatt.training.detector.network import (
    DetectorNetwork,
    initial_parameters,
    pack_body,
    with_body,
)
from labwatt.training.detector.ranking import detector_floor
from labwatt.training.detector.searching import candidates, find_objects
from labwatt.training.detector.stain import draw_check_image
from labwatt.training.detector.variants import (
    VARIANTS,
    EvaluatedVariant,
    ValidatedVariant,
    evaluate,
    validate,
)

BODY_FILE = "weights.npz"  # what --init-from starts from
_LEAST_MINED_SCORE = 0.03


@dataclass(frozen=True)
class Plan:
    effort: Effort
    start: Bundle | None
    sensitivity: float | None

    def __str__(self) -> str:
        start = "random weights"
        if self.start:
            start = f"version {self.start.version} of {self.start.task}"
        aim = f"a sensitivity of {self.sensitivity:.1%}" if self.sensitivity else "the best F1"
        return (
            f"Training took {self.effort.steps:,} steps of {self.effort.crops_per_step} crops from "
            f"{start}. Each threshold was set for {aim} on the validation fields."
        )


@dataclass(frozen=True)
class Trained:
    spec: ImageSpec
    models: list[Model]
    floor: Floor
    attachments: dict[str, bytes]
    findings: Findings


def train(data: FieldSplit, plan: Plan, rng: np.random.Generator, progress: Progress) -> Trained:
    """Fits the network, and makes each variant of it a model with its threshold and figures."""
    classes = len(data.spec.labels)
    parameters = initial_parameters(classes, rng)
    if plan.start:
        parameters = with_body(parameters, plan.start.read(BODY_FILE))
    done, total = count(1), plan.effort.steps + plan.effort.sharing_steps
    sampler = Sampler(data.training, classes, rng)
    fitter = Fitter(sampler, plan.effort, lambda: progress.step("Training", next(done), total))
    full = fitter.fit(parameters, lambda network: _search_training_fields(network, data))
    shared = fitter.share(full)
    validated = []
    for index, variant in enumerate(VARIANTS):
        progress.step("Setting thresholds", index, len(VARIANTS))
        network = shared if variant.shares_weights else full
        validated.append(validate(variant, network, data, plan.sensitivity))
    notices = [notice for each in validated for notice in each.notices]
    for notice in notices:
        progress.notice(notice)
    reference = validated[0]
    progress.step("Learning which faults hide objects")
    learned = _learn_fault_limits(reference, data, plan.effort, rng)
    usual = learn_usual_field(data.training + data.validation)
    spec = data.spec.model_copy(update={"fault_limits": learned.limits, "usual_field": usual})
    data = replace(data, spec=spec, notices=data.notices + notices)
    check_image = draw_check_image(spec, data.training[0].appearance)
    variants = []
    for index, each in enumerate(validated):
        progress.step("Evaluating", index, len(validated))
        variants.append(evaluate(each, reference, data, check_image))
    models = [each.model for each in variants]
    return Trained(
        spec,
        models,
        detector_floor([model.card for model in models], data.test),
        {BODY_FILE: pack_body(full.parameters)},
        _findings(data, plan, variants, learned),
    )


def _learn_fault_limits(
    reference: ValidatedVariant, data: FieldSplit, effort: Effort, rng: np.random.Generator
) -> LearnedLimits:
    # Neighbours in a folder look alike, and this order keeps them in one fold.
    fields = sorted(data.training + data.validation, key=lambda field: field.path)
    find = partial(find_objects, reference.scanner, reference.threshold)
    # Validation fields come first, since a network bears more in the fields that it knows.
    boxed = [field for field in data.validation + data.training if len(field.boxes)]
    return learn_fault_limits(fields, boxed[: effort.fields_per_fault], find, rng)


def _search_training_fields(network: DetectorNetwork, data: FieldSplit) -> list[Boxes]:
    graph = graphs.export(network.convolutions(), graphs.as_floats, STEP_PIXELS)
    scanner = Scanner(graph, data.spec, STEP_PIXELS, CPU)
    return [
        candidates(
            scanner.scan(field.picture.rgb, field.appearance.background), field, _LEAST_MINED_SCORE
        )
        for field in data.training
    ]


def find_detector(folder: Path) -> Bundle:
    """A version's folder; or the live version of a task's folder, or of a store's one detector."""
    folder = folder.resolve()
    if (folder / MANIFEST).exists():
        bundles = [Bundle(folder)]
    else:
        is_task = (folder / LIVE).exists()
        store = Store(folder.parent if is_task else folder)
        tasks = [folder.name] if is_task else store.tasks()
        bundles = [store.bundle(task, store.live(task).version) for task in tasks]
    detectors = [bundle for bundle in bundles if bundle.manifest.spec.kind == "image"]
    if len(detectors) != 1:
        raise InputError(
            f"{folder} holds {len(detectors)} detectors: give --init-from the folder of one "
            "detector's task or version."
        )
    return detectors[0]


def _findings(
    data: FieldSplit, plan: Plan, variants: list[EvaluatedVariant], learned: LearnedLimits
) -> Findings:
    parts = {"Training": data.training, "Validation": data.validation, "Test": data.test}
    return Findings(
        parts=[Part(name, [field.boxes for field in fields]) for name, fields in parts.items()],
        fields=[
            TestField(
                field.path.name,
                field.picture.rgb,
                field.boxes,
                problem_of(field.appearance, data.spec),
            )
            for field in data.test
        ],
        trials={
            each.model.card.name: Trial(
                each.threshold, each.tally, [search.found for search in each.searches]
            )
            for each in variants
        },
        method=str(plan),
        notices=data.notices,
        refused_shares=learned.refused_shares,
    )
