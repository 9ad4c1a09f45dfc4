"""Exports, checks and evaluates each of the models that one trained network gives the router."""

from dataclasses import dataclass

import numpy as np

from labwatt.backends.vision.devices import CPU
from labwatt.backends.vision.picking import BOX_OUTPUTS
from labwatt.backends.vision.runtime import check_outputs
from labwatt.backends.vision.scanner import Scanner, network_input
from labwatt.bundle.image import STEP_SETTING, ImageSpec
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Model
from labwatt.core.errors import InputError, ModelError
from labwatt.evaluation.detection import (
    LEAST_SCORE,
    MatchedDetections,
    MatchRule,
    choose_threshold,
    patch_auroc,
)
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import wilson
from labwatt.training.detector import graphs
from labwatt.training.detector.architecture import (
    FINE_STEP_PIXELS,
    STEP_PIXELS,
    WINDOW_PIXELS,
    multiplications_per_pixel,
)
from labwatt.training.detector.dataset import FieldSplit
from labwatt.training.detector.fields import BoxedField
from labwatt.training.detector.network import DetectorNetwork
from labwatt.training.detector.ranking import assured_precision
from labwatt.training.detector.searching import FieldSearch, search

_CHECKED_WINDOWS = 32


@dataclass(frozen=True)
class DetectorVariant:
    """A way to store and run the trained network, which makes one model of the bundle."""

    name: str
    description: str
    encoding: graphs.WeightFormat = graphs.as_floats
    step_pixels: int = FINE_STEP_PIXELS
    shares_weights: bool = False
    # How far its outputs may lie from the trained network's, as a root mean square.
    tolerance: float = 1e-3
    # The cost of one multiplication, where one in 32-bit floats costs 1.
    arithmetic_cost: float = 1


# The first is the reference, which the others approximate.
VARIANTS = (
    DetectorVariant("full", "Full precision"),
    DetectorVariant("shared", "16 shared weights a layer", graphs.as_codebook, shares_weights=True),
    DetectorVariant(
        "int8", "8-bit integer arithmetic", graphs.as_int8, tolerance=0.5, arithmetic_cost=0.4
    ),
    DetectorVariant(
        "coarse", "Full precision on a quarter of the windows", step_pixels=STEP_PIXELS
    ),
)


@dataclass(frozen=True)
class EvaluatedVariant:
    """A variant as a bundle's model, with what it found in the test fields."""

    model: Model
    threshold: float
    # There is one for each test field.
    searches: list[FieldSearch]
    tally: MatchedDetections


@dataclass(frozen=True)
class ValidatedVariant:
    """A variant's graph, and the threshold that the validation fields set for it."""

    variant: DetectorVariant
    graph: bytes
    scanner: Scanner
    validation: MatchedDetections
    threshold: float
    notices: list[str]


def validate(
    variant: DetectorVariant, network: DetectorNetwork, data: FieldSplit, sensitivity: float | None
) -> ValidatedVariant:
    """Exports and checks the network, and fixes its threshold without the test fields."""
    graph = graphs.export(network.convolutions(), variant.encoding, variant.step_pixels)
    scanner = Scanner(graph, data.spec, variant.step_pixels, CPU)
    _check_export(variant, scanner, network, data.validation[0])
    searches = [search(scanner, field, data.spec) for field in data.validation]
    validation = _matched(searches, data.validation)
    threshold, notices = _threshold(variant, validation, sensitivity)
    return ValidatedVariant(variant, graph, scanner, validation, threshold, notices)


