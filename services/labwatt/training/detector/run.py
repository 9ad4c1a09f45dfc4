"""Trains a detector, from a folder of boxed images to evaluated models."""

from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from labwatt.backends.vision.devices import CPU
from labwatt.backends.vision.scanner import Scanner
from labwatt.bundle.bundle import MANIFEST, Bundle
from labwatt.bundle.image import ImageSpec
from labwatt.bundle.store import LIVE, Store
from labwatt.core.errors import InputError
from labwatt.core.progress import Progress
from labwatt.imaging.boxes import Boxes
from labwatt.imaging.signature import pack_signatures, signature_of, unpack_signatures
from labwatt.imaging.suitability import problem_of
from labwatt.training.detector import graphs
from labwatt.training.detector.architecture import STEP_PIXELS
from labwatt.training.detector.crops import Sampler
from labwatt.training.detector.dataset import FieldSplit, load_dataset
from labwatt.training.detector.fault_limits import (
    LearnedLimits,
    learn_fault_limits,
    learn_usual_field,
)
from labwatt.training.detector.findings import (
    DetectorFindings,
    HeldOutDetections,
    HeldOutField,
    SplitPart,
)
from labwatt.training.detector.fitting import Effort, Fitter
from labwatt.training.detector.network import (
    DetectorNetwork,
    initial_parameters,
    pack_body,
    with_body,
)
from labwatt.training.detector.options import DEFAULT_STEPS, DetectorOptions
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
from labwatt.training.job import TrainingJob

# The bundle keeps the network's weights in this file, for --init-from.
BODY_FILE = "weights.npz"
_CROPS_PER_STEP, _FIELDS_PER_FAULT = 32, 20
_QUICK_STEPS, _QUICK_CROPS_PER_STEP, _QUICK_FIELDS_PER_FAULT = 120, 8, 6
# False positives that score at least this are mined as hard examples.
_LEAST_MINED_SCORE = 0.03


def train_on_images(job: TrainingJob, folder: Path, options: DetectorOptions) -> DetectorFindings:
    """Splits the images, trains the network, and measures each variant of it on the test images."""
    start = find_detector(options.init_from) if options.init_from else None
    effort = _effort(options.steps, quick=job.options.quick)
    rng = np.random.default_rng(job.options.seed)
    merged_name = job.options.task if options.merge else None
    data = load_dataset(
        folder,
        options.test,
        options.labels,
        merged_name,
        rng,
        job,
        group=options.group,
        boxes_on=options.boxes_on,
    )
    job.provenance = replace(job.provenance, sha256_by_file=data.sha256_by_folder)
    full, shared = _fit(data, start, effort, rng, job)

    validated = []
    for index, variant in enumerate(VARIANTS):
        job.step("Setting thresholds", index, len(VARIANTS))
        network = shared if variant.shares_weights else full
        validated.append(validate(variant, network, data, options.sensitivity))
        for notice in validated[-1].notices:
            job.notice(notice)
    reference = validated[0]

    job.step("Learning which faults hide objects")
    learned = _learn_fault_limits(reference, data, effort, rng)
    usual = learn_usual_field(data.training + data.validation)
    spec = data.spec.model_copy(
        update={
            "fault_limits": learned.limits,
            "usual_field": usual,
            "trained_on": _trained_on(data, start),
        }
    )
    data = replace(data, spec=spec)

    check_image = draw_check_image(spec, data.training[0].appearance)
    evaluated = []
    for index, each in enumerate(validated):
        job.step("Evaluating", index, len(validated))
        evaluated.append(evaluate(each, reference, data, check_image))
    models = [each.model for each in evaluated]
    return DetectorFindings(
        spec=spec,
        models=models,
        floor=detector_floor([model.card for model in models], data.test),
        evaluation=data.evaluation,
        attachments={BODY_FILE: pack_body(full.parameters)},
        parts=_parts(data),
        fields=_held_out_fields(data),
        detections_by_model={each.model.card.name: _detections(each) for each in evaluated},
        method=_method(effort, start, options.sensitivity),
        refused_shares=learned.refused_shares,
    )


def _effort(steps: int | None, *, quick: bool) -> Effort:
    if quick:
        return Effort(steps or _QUICK_STEPS, _QUICK_CROPS_PER_STEP, _QUICK_FIELDS_PER_FAULT)
    return Effort(steps or DEFAULT_STEPS, _CROPS_PER_STEP, _FIELDS_PER_FAULT)


