"""Which answers count, and which outcome each gets."""

import shutil
from datetime import date

import pytest

import labwatt
from tests.support.audit_log import PastLog, cohort
from tests.support.bundles import TASK
from tests.support.series import write_csv

POSITIVE, NEGATIVE = "positive", "negative"


def counts(result):
    """Truly negative and then truly positive, by: negative, positive, indeterminate, refused."""
    return result.overall.confusion.tolist()


def test_the_last_answer_counts_whichever_file_it_is_in(log, review):
    log.add({"A": 0.9, "B": "implausible_value", "C": 0.9}, "2026-07-02T00:00Z")
    log.add({"A": 0.1, "B": 0.9, "C": "no_data"}, "2026-07-01T00:00Z")
    log.add({"D": {"refusal": "indeterminate", "score": 0.3}, "E": 0.2})
    result = review({"A": POSITIVE, "B": POSITIVE, "C": NEGATIVE, "D": POSITIVE, "E": NEGATIVE})
    assert counts(result) == [[1, 1, 0, 0], [0, 1, 1, 1]]
    assert result.left_out == {"not the last answer": 3}
    assert result.figures["sensitivity"].value == pytest.approx(1 / 3)
    # The indeterminate answer has a probability, and the refusal has none.
    assert result.figures["auroc"].value == pytest.approx(2.5 / 4)
    summary = result.summary()
    assert [summary[key] for key in ("answered", "refused", "indeterminate")] == [5, 1, 1]


def test_only_answers_for_care_count_and_the_rest_are_accounted_for(log, review):
    log.add({"A": 0.9, "": 0.1, "n/a": 0.1})
    for purpose in ("trial", "verification", "load test", "shadow"):
        log.add({"A": 0.1}, "2026-07-16T00:00Z", purpose=purpose)
    log.add({"A": 0.1}, "2026-07-16T00:00Z", task="other")
    result = review({"A": POSITIVE, "n/a": POSITIVE, "": POSITIVE})
    assert counts(result) == [[0, 0, 0, 0], [0, 1, 0, 0]]
    others = dict.fromkeys(("trial", "verification", "load test", "shadow"), 1)
    assert result.left_out == others | {"no specimen id": 2}


def test_every_row_and_specimen_is_accounted_for(log, review):
    log.add(dict.fromkeys("ABCDE", 0.9))
    rows = [("A", "pending"), ("A", "POS"), ("A", POSITIVE), ("B", POSITIVE), ("B", NEGATIVE)]
    result = review(
        [*rows, ("C", ""), ("Z", "a word of another test"), ("", NEGATIVE), ("E", "neg")]
    )
    assert counts(result) == [[0, 1, 0, 0], [0, 1, 0, 0]]
    assert result.no_outcome == {
        "conflicting outcomes": 1,
        "no result yet": 1,
        "not in the table": 1,
    }
    assert result.unused_rows == {
        "no result yet": 2,
        "repeats an earlier row": 1,
        "conflicting outcomes": 2,
        "no answer counted in the period": 1,
        "no specimen id": 1,
    }
    assert "(2, from line 5) have different outcomes" in result.notices[0]


def test_an_unknown_outcome_of_an_answered_specimen_is_not_guessed(log, review):
    log.add({"A": 0.9, "B": 0.9})
    with pytest.raises(labwatt.InputError, match="line 3: The outcome 'mixed growth' is not"):
        review({"A": POSITIVE, "B": "mixed growth"})


@pytest.mark.parametrize(
    ("sent", "saved", "matched", "damaged"),
    [
        (["000123", "000124"], ["123", "124.0"], 2, 0),
        (["U-0012", "U13 "], ["u12", "U13"], 2, 0),
        (["0123", "00123"], ["123"], 0, 0),
        (["123456789012", "3-1"], ["1.23457E+11", "03-Jan"], 0, 2),
        (["1234567890123450", "1234567890123451"], ["1234567890123450"], 0, 1),
        (["1234567890123450", "1234567890123451"], ["1234567890123450", "1234567890123451"], 2, 0),
    ],
)
def test_an_id_that_excel_changed_matches_only_beyond_doubt(
    log, review, sent, saved, matched, damaged
):
    log.add(dict.fromkeys(sent, 0.9))
    result = review(dict.fromkeys(saved, POSITIVE))
    assert result.matched == matched
    assert result.unused_rows["id damaged by a spreadsheet"] == damaged


