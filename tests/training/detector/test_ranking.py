from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from labwatt.bundle.draft import DEFAULT_MARGIN
from labwatt.bundle.manifest import ModelCard
from labwatt.evaluation.detection import MatchedDetections
from labwatt.imaging.images import Picture
from labwatt.training.detector.fields import BoxedField
from labwatt.training.detector.ranking import assured_precision, chance_precision, detector_floor
from tests.support.detector import boxes

PICTURE = Picture(Image.new("RGB", (640, 640)), (640, 640))
OBJECTS = [[left, 0, left + 40, 80] for left in range(0, 640, 80)]
NOWHERE = [0, 300, 40, 340]


def fields(count):
    return [BoxedField(Path("a.png"), b"", PICTURE, None, boxes(OBJECTS))] * count


def tally(found):
    return MatchedDetections(found, [boxes(OBJECTS)] * len(found))


def is_as_good(cheaper, full):
    reference, some = tally(full), fields(len(full))
    least = assured_precision(reference, reference, some) - DEFAULT_MARGIN
    return assured_precision(tally(cheaper), reference, some) >= least


def test_a_tie_counts_only_on_enough_objects():
    assert not is_as_good([boxes(OBJECTS)] * 5, [boxes(OBJECTS)] * 5)
    assert is_as_good([boxes(OBJECTS)] * 40, [boxes(OBJECTS)] * 40)


def test_a_lead_that_may_be_luck_does_not_count():
    good, poor = boxes(OBJECTS), boxes(OBJECTS[:4])
    cheaper, full = [good] * 21 + [poor] * 19, [poor] * 20 + [good] * 20
    assert tally(cheaper).mean_average_precision() > tally(full).mean_average_precision()
    assert not is_as_good(cheaper, full)


def is_admitted(found, threshold=0.5):
    results = tally(found)
    figures = results.figures_at(threshold) | {"average_precision": results.average_precision()}
    card = ModelCard(
        name="full",
        description="",
        backend="vision",
        cutoff=threshold,
        validation_score=1,
        figures=figures,
    )
    assert figures["average_precision"].low > 0
    return detector_floor([card], fields(len(found))).admits(card)


def test_chance_is_the_share_that_boxes_cover():
    assert chance_precision(fields(3)) == pytest.approx(8 * 40 * 80 / 640**2)


def test_a_detector_that_marks_places_at_random_is_below_the_floor():
    rng = np.random.default_rng(0)
    places, scores = rng.uniform(0, 600, (20, 100, 2)), np.linspace(1, 0.5, 100).tolist()
    assert not is_admitted([boxes(np.hstack([each, each + 10]), scores) for each in places])


def test_a_detector_that_finds_nothing_at_its_threshold_is_below_the_floor():
    found = [boxes([*OBJECTS, NOWHERE], [0.3] * 9)] * 10
    assert is_admitted(found, threshold=0.2)
    assert not is_admitted(found, threshold=0.5)
