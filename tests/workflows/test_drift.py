import json
import shutil
from datetime import timedelta

import numpy as np
import pytest
from scipy import stats

from labwatt.bundle.store import Store
from labwatt.evaluation.drift.rule import DailyShares, drift_scores
from labwatt.evaluation.drift.shares import WatchList
from labwatt.lab.schema import Field, FieldBins
from labwatt.reports.drift import _grades
from labwatt.workflows.drift import find_drift
from tests.support.bundles import TASK, add_version
from tests.support.drift import MONDAY, days_of, save_days, specimens, trained_fields


def day(number):
    return MONDAY + timedelta(number)


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """Version 1 has bins, 2 has only percentiles, and 3 has bins from a large training set."""
    folder = tmp_path_factory.mktemp("models")
    kinds = trained_fields(), trained_fields(has_bins=False), trained_fields(50_000)
    return [add_version(folder, fields=fields) for fields in kinds]


@pytest.fixture
def review(bundles, tmp_path):
    def review(days=(), version=1, **period):
        save_days(tmp_path, bundles[version - 1], days)
        return find_drift(Store(bundles[0].folder.parents[1]), TASK, tmp_path, **period)

    return review


def episodes(report):
    return [each for version in report.summary()["versions"] for each in version["episodes"]]


@pytest.mark.parametrize("version", [1, 2])
def test_an_unchanged_laboratory_has_no_drift(review, version):
    report = review(days_of(120), version)
    assert report.lines()[0] == f"No field drifted in the 6,000 specimens of version {version}."
    assert not report.is_drifting


@pytest.mark.parametrize(
    ("version", "changes", "field", "change"),
    [
        (1, {"wbc_times": 2.5}, "wbc", "higher"),
        (1, {"wbc_times": 0.4}, "wbc", "lower"),
        (1, {"ph_gaps": 0.5}, "ph", "more_gaps"),
        (1, {"ph_gaps": 0}, "ph", "fewer_gaps"),
        (1, {"nitrite": 0.7}, "nitrite", "mix"),
        (2, {"wbc_times": 2.5}, "wbc", "higher"),
        (2, {"wbc_times": 0.4}, "wbc", "lower"),
        (2, {"ph_gaps": 0.5}, "ph", "more_gaps"),
    ],
)
def test_a_drift_is_named_and_dated(review, version, changes, field, change):
    report = review(days_of(30) + days_of(10, seed=2, **changes), version)
    (found,) = episodes(report)
    assert (found["field"], found["change"], found["until"]) == (field, change, None)
    assert str(day(29)) <= found["since"] <= str(day(31)) <= found["noticed"] <= str(day(37))
    assert report.is_drifting and report.drifted_fields == [field]
    assert any("only percentiles" in notice for notice in report.notices) == (version == 2)


def test_the_shares_are_those_of_the_specimens(review):
    drifted = days_of(10, seed=2, wbc_times=4)
    report = review(days_of(30) + drifted)
    (found,) = episodes(report)
    edge = float(found["share_of"].removeprefix("above "))
    live, training = np.vstack(drifted)[:, 0] > edge, specimens(500, seed=0)[:, 0] > edge
    assert report.lines()[1] == (
        f"  wbc has been higher since about 2030-02-06: {live.mean():.0%} of 500 were "
        f"above {edge:g}, against {training.mean():.0%} in training."
    )


def test_a_mended_fault_is_over_within_a_week(review):
    report = review(days_of(30) + days_of(14, seed=2, wbc_times=4) + days_of(8, seed=3))
    (found,) = episodes(report)
    assert (found["since"], found["until"]) == (str(day(30)), str(day(43)))
    assert report.drifted_fields == ["wbc"] and not report.is_drifting
    assert not review(since=day(51)).drifted_fields
    assert not review(until=day(29)).drifted_fields
    assert review(since=day(43), until=day(43)).is_drifting


def test_a_trivial_shift_is_no_drift_at_a_large_volume(review):
    assert not review(days_of(14, a_day=20_000, wbc_times=1.1), version=3).drifted_fields


def test_a_weekend_of_other_patients_is_no_drift(review):
    days = []
    for week in range(8):
        days += days_of(5, seed=week, nitrite=0.14) + days_of(2, seed=100 + week, nitrite=0.7)
    assert not review(days).drifted_fields
    by_friday = review(until=day(4))
    assert by_friday.drifted_fields == ["nitrite"]
    assert "review again after 2030-01-13" in by_friday.notices[0]


def test_a_new_versions_first_specimens_do_not_end_a_drift(review, bundles, tmp_path):
    save_days(tmp_path, bundles[2], days_of(1, a_day=10, wbc_times=4), first=day(10))
    assert review(days_of(10, wbc_times=4)).drifting_fields == ["wbc"]


def test_significance_is_that_of_a_corrected_g_test():
    field = Field(name="x", kind="number", bins=FieldBins(edges=(0,), counts=(60, 40, 0)))
    watched = WatchList([field])
    scores = drift_scores(DailyShares.of(watched, {MONDAY: np.array([40, 10, 30, 0])}))
    g = stats.chi2_contingency([[60, 40], [10, 30]], lambda_="log-likelihood").statistic
    # Two shares are tested in three windows.
    assert scores.tolist() == [[pytest.approx(np.sqrt(g) / stats.norm.isf(0.001 / 6)), 0]]


def test_too_few_specimens_are_not_called_unchanged(review):
    assert "No values were counted" in review().lines()[0]
    assert "too few to show drift" in review([specimens(20, 1, wbc_times=9)]).lines()[0]


def test_counts_that_cannot_be_used_are_named_and_the_rest_are_judged(review, bundles, tmp_path):
    review(days_of(10, wbc_times=3))
    cut, later, misfit, *_ = sorted(tmp_path.glob("drift/*/*"))
    cut.write_text(cut.read_text()[:50])
    later.write_text(json.dumps(json.loads(later.read_text()) | {"format_version": 2}))
    misfit.write_text(misfit.read_text().replace('"wbc":[', '"wbc":[0,'))
    report = review()
    assert report.lines()[0] == "'wbc' drifted in the 350 specimens of version 1."
    assert all(path.name[:10] in report.notices[0] for path in (cut, later, misfit))

    # Another store's version 1 has other bins.
    add_version(other := tmp_path / "other", fields=trained_fields(100))
    assert "lacks the bundle" in find_drift(Store(other), TASK, tmp_path).lines()[-1]
    shutil.rmtree(other / TASK / "1")
    assert "lacks the bundle" in find_drift(Store(other), TASK, tmp_path).lines()[-1]


def test_a_fields_name_stays_text(tmp_path):
    name, (wbc, *others) = "<b>$x$\x1b", trained_fields()
    bundle = add_version(tmp_path / "m", fields=(wbc.model_copy(update={"name": name}), *others))
    save_days(tmp_path, bundle, days_of(3, wbc_times=4))
    report = find_drift(Store(tmp_path / "m"), TASK, tmp_path)
    assert "<svg" in (section := report.section()) and "&lt;b&gt;$x$" in section
    assert "<b>" not in section and "\x1b" not in repr(report)


@pytest.mark.parametrize(
    ("last_below", "is_higher", "said"),
    [(0, False, "none"), (1, False, "few or less"), (0, True, "few or more"), (1, True, "many")],
)
def test_the_grade_at_the_end_of_a_scale_is_named_alone(last_below, is_higher, said):
    assert _grades(("none", "few", "many"), last_below, is_higher) == said
