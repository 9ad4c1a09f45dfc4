import pytest

from labwatt.evaluation.detection import MatchedDetections
from tests.support.detector import boxes

variants = pytest.importorskip("labwatt.training.detector.variants")

OBJECTS = [[0, 0, 10, 10], [20, 0, 30, 10]]


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (boxes([*OBJECTS, [50, 50, 60, 60]], [0.95, 0.9, 0.3]), 0.6),
        (boxes(OBJECTS, [0.95, 0.9]), 0.455),
    ],
    ids=["above a false alarm", "with no false alarm"],
)
def test_the_threshold_leaves_room_below_the_weakest_hit(found, expected):
    validation = MatchedDetections([found], [boxes(OBJECTS)])
    threshold, _ = variants._threshold(variants.VARIANTS[0], validation, None)
    assert threshold == pytest.approx(expected)