def numbered(*scores):
    return {str(number): score for number, score in enumerate(scores, 1)}


def test_row_numbers_of_several_files_are_no_ids(log, review):
    log.add(numbered(0.9, 0.1, 0.8, 0.2, 0.7) | {"1042": 0.9})
    log.add(numbered(0.3, 0.6, 0.4), "2026-07-16T00:00Z")
    result = review(dict.fromkeys(["1", "2", "3", "4", "5", "1042"], POSITIVE))
    assert (result.matched, result.left_out) == (1, {"row number for an id": 8})
    assert any("8 of 9 answers" in finding for finding in result.findings)


def test_one_numbered_file_may_be_corrected_and_scored_again(log, review):
    log.add(numbered(0.1, 0.1, 0.8, 0.2))
    log.add(numbered(0.9, 0.1, 0.8, 0.2), "2026-07-16T00:00Z")
    assert counts(review(dict.fromkeys("1234", POSITIVE)))[1] == [2, 2, 0, 0]


class TestAccessionNumbersThatRestartEachYear:
    HEADER = "Accession", "Culture", "Collected"
    ROWS = ("U7", POSITIVE, "2025-01-14"), ("U7", NEGATIVE, "2026-01-19")

    @pytest.fixture(autouse=True)
    def _two_years(self, log):
        log.add({"U7": 0.9}, "2025-01-15T00:00Z")
        log.add({"U7": 0.1}, "2026-01-20T00:00Z")

    def test_an_outcome_is_not_given_to_either_year_by_guess(self, review):
        result = review({"U7": POSITIVE})
        assert (result.answered, result.no_outcome) == (2, {"id used for several specimens": 2})
        assert "--dated" in result.notices[0]

    def test_dates_tell_them_apart(self, review):
        result = review(self.ROWS, self.HEADER, dated="Collected")
        assert counts(result) == [[1, 0, 0, 0], [0, 1, 0, 0]]
        result = review(self.ROWS, self.HEADER, dated="Collected", since="2026-01-01")
        assert (counts(result), result.notices) == ([[1, 0, 0, 0], [0, 0, 0, 0]], [])

    def test_one_year_is_reviewed_with_a_warning(self, review):
        result = review({"U7": NEGATIVE}, since="2026-01-01")
        assert result.matched == 1
        assert "also used long before or after this period" in result.notices[0]


@pytest.mark.parametrize(
    ("zone", "in_july"), [("UTC", "BC"), ("Europe/Berlin", "AB"), ("America/New_York", "CD")]
)
def test_days_and_months_are_those_of_the_time_zone(log, review, zone, in_july):
    times = "06-30T23:00", "07-01T01:00", "07-31T23:59:59.9", "08-01T00:00"
    for specimen_id, time in zip("ABCD", times, strict=True):
        log.add({specimen_id: 0.9}, f"2026-{time}Z")
    outcomes = dict.fromkeys(in_july, POSITIVE)
    july = review(outcomes, since=date(2026, 7, 1), until="2026-07-31", timezone=zone)
    assert (july.answered, july.matched, july.left_out) == (2, 2, {"outside the period": 2})
    month = review(outcomes, timezone=zone).months["2026-07"]
    assert (month.answered, month.matched) == (2, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"since": "01/07/2026"}, "write it as 2026-07-01"),
        ({"until": "9999-12-31"}, "--until takes a day"),
        ({"since": "2026-07-02", "until": "2026-07-01"}, "--since is after --until"),
        ({"timezone": "CEST"}, "not a time zone"),
        ({"header": ("Left", "Culture", "Right")}, "choose --id from"),
    ],
)
def test_an_unclear_option_is_refused(log, review, options, message):
    log.add({"A": 0.9})
    row = ("A", POSITIVE, "B") if "header" in options else ("A", POSITIVE)
    with pytest.raises(labwatt.InputError, match=message):
        review([row], **options)


def test_each_replica_may_have_a_folder_and_a_packed_file_is_named(log, store, review):
    PastLog(log.folder / "replica-2", store).add({"B": 0.9})
    log.add({"A": 0.9})
    (log.folder / "audit-old.jsonl.gz").touch()
    result = review({"A": POSITIVE, "B": POSITIVE})
    assert result.matched == 2
    assert "'audit-old.jsonl.gz'" in result.notices[0]


