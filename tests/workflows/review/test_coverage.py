"""A review says when drift could not have shown."""

from datetime import timedelta

import pytest

import labwatt
from tests.support.audit_log import PastLog
from tests.support.bundles import TASK, add_version
from tests.support.drift import MONDAY, days_of, save_days, trained_fields


@pytest.fixture
def review_of(tmp_path):
    """Reviews ten weeks of 50 answers a day, with no outcomes and with these days' counts."""
    bundle = add_version(tmp_path / "models", fields=trained_fields())
    log = PastLog(tmp_path / "audit", tmp_path / "models")
    calls = []
    for day in range(70):
        answers = {f"D{day}S{n}": 0.1 for n in range(50)}
        calls.append(log.call(answers, f"{MONDAY + timedelta(day)}T12:00Z"))
    log.write(*calls)

    def review_of(days, **period):
        save_days(log.folder, bundle, days)
        return labwatt.review(task=TASK, models=tmp_path / "models", audit_dir=log.folder, **period)

    return review_of


def test_counts_that_cover_the_answers_need_no_remark(review_of):
    # A restart each day loses a few specimens.
    result = review_of(days_of(70, a_day=41))
    assert result.findings == ["No outcomes were given, so accuracy is not judged."]
    assert (result.verdict, result.drift.notices) == ("passed", [])
    page = result.html()
    assert "Answered positive" in page and "Sensitivity" not in page and "Signatures" in page


@pytest.mark.parametrize(
    ("counted_days", "words"),
    [
        (0, "0 of the 3,500 specimens scored since 2030-01-07"),
        (40, "0 of the 1,400 specimens scored since 2030-02-18"),
    ],
)
def test_counts_that_are_absent_or_have_stopped_do_not_pass(review_of, counted_days, words):
    result = review_of(days_of(counted_days))
    assert result.verdict == "inconclusive"
    assert words in result.drift.notices[-1] and words in result.html()


def test_a_drift_that_is_over_is_among_the_findings(review_of):
    result = review_of(days_of(20) + days_of(20, seed=2, wbc_times=4) + days_of(30, seed=3))
    assert result.verdict == "passed"
    assert "'wbc' drifted for a time" in result.findings[-1]
