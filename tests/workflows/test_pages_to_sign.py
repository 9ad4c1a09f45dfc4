"""Subgroups, comparisons and records, from a file to the page, in training and in `verify`."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest

import labwatt
from labwatt.bundle.store import Store
from tests.support.servers import labwatt as run

TASK = "uti"
HEADLINE = "The overall figures do not hold for every group of patients."


def specimens(seed, count=400, blind_in_men=False):
    """Returns cultures that WBC predicts, except perhaps in men. Sex and ward are no inputs."""
    random = np.random.default_rng(seed)
    positive, male = random.random(count) < 0.4, random.random(count) < 0.25
    raised = positive & ~male if blind_in_men else positive
    columns = {
        "Specimen ID": [f"U{seed}-{number}" for number in range(count)],
        "Collected": np.datetime64("2026-03-01") + np.arange(count) % 30,
        "Sex": np.where(male, "M", "F"),
        "Ward": random.choice(["<b>ICU</b>", "Clinic"], count),
        "WBC": random.normal(30 + 20 * raised, 7).round(2),
        "Noise": random.normal(50 + 4 * positive, 7).round(2),
        "Culture": np.where(positive, "positive", "negative"),
    }
    return pd.DataFrame(columns).astype({"Collected": str})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "site.csv"
    specimens(1, blind_in_men=True).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def trained(site):
    """Version 1 reads WBC, and version 2 only the noise."""
    common = {"task": TASK, "target": "Culture", "out": site.parent / "models", "only": "lr"}
    first = labwatt.train(specimens(0), test=site, drop="Sex,Ward", by="Ward", quick=True, **common)
    labwatt.train(specimens(0), test=specimens(2), drop="Sex,Ward,WBC", quick=True, **common)
    return first


def verify(trained, table, **options):
    return labwatt.verify(table, task=TASK, target="Culture", models=trained.store, **options)


def test_training_shows_a_gap_first_and_says_what_it_did(trained, site):
    [gap] = trained.gaps
    report = trained.report.read_text()
    assert "where Sex is male" in gap and f"GAP: {gap}" in repr(trained)
    assert report.index(HEADLINE) < report.index("<h2>") < report.index("Signatures")
    assert report.index("Signatures") < report.index("Timing")
    manifest = Store(trained.store).bundle(TASK, "1").manifest
    for fact in (
        hashlib.sha256(site.read_bytes()).hexdigest(),
        manifest.sha256_by_file["graphs/lr.onnx"],
        "--by Ward",
        "Sex, Ward (as --drop says)",
        "Collected: 2026-03-01 to 2026-03-30",
        "&lt;b&gt;ICU&lt;/b&gt;",
    ):
        assert fact in report
    assert "U1-" not in report and "U0-" not in report


def test_a_report_has_its_own_versions_number(trained):
    for version in "1", "2":
        report = Store(trained.store).bundle(TASK, version).report_path.read_text()
        assert f"<h1>uti, version {version}</h1>" in report


def test_a_gap_is_shown_everywhere_but_fails_only_a_limit_on_it(trained, site, tmp_path):
    page = tmp_path / "page.html"
    where = "--models", trained.store, "--page", page
    arguments = "verify", site, "--task", TASK, "--target", "Culture", *where
    shown = run(*arguments).stdout
    assert "meets, with a GAP" in shown and trained.gaps[0] in shown
    assert HEADLINE in page.read_text() and "Every model meets" not in page.read_text()

    limited = run(*arguments, "--json", "--max-gap", "0.2", check=False)
    summary = json.loads(limited.stdout)
    assert (limited.returncode, summary["passed"]) == (3, False)
    assert [(gap["column"], gap["level"]) for gap in summary["gaps"]] == [("Sex", "male")]
    assert summary["sha256"] == Store(trained.store).bundle(TASK, "1").id.sha256


def test_trainings_gap_reaches_promote_and_a_site_too_small_to_show_it(trained):
    [gap] = trained.gaps
    promotion = labwatt.promote(trained.store, TASK, 1, dry_run=True)
    assert f"GAP in the training of version 1: {gap}" in promotion.notices
    small = verify(trained, specimens(4, count=30, blind_in_men=True))
    assert (small.gaps, small.summary()["bundle_gaps"]) == ([], [gap])
    assert gap in repr(small) and gap in small.html()


def test_a_site_whose_cases_all_miss_the_grey_zone_fails_on_ruling_out(tmp_path):
    """Half of its cases read as low as any negative, and the plain sensitivity hides that."""
    options = {"task": TASK, "target": "Culture", "only": "lr", "drop": "Sex,Ward,Noise"}
    noisy = specimens(5, 800).assign(WBC=lambda rows: (rows["WBC"] + 2 * rows["Noise"]).round(2))
    zoned = labwatt.train(noisy, out=tmp_path, grey_zone="0.95,0.95", quick=True, **options)
    site = specimens(6)
    is_found = (site["Culture"] == "positive") & (site.index % 2 == 0)
    site["WBC"] = np.where(is_found, 185, 105) + site["Noise"] / 100
    [model] = verify(zoned, site, min_auroc=0.5).models
    assert model.figures["indeterminate_rate"].value == 0
    assert [check.figure for check in model.failed_checks] == ["rule_out_sensitivity"]


def test_subgroups_and_discordant_specimens_match_the_answers(trained):
    table = specimens(3)
    table.loc[:9, "Culture"] = "pending"
    table["WBC"] = table["WBC"].astype(object).where(table.index != 20, "cloudy").astype(str)
    wards = table[["Specimen ID", "Culture", "Ward"]][::-1]
    inputs = table.drop(columns=["Culture", "Ward"])
    result = verify(trained, inputs, outcomes=wards, by="ward", max_gap=0.1)

    table["label"] = labwatt.predict(inputs, task=TASK, models=trained.store)["label"]
    known = table[10:].assign(right=lambda rows: rows["label"].fillna("") == rows["Culture"])
    expected = known[known["Culture"] == "positive"].groupby("Ward")["right"].mean()
    groups = [each for each in result.models[0].performance.subgroups if each.column == "Ward"]
    assert {each.level: each.figures["sensitivity"].value for each in groups} == dict(expected)
    wrong = set(known["Specimen ID"][~known["right"]])
    assert {each.id for each in result.discordant()} == wrong > {"U3-20"}
    page = result.html()
    assert all(f"<li>{specimen_id} " in page for specimen_id in wrong)
    assert (result.passed, result.gaps, HEADLINE in page) == (True, [], False)


def test_a_worse_version_fails_against_the_old_one_and_a_better_one_passes(trained):
    worse = verify(trained, specimens(3), version=2, against=1)
    better = verify(trained, specimens(3), against=2)
    assert (worse.passed, better.passed) == (False, True)
    assert "below version 1's on the same specimens" in repr(worse)
    old, new = better.models[0], worse.models[0]
    against = worse.summary()["models"][0]["against"]
    assert against["changed"] == (old.answers.called != new.answers.called).sum()
    assert against["changes"]["auroc"]["old"] == old.figures["auroc"].value
    assert "no longer right" in worse.html()


@pytest.mark.parametrize(
    ("options", "advice"),
    [({"against": 1}, "with itself"), ({"by": "Wart"}, "lacks"), ({"max_gap": 0.1}, "no groups")],
)
def test_mistakes(trained, options, advice):
    with pytest.raises(labwatt.InputError, match=advice):
        verify(trained, specimens(3).drop(columns="Sex"), **options)