def test_a_changed_line_raises_the_alarm_and_a_torn_one_does_not(log, review):
    scores, outcomes = cohort(16, 4, 18, 2)
    path = log.write(log.call(scores), log.call({"A": 0.1}), log.call({"B": 0.1}))
    path.write_bytes(path.read_bytes()[:-30])
    result = review(outcomes)
    assert (result.verdict, result.answered) == ("passed", 41)
    assert "cut short or unreadable, and are left out (1, from line 3" in result.notices[0]

    path.write_bytes(path.read_bytes().replace(b'"id":"A"', b'"id":"X"'))
    result = review(outcomes)
    assert (result.verdict, result.answered) == ("alarm", 40)
    assert "not as they were written, and are left out (1, from line 2" in result.findings[0]

    log.add(scores, "2026-08-15T00:00Z")
    assert review(outcomes, since="2026-08-01").verdict == "passed"


def test_a_version_that_is_gone_is_counted_but_not_compared(log, store, review, tmp_path):
    scores, outcomes = cohort(16, 4, 18, 2)
    log.add(scores, version="2")
    smaller = shutil.copytree(store, tmp_path / "smaller", ignore=shutil.ignore_patterns("2"))
    result = review(outcomes, models=smaller)
    assert (result.matched, result.verdict) == (40, "inconclusive")
    assert (result.models[0].is_in_store, result.models[0].bundle_figures) == (False, {})
    assert review(outcomes, models=smaller, min_sensitivity=0.7).passed


def test_a_version_of_other_classes_is_not_mixed_in(log, review):
    log.add({"A": 0.9})
    log.add({"B": {"label": "E. coli", "score": 0.9}}, version="2", bundle_sha256="gone")
    log.add({"C": {"label": NEGATIVE, "score": 0.9}}, version="2", bundle_sha256="reversed")
    result = review(dict.fromkeys("ABC", POSITIVE))
    assert (result.matched, result.left_out) == (1, {"version with other classes": 2})


def test_a_shadow_is_compared_with_the_last_live_answer_of_the_same_call(log, review):
    live, shadow = {"version": "1"}, {"version": "2", "purpose": "shadow"}
    log.write(
        log.call({"A": 0.1, "B": 0.1, "C": 0.9, "D": 0.1}, request_id="first", **live),
        log.call({"D": 0.1, "C": "no_data", "B": 0.8, "A": 0.9}, request_id="first", **shadow),
        log.call({"B": 0.2}, request_id="corrected", **live),
    )
    [compared] = review({"A": POSITIVE, "B": POSITIVE, "D": NEGATIVE}).summary()["shadows"]
    assert (compared["specimens"], compared["not_scored"]) == (3, 1)
    assert {(each["live"], each["shadow"]) for each in compared["changes"]} == {
        (NEGATIVE, POSITIVE),
        (POSITIVE, "refused"),
    }
    assert compared["matched"] == 2
    assert compared["paired"]["changes"]["sensitivity"]["new"] == 1


def test_a_shadow_that_has_answered_nothing_is_noticed(store, log, review, tmp_path):
    models = shutil.copytree(store, tmp_path / "shadowed")
    labwatt.promote(models, TASK, "2", shadow=True)

    def is_noticed(**options):
        notices = review({"A": POSITIVE}, **options).notices
        return any("shadow version 2 has no answers" in notice for notice in notices)

    log.add({"A": 0.9})
    assert is_noticed(models=models)
    assert not is_noticed()
    log.add({"A": 0.9}, version="2", purpose="shadow")
    assert not is_noticed(models=models)


def test_drift_is_counted_from_each_replica_once(store, review, tmp_path):
    rows = [(f"S{n}", 12, "negative") for n in range(30)]
    specimens = write_csv(tmp_path / "specimens.csv", [("id", "wbc", "nitrite"), *rows])
    for replica in ("one", "other"):
        labwatt.predict(specimens, task=TASK, models=store, audit_dir=tmp_path / "audit" / replica)
    shutil.copytree(tmp_path / "audit" / "one", tmp_path / "audit" / "backup")
    assert review({"S1": POSITIVE}).drift.versions[0].specimens == 60
