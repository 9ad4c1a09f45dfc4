"""Series, images and many classes, and the log that the first release wrote."""

import json
from dataclasses import replace

import pytest

import labwatt
from labwatt.bundle.store import Store
from labwatt.lab.schema import Target
from tests.support.audit_log import PastLog
from tests.support.bundles import draft
from tests.support.released import released_audit_folder, released_store


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return released_store(tmp_path_factory.mktemp("released"))


@pytest.fixture
def answer_again(tmp_path):
    """Copies the released log, and adds to it a task's last line with changes."""
    [path] = released_audit_folder(tmp_path).glob("*.jsonl")
    lines = [json.loads(line) for line in path.read_text().splitlines() if line]

    def add(task, specimens, **changes):
        line = next(each for each in reversed(lines) if each["task"] == task)
        keys = "id", "label", "score"
        line = line | {"specimens": [dict(zip(keys, each, strict=True)) for each in specimens]}
        with path.open("a") as file:
            print(json.dumps(line | changes), file=file)

    return add


def test_a_released_log_is_reviewed_without_its_tests(review, released, answer_again):
    answer_again("uti", [("U2", "negative", 0.0)], request_id="verify")
    answer_again("uti", [("U2", "negative", 0.0)], request_id="loadtest")
    outcomes = {"U1": "negative", "U2": "positive", "U3": "negative", "U4": "positive"}
    result = review(outcomes, models=released)
    assert result.overall.confusion.tolist() == [[1, 1, 0, 0], [0, 2, 0, 0]]
    assert result.left_out == {"verification": 1, "load test": 1}
    assert result.models[0].bundle_figures
    assert "have no chain" in result.notices[0]
    assert "request id 'verify' are left out" in result.notices[-2]
    assert "`labwatt loadtest` (1, on 2027-01-01)" in result.notices[-1]


def test_a_released_trial_is_known_by_the_store(review, answer_again):
    # The released log's answers are of version 2, which this store never promoted.
    assert review({"U1": "negative"}).left_out.keys() == {"trial"}


def test_numbered_stays_count_by_their_last_answers(review, released, answer_again):
    answer_again("ward", [(stay, "no", 0.1) for stay in "123"])
    answer_again("ward", [(stay, "yes", 0.9) for stay in "123"])
    result = review(dict.fromkeys("123", "yes"), ("Stay", "Died"), task="ward", models=released)
    assert (result.matched, result.figures["sensitivity"].value) == (3, 1)
    assert not result.summary()["drift"]["watched"]
    assert "only a table task has counts" in result.html()


def test_a_series_task_without_outcomes_does_not_pass_unjudged(released, answer_again, tmp_path):
    answer_again("ward", [("1", "no", 0.1)])
    result = labwatt.review(task="ward", models=released, audit_dir=tmp_path / "audit")
    assert result.verdict == "inconclusive"
    assert "Neither accuracy" in result.html()


def test_an_image_is_judged_on_whether_it_holds_anything(review, released, answer_again):
    answer_again("rods", [("a.jpg", "0 synthetic-rod", None), ("b.jpg", "10 synthetic-rod", 0.9)])
    answer_again("rods", [("same.jpg", "0 synthetic-rod", None)])
    answer_again("rods", [("same.jpg", "1 synthetic-rod", 0.8)])
    outcomes = {"field.jpg": "3", "a.jpg": "positive", "b.jpg": "0", "same.jpg": "1"}
    result = review(outcomes, ("Image", "Rods"), task="rods", models=released)
    assert result.overall.confusion.tolist() == [[0, 1, 0, 0], [1, 1, 0, 0]]
    assert result.left_out == {"name shared by different images": 2}
    assert "auroc" not in result.figures
    assert "at least one synthetic-rod" in result.html()


def test_many_classes_are_judged_on_accuracy(review, tmp_path):
    classes, usual = ("E. coli", "<i>Proteus</i>", "none found"), draft()
    target = Target(column="Culture", classes=classes, class_of_word={})
    models = tmp_path / "models"
    Store(models).add(replace(usual, spec=usual.spec.model_copy(update={"target": target})), "")
    answers = {f"S{n}": {"label": classes[n % 3], "score": 0.6} for n in range(60)}
    PastLog(tmp_path / "audit", models).add(answers, cutoff=None)
    outcomes = {f"S{n}": classes[n % 3 if n < 30 else 0] for n in range(60)}
    result = review(outcomes, models=models, min_accuracy=0.9)
    assert (result.verdict, result.figures["accuracy"].value) == ("alarm", 40 / 60)
    assert "auroc" not in result.figures
    assert "&lt;i&gt;Proteus" in result.html() and "<i>" not in result.html()
    assert not review(outcomes, models=models, min_sensitivity=0.1).passed


def test_a_folder_with_no_log_is_named(review, tmp_path):
    with pytest.raises(labwatt.InputError, match="holds no audit log"):
        review({"A": "positive"}, audit_dir=tmp_path)