def evaluate(
    validated: ValidatedVariant, reference: ValidatedVariant, data: FieldSplit, check_image: bytes
) -> EvaluatedVariant:
    """Measures a variant on the test fields, and ranks it against `reference` without them."""
    variant, scanner, threshold = validated.variant, validated.scanner, validated.threshold
    searches = [search(scanner, field, data.spec) for field in data.test]
    tally = _matched(searches, data.test)
    score = assured_precision(validated.validation, reference.validation, data.validation)
    card = ModelCard(
        name=variant.name,
        description=variant.description,
        backend="vision",
        cutoff=threshold,
        validation_score=score,
        figures=tally.figures_at(threshold) | _ranking_figures(searches, data.test),
        operations=_operations(variant, data.spec),
        settings={STEP_SETTING: variant.step_pixels},
    )
    inputs = {"image": np.frombuffer(check_image, np.uint8), "synthetic": np.ones(1, np.uint8)}
    outputs = {"outputs": check_outputs(scanner, data.spec, check_image)}
    return EvaluatedVariant(
        Model(card, validated.graph, inputs, outputs), threshold, searches, tally
    )


def _operations(variant: DetectorVariant, spec: ImageSpec) -> int:
    """Counts the work for one field, so that timing noise cannot change the default model."""
    pixels = spec.width_pixels * spec.height_pixels / spec.shrink**2
    per_pixel = multiplications_per_pixel(variant.step_pixels, len(spec.labels) + BOX_OUTPUTS)
    return round(pixels * per_pixel * variant.arithmetic_cost)


def _matched(
    searches: list[FieldSearch], fields: list[BoxedField], rule: MatchRule = MatchRule.CENTRE
) -> MatchedDetections:
    return MatchedDetections(
        [each.found for each in searches], [field.boxes for field in fields], rule
    )


def _threshold(
    variant: DetectorVariant, validation: MatchedDetections, sensitivity: float | None
) -> tuple[float, list[str]]:
    """Returns the threshold, with a notice if even the lowest falls short of `sensitivity`."""
    curve = validation.curve()
    if not curve.hits.any():
        raise InputError(
            "The detector found none of the validation fields' objects: check that the boxes lie "
            "on them, or train for more --steps."
        )
    threshold = choose_threshold(curve, sensitivity)
    if threshold:
        # With no candidate below the weakest hit, a new object a little weaker would be missed.
        is_on_the_edge = threshold <= curve.thresholds[-1]
        return (threshold + LEAST_SCORE) / 2 if is_on_the_edge else threshold, []
    return LEAST_SCORE, [
        f"{variant.name} falls short of --sensitivity: at its lowest threshold it finds "
        f"{curve.sensitivity[-1]:.1%} of the validation fields' objects."
    ]


def _ranking_figures(searches: list[FieldSearch], fields: list[BoxedField]) -> dict[str, Figure]:
    figures = {
        "average_precision": _matched(searches, fields).average_precision(),
        "average_precision_iou50": _matched(searches, fields, MatchRule.IOU_50).average_precision(),
        "refusal_rate": wilson(sum(each.refused for each in searches), len(searches)),
    }
    positives = [each.on_objects for each in searches]
    negatives = [each.on_background for each in searches]
    if any(map(len, negatives)):  # objects can fill a field
        figures["patch_auroc"] = patch_auroc(positives, negatives)
    return figures


def _check_export(
    variant: DetectorVariant, scanner: Scanner, network: DetectorNetwork, field: BoxedField
) -> None:
    """Raises `ModelError` unless one pass of the graph matches the network, window by window."""
    rgb, background = field.picture.rgb, field.appearance.background
    outputs = scanner.scan(rgb, background).outputs
    size = rgb.height + WINDOW_PIXELS, rgb.width + WINDOW_PIXELS
    canvas = network_input(rgb, background, WINDOW_PIXELS // 2, size)
    places = np.random.default_rng(0).integers(outputs.shape[1:], size=(_CHECKED_WINDOWS, 2))
    corners = places * variant.step_pixels
    windows = np.stack([canvas[y : y + WINDOW_PIXELS, x : x + WINDOW_PIXELS] for y, x in corners])
    error = np.sqrt(np.square(outputs[:, *places.T].T - network.judge(windows)).mean())
    if not error <= variant.tolerance:
        raise ModelError(
            f"OpenVINO's {variant.name} model is off by {error:.2g} from the trained network, so "
            "nothing was saved: try another release of OpenVINO."
        )
