"""A rough pass with exact patches gives the boxes of a whole exact pass."""

import numpy as np
import pytest

from labwatt.backends.vision import picking
from labwatt.backends.vision.scanner import Scanner
from labwatt.backends.vision.screening import TRUSTED_ERROR_LOGITS, Screener
from labwatt.bundle.store import Store
from labwatt.imaging.appearance import appearance_of
from tests.support.detector import negative_smear, new_smear
from tests.support.released import released_store

FIELD, _ = new_smear()
BACKGROUND = appearance_of(FIELD).background


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return Store(released_store(tmp_path_factory.mktemp("released"))).bundle("rods", "1")


class Screening:
    """A screener whose rough pass is off by a known amount, on any processor."""

    def __init__(self, bundle, model="full", error=0.0):
        graph, spec = bundle.model(model).graph, bundle.manifest.spec
        step = bundle.cards[model].settings["step_pixels"]
        self.reference, exact = (Scanner(graph, spec, step, "CPU") for _ in range(2))
        self.screener, self.passes = Screener(graph, spec, exact), []
        exact.scan_canvas = self._recorded("exact", 0)
        self.screener._rough.scan_canvas = self._recorded("rough", error)

    def _recorded(self, name, error):
        def scan_canvas(canvas, size):
            self.passes.append(name)
            scan = self.reference.scan_canvas(canvas, size)
            scan.outputs[:] += error
            return scan

        return scan_canvas

    def passes_for(self, image, threshold=0.5):
        """Checks the boxes, and returns the passes that it took to find them."""
        self.passes.clear()
        found = picking.peaks(self.screener.scan(image, BACKGROUND, threshold), threshold)
        expected = picking.peaks(self.reference.scan(image, BACKGROUND), threshold)
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)
        np.testing.assert_allclose(found.corners, expected.corners, atol=1e-3)
        return self.passes


@pytest.mark.parametrize("model", ["full", "coarse"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_every_box_is_exact_even_at_the_threshold_or_the_edge(bundle, model, sign, monkeypatch):
    monkeypatch.setattr("labwatt.backends.vision.screening._MOST_PATCHED_SHARE", 100)
    screening = Screening(bundle, model, sign * 0.99 * TRUSTED_ERROR_LOGITS)
    boxes = picking.peaks(screening.reference.scan(FIELD, BACKGROUND), 0.02)
    assert len(boxes) >= 3
    for score in boxes.scores[:6]:
        assert screening.passes_for(FIELD, score - 1e-4) == ["rough"]
    x, y = boxes.centres[0].astype(int)
    for corners in [(x, y, x + 200, y + 150), (x - 200, y - 150, x, y)]:
        assert screening.passes_for(FIELD.crop(corners), 0.05) == ["rough"]


def test_an_empty_field_takes_only_the_rough_pass(bundle):
    assert Screening(bundle).passes_for(negative_smear(0)) == ["rough"]


@pytest.mark.parametrize("error", [1.1 * TRUSTED_ERROR_LOGITS, np.nan])
def test_a_rough_pass_that_is_too_rough_is_not_trusted(bundle, error, monkeypatch):
    monkeypatch.setattr("labwatt.backends.vision.screening._MOST_PATCHED_SHARE", 100)
    screening = Screening(bundle, error=error)
    assert not screening.screener.is_trusted_on(FIELD, BACKGROUND)
    assert screening.passes_for(FIELD) == ["rough", "exact"]


def test_a_run_of_crowded_fields_goes_without_a_rough_pass_until_they_thin_out(bundle):
    screening = Screening(bundle)
    for _ in range(3):
        assert screening.passes_for(FIELD, threshold=0) == ["rough", "exact"]
    assert screening.passes_for(FIELD, threshold=0) == ["exact"]
    sparse = [list(screening.passes_for(negative_smear(0))) for _ in range(3)]
    assert sparse == [["exact"], ["exact"], ["rough"]]


def test_a_field_that_is_narrower_than_a_patch(bundle):
    assert Screening(bundle).passes_for(FIELD.crop((0, 0, 20, 200)), 0.01)[-1] == "exact"
