"""`verify` on a folder of annotated fields."""

import json
import shutil
from dataclasses import replace

import pytest
from PIL import Image

import labwatt
from labwatt.bundle.draft import Draft
from labwatt.bundle.store import Store
from labwatt.cli.demo.smears import LABEL, draw_smears
from labwatt.core.errors import InputError
from labwatt.training.detector.annotations.annotated import folder_checksum
from labwatt.training.detector.dataset import annotations_in
from tests.support import servers
from tests.support.bundles import add_version
from tests.support.detector import TASK, trained_detector

FIELDS = 10


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return trained_detector(tmp_path_factory)


@pytest.fixture
def site(tmp_path):
    draw_smears(tmp_path / "site", FIELDS, seed=7)
    return tmp_path / "site"


def verify(folder, store, **options):
    return labwatt.verify(folder, task=TASK, models=store, only="coarse", **options)


def boxed(folder, pattern="*.xml"):
    return sum(path.read_text().count("<object>") for path in folder.glob(pattern))


def test_the_counts_are_those_of_ordinary_use(detector, site):
    shutil.copy(site / "synthetic-000.jpg", site / "copy.jpg")
    shutil.copy(site / "synthetic-000.xml", site / "copy.xml")
    result = verify(site, detector.store)
    (site / "copy.jpg").unlink()
    (site / "copy.xml").unlink()

    assert (result.field_count, result.object_count) == (FIELDS, boxed(site))
    assert result.passed
    counts, figures = result.models[0].counts_of(0), result.models[0].figures
    reported = labwatt.detect(site, task=TASK, models=detector.store, model="coarse").totals
    assert counts.found + counts.false_positives == reported.objects[LABEL]
    assert figures["sensitivity"].value == pytest.approx(counts.found / boxed(site))
    assert figures["average_precision"].value > 0.9


def test_refused_fields_are_counted_and_their_objects_are_missed(detector, site, tmp_path):
    for name in ("synthetic-000.jpg", "synthetic-002.jpg"):
        (site / name).write_bytes(b"")
    dark = site / "synthetic-001.jpg"
    Image.new("RGB", Image.open(dark).size).save(dark)
    command = ["verify", site, "--task", TASK, "--models", detector.store, "--only", "coarse"]
    ran = servers.labwatt(*command, "--json", check=False, cwd=tmp_path)

    assert ran.returncode == 3, ran.stderr
    [model] = json.loads(ran.stdout)["models"]
    assert model["figures"]["refusal_rate"]["value"] == 3 / FIELDS
    assert "refusal rate at most 0.05: 0.300" in model["failed_checks"]
    refused = [field for field in model["discordant_fields"] if field["refusal"]]
    assert sum(field["missed"] for field in refused) == boxed(site, "*-00[012].xml")
    page = (tmp_path / f"verify-{TASK}-1.html").read_text()
    assert "No model meets" in page and dark.name in page


def test_each_limit_is_held_against_its_bound(detector, site):
    limits = {"min_sensitivity": 1, "min_average_precision": 1, "max_false_positives": 0}
    failed = verify(site, detector.store, **limits).models[0].failed_checks
    expected = ["average_precision", "sensitivity", "false_positives_per_field"]
    assert [check.figure for check in failed] == expected


def test_the_training_report_has_the_checksum_of_its_folder(detector):
    [sha256] = folder_checksum(detector.smears, annotations_in(detector.smears, [])).values()
    assert sha256 in (detector.store / TASK / "1" / "report.html").read_text()


def test_objects_that_nobody_boxed_fail_as_false_positives(detector, site):
    for path in sorted(site.glob("*.xml"))[1:]:
        path.write_text("<annotation/>")
    failed = verify(site, detector.store, min_average_precision=0).models[0].failed_checks
    assert [check.figure for check in failed] == ["false_positives_per_field"]


def test_training_fields_are_recognised_in_another_file_format(detector, site):
    for path in sorted(detector.smears.glob("*.jpg"))[:10]:
        Image.open(path).save(site / f"old-{path.stem}.png")
        shutil.copy(path.with_suffix(".xml"), site / f"old-{path.stem}.xml")
    with pytest.raises(InputError, match=r"trained on \d+ of these 20 fields \(old-"):
        verify(site, detector.store)


def test_a_label_that_is_spelt_otherwise_never_passes_for_background(detector, site):
    for path in site.glob("*.xml"):
        path.write_text(path.read_text().replace(f"<name>{LABEL}<", "<name>AFB<"))
    with pytest.raises(InputError, match=r"label .AFB."):
        verify(site, detector.store)
    assert verify(site, detector.store, labels="AFB").object_count == boxed(site)


def test_a_version_that_finds_less_fails_against_the_earlier_one(detector, site, tmp_path):
    store, bundle = Store(shutil.copytree(detector.store, tmp_path / "models")), detector.bundle
    manifest, model = bundle.manifest, bundle.model("coarse")
    blind = replace(model, card=model.card.model_copy(update={"cutoff": 1.0}))
    store.add(Draft(TASK, manifest.spec, [blind], store.profile(bundle), manifest.floor, ""), "")

    result = verify(site, store.root, version=2, against=1)
    [judged] = result.models
    assert judged.verdict("sensitivity") == "worse"
    assert judged.changes["sensitivity"].change.value < -0.8
    assert "not clearly below version 1's" in [check.demand for check in judged.failed_checks]
    assert "Against version 1" in result.html()
    assert (
        verify(site, store.root, version=1, against=2).models[0].verdict("sensitivity") == "better"
    )


def test_options_of_the_other_kind_of_task_are_refused(detector, site, tmp_path):
    with pytest.raises(InputError, match="is a detector: leave out --min-specificity"):
        verify(site, detector.store, min_specificity=0.9)
    add_version(tmp_path / "tables")
    table = {"task": "uti", "models": tmp_path / "tables"}
    with pytest.raises(InputError, match="not a detector: leave out --max-false-positives"):
        labwatt.verify("unread.csv", target="culture", max_false_positives=1, **table)
    with pytest.raises(InputError, match="--target is missing"):
        labwatt.verify("unread.csv", **table)
