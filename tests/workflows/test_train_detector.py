import numpy as np
import onnx
import pytest
from PIL import Image

import labwatt
from labwatt.bundle.store import Store
from labwatt.cli.demo.smears import LABEL, draw_smears
from labwatt.core.errors import InputError
from tests.support.bundles import add_version
from tests.support.detector import TASK, trained_detector


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return trained_detector(tmp_path_factory)


def train(folder, out, **options):
    labwatt.train_detector(folder, task="eggs", out=out, **options)
    return Store(out).bundle("eggs", "1")


def test_every_variant_is_evaluated_and_profiled(detector):
    bundle = detector.bundle
    assert list(bundle.cards) == ["full", "shared", "int8", "coarse"]
    assert bundle.training_profile().costs.keys() == bundle.cards.keys()
    for card in bundle.cards.values():
        assert card.figures["average_precision"].value > 0.9
        assert card.figures["patch_auroc"].value > 0.99
        onnx.checker.check_model(bundle.model(card.name).graph, full_check=True)
    assert (detector.spec.width_pixels, detector.spec.height_pixels) == (384, 288)


def test_shared_weights_fit_in_30_kb(detector):
    assert detector.bundle.graph_bytes("shared") <= 30_000


def test_the_report_leads_with_whole_fields_and_shows_some(detector):
    page = detector.bundle.report_path.read_text()
    assert page.index("Average precision, by centre") < page.index("Patch AUROC")
    assert page.count("data:image/jpeg") == 6


def test_a_few_validation_fields_leave_the_full_model_as_the_default(detector):
    assert detector.bundle.manifest.default_model == "full"
    work = {name: card.operations for name, card in detector.bundle.cards.items()}
    assert work["int8"] < work["coarse"] < work["full"] == work["shared"]


def test_fine_tuning_starts_from_the_other_detector(detector, tmp_path, capsys):
    draw_smears(tmp_path / "test", 3, seed=6)
    Image.new("RGB", (384, 288)).save(tmp_path / "test" / "synthetic-001.jpg")
    marked_up = "<b>egg"
    for image in [*draw_smears(tmp_path / "few", 12, seed=5), *tmp_path.glob("test/*.jpg")]:
        boxes = image.with_suffix(".xml")
        boxes.write_text(boxes.read_text().replace(LABEL, "&lt;b>egg"))
    options = {"quick": True, "steps": 30, "sensitivity": 0.5, "init_from": detector.store}
    options["verbose"] = True
    bundle = train(tmp_path / "few", tmp_path / "models", test=tmp_path / "test", **options)
    refusals = "refuse 1 of the 3 test fields, 1 with objects and 0 without: 1 dark"
    assert refusals in capsys.readouterr().err
    before, after = (np.load(b.folder / "weights.npz")["arr_9"] for b in (detector.bundle, bundle))
    assert 0.8 < np.corrcoef(before.ravel(), after.ravel())[0, 1] < 0.9999
    page = bundle.report_path.read_text()
    assert f"from version 1 of {TASK}" in page
    assert "a sensitivity of 50.0%" in page
    assert bundle.manifest.spec.labels == (marked_up,)
    assert marked_up not in page


def test_init_from_must_name_one_detector(detector, tmp_path):
    add_version(tmp_path)
    with pytest.raises(InputError, match="holds 0 detectors"):
        train(detector.smears, tmp_path, init_from=tmp_path)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("labwatt.training.detector.options.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"labwatt\[vision-training\]"):
        train(tmp_path, tmp_path)
