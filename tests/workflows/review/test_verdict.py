"""What a monthly job is told."""

import pytest

import labwatt
from tests.support.audit_log import cohort
from tests.support.bundles import TASK


@pytest.mark.parametrize(
    ("table", "limits", "verdict", "finding"),
    [
        ((80, 20, 90, 10), {}, "passed", "No figure is clearly worse"),
        ((7, 5, 45, 5), {}, "passed", "No figure is clearly worse"),
        ((70, 50, 450, 50), {}, "alarm", "fails on sensitivity: 0.583 is clearly below"),
        ((16, 4, 18, 2), {"min_sensitivity": 0.9}, "passed", "No figure is clearly worse"),
        ((160, 40, 18, 2), {"min_sensitivity": 0.9}, "alarm", "clearly below the limit of 0.9"),
        ((0, 3, 45, 5), {}, "inconclusive", "too few (50 'negative', 3 'positive')"),
    ],
)
def test_only_a_clear_fall_raises_the_alarm(log, review, table, limits, verdict, finding):
    scores, outcomes = cohort(*table)
    log.add(scores)
    result = review(outcomes, **limits)
    assert result.verdict == verdict
    assert finding in result.findings[0]


def test_nothing_matched_or_answered_does_not_pass(log, review):
    log.add(cohort(16, 4, 18, 2)[0])
    assert review({"other": "positive"}).findings[0].startswith("No answer has an outcome")
    assert review([]).verdict == "inconclusive"
    empty = review({"S1": "positive"}, since="2027-01-01")
    assert empty.verdict == "inconclusive"
    assert "has no answer of uti to count" in empty.html()


def test_a_good_year_does_not_hide_a_bad_month(log, review):
    good, outcomes = cohort(900, 100, 900, 100)
    bad, late_outcomes = cohort(15, 35, 45, 5, prefix="L")
    log.add(good, "2026-05-01T00:00Z")
    log.add(bad, "2026-07-01T00:00Z")
    result = review(outcomes | late_outcomes)
    [finding] = result.findings
    assert "sensitivity in its last 30 days with outcomes: 0.300" in finding
    assert [month.answered for month in result.months.values()] == [2000, 100]
    assert "Each month with its 95% interval" in result.html()


def test_outcomes_that_stopped_coming_do_not_pass(log, review):
    scores, outcomes = cohort(80, 20, 90, 10)
    log.add(scores, "2026-01-01T00:00Z")
    log.add({"late": 0.9}, "2026-07-01T00:00Z")
    assert "No answer of the last 90 days" in review(outcomes).findings[0]


def test_refusals_are_judged_without_outcomes(log, store):
    log.add(cohort(16, 4, 18, 2)[0])
    options = {"task": TASK, "models": store, "audit_dir": log.folder}
    log.add({f"R{n}": "suspect_unit" for n in range(10)})
    assert "fails on refusal rate: 0.200" in labwatt.review(**options).findings[0]
    with pytest.raises(labwatt.InputError, match="go together"):
        labwatt.review(target="Culture", **options)


def test_culturing_mostly_flagged_specimens_does_not_hide_misses(log, review):
    scores, outcomes = cohort(200, 200, 1500, 100)
    log.add(scores)
    cultured = [each for n, each in enumerate(scores) if scores[each] > 0.5 or n % 10 == 0]
    result = review({each: outcomes[each] for each in cultured})
    assert result.figures["sensitivity"].value == pytest.approx(200 / 220)
    corrected = result.overall.corrected_figures
    assert corrected["sensitivity"].value == pytest.approx(0.5)
    assert corrected["specificity"].value == pytest.approx(1500 / 1600)
    assert "fails on sensitivity: 0.500" in result.findings[0]
    assert "100% of the answers 'positive' have an outcome, but 10%" in result.notices[0]
    assert "Sensitivity, corrected" in result.html()


def test_culturing_only_flagged_specimens_gives_no_sensitivity(log, review):
    scores, outcomes = cohort(200, 200, 1500, 100)
    log.add(scores)
    result = review({each: outcomes[each] for each in scores if scores[each] > 0.5})
    assert result.verdict == "inconclusive"
    assert result.figures.keys() == {"ppv", "positive_rate", "refusal_rate"}
    assert "confirm a random sample" in result.html()


def test_a_gap_between_the_sexes_is_shown(log, review):
    women, of_women = cohort(95, 5, 90, 10, prefix="F")
    men, of_men = cohort(10, 20, 90, 10, prefix="M")
    log.add(women | men)
    rows = [(each, outcome, each[0]) for each, outcome in (of_men | of_women).items()]
    table = [("X", "positive", "F"), *rows], ("Accession", "Culture", "Sex")
    result = review(*table)
    [gap] = result.summary()["gaps"]
    assert (gap["figure"], gap["value"]) == ("sensitivity", pytest.approx(1 / 3))
    assert (result.verdict, review(*table, max_gap=0.1).verdict) == ("passed", "alarm")


def test_a_table_of_only_the_positive_cultures_is_not_taken_for_uneven_follow_up(log, review):
    scores, outcomes = cohort(80, 20, 900, 100)
    log.add(scores)
    result = review({each: outcome for each, outcome in outcomes.items() if outcome == "positive"})
    assert (result.verdict, result.figures["sensitivity"].value) == ("inconclusive", 0.8)
    assert "0 'negative', 100 'positive'" in result.findings[0]


def test_a_laboratory_that_has_stopped_culturing_negatives_does_not_pass(log, review):
    scores, outcomes = cohort(80, 20, 900, 100)
    late, late_outcomes = cohort(40, 10, 450, 50, prefix="L")
    log.add(scores, "2026-05-01T00:00Z")
    log.add(late, "2026-07-01T00:00Z")
    flagged = {each: late_outcomes[each] for each in late if late[each] > 0.5}
    assert "Some answers get no outcomes" in review(outcomes | flagged).findings[0]
