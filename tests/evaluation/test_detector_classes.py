"""A detector's common class cannot hide a rare one that it misses."""

import numpy as np

from labwatt.evaluation.acceptance import Acceptance
from labwatt.evaluation.detection import MatchedDetections
from labwatt.evaluation.detector_acceptance import DetectorLimits
from labwatt.imaging.boxes import Boxes
from labwatt.reports.detector_verification import DetectorVerification, VerifiedDetector
from labwatt.reports.marked_field import MarkedField
from labwatt_client import pb

CLASSES = ["cell", "parasite", "never boxed"]
# Each of ten fields has nine cells, which are found, and a parasite, which is not.
CORNERS = np.float32([[10 * each, 0, 10 * each + 8, 8] for each in range(10)])
TRUTH = Boxes(CORNERS, np.array([0] * 9 + [1]), np.ones(10, np.float32))
MATCHED = MatchedDetections([TRUTH[:9]] * 10, [TRUTH] * 10)


def test_a_limit_on_sensitivity_holds_for_each_class():
    assert MATCHED.figures_at(0.5)["sensitivity"].low > 0.8
    limits = DetectorLimits(Acceptance(min_sensitivity=0.8), None, None)
    cells, parasites = limits.class_checks(MATCHED, 0.5, CLASSES)
    assert cells.passed and not parasites.passed
    assert str(parasites) == "sensitivity for 'parasite', lower bound at least 0.8: 0.000"


def test_a_class_that_is_mostly_missed_is_named():
    model = VerifiedDetector(
        model=pb.Model(name="full"),
        checks=[],
        figures={},
        matched=MATCHED,
        fields=[MarkedField("field", None, TRUTH, TRUTH[:9])] * 10,
        refusal_by_field={},
    )
    task = pb.Task(classes=CLASSES)
    verification = DetectorVerification(
        task=task, models=[model], against=None, source="", provenance=None, notices=[]
    )
    assert "full finds only 0 of the 10 that are 'parasite'." in repr(verification)