def _fit(
    data: FieldSplit,
    start: Bundle | None,
    effort: Effort,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[DetectorNetwork, DetectorNetwork]:
    """Returns the trained network, and a copy of it that was fine-tuned to share its weights."""
    classes = len(data.spec.labels)
    parameters = initial_parameters(classes, rng)
    if start:
        parameters = with_body(parameters, start.read(BODY_FILE))
    done, total = count(1), effort.steps + effort.sharing_steps
    sampler = Sampler(data.training, classes, rng)
    fitter = Fitter(sampler, effort, lambda: progress.step("Training", next(done), total))
    full = fitter.fit(parameters, lambda network: _search_training_fields(network, data))
    return full, fitter.share(full)


def _learn_fault_limits(
    reference: ValidatedVariant, data: FieldSplit, effort: Effort, rng: np.random.Generator
) -> LearnedLimits:
    # Neighbours in a folder look alike, and this order keeps them in one fold.
    fields = sorted(data.training + data.validation, key=lambda field: field.path)
    find = partial(find_objects, reference.scanner, reference.threshold)
    # Validation fields come first, since a network tolerates worse faults in fields that it knows.
    boxed = [field for field in data.validation + data.training if len(field.boxes)]
    return learn_fault_limits(fields, boxed[: effort.fields_per_fault], find, rng)


def _trained_on(data: FieldSplit, start: Bundle | None) -> str:
    """Packs the signatures of every field that shaped the network or its thresholds."""
    signatures = [signature_of(field.picture.rgb) for field in data.training + data.validation]
    if start and isinstance(start.manifest.spec, ImageSpec):
        signatures += unpack_signatures(start.manifest.spec.trained_on or "")
    return pack_signatures(signatures)


def _search_training_fields(network: DetectorNetwork, data: FieldSplit) -> list[Boxes]:
    graph = graphs.export(network.convolutions(), graphs.as_floats, STEP_PIXELS)
    scanner = Scanner(graph, data.spec, STEP_PIXELS, CPU)
    found = []
    for field in data.training:
        scan = scanner.scan(field.picture.rgb, field.appearance.background)
        found.append(candidates(scan, field, _LEAST_MINED_SCORE))
    return found


def find_detector(folder: Path) -> Bundle:
    """Returns the detector that --init-from names.

    The folder may be a version's, a task's, or a store that has one detector. Of a task, the live
    version is taken.
    """
    folder = folder.resolve()
    if (folder / MANIFEST).exists():
        bundles = [Bundle(folder)]
    else:
        is_task = (folder / LIVE).exists()
        store = Store(folder.parent if is_task else folder)
        tasks = [folder.name] if is_task else store.tasks()
        bundles = [store.bundle(task, store.live(task).version) for task in tasks]
    detectors = [bundle for bundle in bundles if isinstance(bundle.manifest.spec, ImageSpec)]
    if len(detectors) != 1:
        raise InputError(
            f"{folder} holds {len(detectors)} detectors: give --init-from the folder of one "
            "detector's task or version."
        )
    return detectors[0]


def _parts(data: FieldSplit) -> list[SplitPart]:
    parts = {"Training": data.training, "Validation": data.validation, "Test": data.test}
    return [SplitPart(name, [field.boxes for field in fields]) for name, fields in parts.items()]


def _held_out_fields(data: FieldSplit) -> list[HeldOutField]:
    fields = []
    for field in data.test:
        problem = problem_of(field.appearance, data.spec)
        fields.append(HeldOutField(field.name, field.picture.rgb, field.boxes, problem))
    return fields


def _detections(variant: EvaluatedVariant) -> HeldOutDetections:
    found = [search.found for search in variant.searches]
    return HeldOutDetections(variant.threshold, variant.tally, found)


def _method(effort: Effort, start: Bundle | None, sensitivity: float | None) -> str:
    origin = f"version {start.version} of {start.task}" if start else "random weights"
    aim = f"a sensitivity of {sensitivity:.1%}" if sensitivity else "the best F1"
    return (
        f"Training took {effort.steps:,} steps of {effort.crops_per_step} crops from {origin}. "
        f"Each threshold was set for {aim} on the validation fields."
    )
