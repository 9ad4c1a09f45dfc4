import itertools

import numpy as np
import pytest

from labwatt.lab.guard.likeness import LikenessCheck, compared_columns, learn_likeness
from labwatt.lab.guard.table import TableGuard
from labwatt.lab.refusal import RefusalCode
from labwatt.lab.schema import Field, Schema
from labwatt.training.schema.ranges import fit_ranges

BINS = 120


def spectra(organism, count, seed=0):
    """Synthetic peaks. Each organism has its own common ones."""
    chances = np.where(np.random.default_rng(organism).random(BINS) < 0.25, 0.85, 0.02)
    return np.float32(np.random.default_rng(seed).random((count, BINS)) < chances)


def learned(rows, labels=None, groups=None):
    fields = tuple(Field(name=f"P{n}", kind="number") for n in range(rows.shape[1]))
    schema = fit_ranges(Schema(fields=fields), rows)
    labels = np.arange(len(rows)) % 2 if labels is None else labels
    likeness = learn_likeness(
        schema, rows, labels, np.arange(len(rows)) if groups is None else groups
    )
    schema = schema.model_copy(update={"likeness": likeness})
    return Schema.model_validate_json(schema.model_dump_json())


def refused_share(schema, rows):
    refusals = TableGuard(schema).check(np.ascontiguousarray(rows)).refusals
    assert all(refusal.code == RefusalCode.UNLIKE_TRAINING for refusal in refusals.values())
    return len(refusals) / len(rows)


NEW = spectra(organism=1, count=1000, seed=5)
UNLIKE = {
    "another organism": spectra(organism=2, count=200),
    "zeros": NEW[:1] * 0,
    "ones": NEW[:1] * 0 + 1,
    "reversed": NEW[:, ::-1],
    "sorted as text": NEW[:, np.argsort([f"P{n}" for n in range(BINS)])],
    "column-major": NEW.T.reshape(NEW.shape),
    "off by one": np.roll(NEW, 1, axis=1),
}


@pytest.fixture(scope="module")
def schema():
    return learned(spectra(organism=1, count=800))


@pytest.mark.parametrize("training_rows", [60, 200, 3000])
def test_new_specimens_of_the_same_kind_are_scored(training_rows):
    assert refused_share(learned(spectra(1, training_rows)), NEW) <= 0.01


@pytest.mark.parametrize("kind", UNLIKE)
def test_what_is_unlike_training_is_refused(schema, kind):
    assert refused_share(schema, UNLIKE[kind]) >= 0.99


def test_replicates_do_not_make_the_limit_too_tight():
    rows = np.repeat(spectra(1, 50), 10, axis=0)
    assert refused_share(learned(rows, groups=np.arange(500) // 10), NEW) <= 0.01


def test_a_rare_class_that_looks_different_is_scored():
    rows = np.vstack([spectra(1, 3000), spectra(3, 12)])
    schema = learned(rows, labels=np.arange(len(rows)) // 3000)
    assert refused_share(schema, spectra(3, 200, seed=9)) <= 0.1


@pytest.mark.parametrize("kind", ["zeros", "ones"])
def test_a_released_bundle_refuses_a_row_that_is_empty_or_full(schema, kind):
    released = schema.model_copy(update={"likeness": None})
    assert (refused_share(released, UNLIKE[kind]), refused_share(released, NEW)) == (1, 0)


def test_a_narrow_panel_is_not_compared():
    assert learned(spectra(1, 300)[:, :20]).likeness is None


def test_a_wide_panel_of_different_measurements_is_not_compared():
    names = ["".join(letters) + " index" for letters in itertools.product("qwxz", repeat=3)]
    rows = np.float32(np.random.default_rng(0).lognormal(np.linspace(-2, 8, 64), 0.3, (200, 64)))
    schema = Schema(fields=tuple(Field(name=name, kind="number") for name in names))
    assert compared_columns(fit_ranges(schema, rows)) == []
    assert len(compared_columns(fit_ranges(schema, rows / rows.mean(axis=0)))) == 64


def test_the_check_can_be_turned_off(schema):
    off = schema.model_copy(update={"likeness": None, "check_likeness": False})
    assert refused_share(off, UNLIKE["zeros"]) == 0


@pytest.mark.parametrize(("most_novelty", "reason"), [(0.3, "pattern"), (0.95, "shifted")])
def test_the_quick_screen_misses_no_refusal(schema, monkeypatch, most_novelty, reason):
    likeness = schema.likeness.model_copy(update={"most_novelty": most_novelty})
    schema = schema.model_copy(update={"likeness": likeness})
    # Each row takes a share of its bins from a shifted or a foreign one, so many lie near a limit.
    others = np.vstack([np.roll(NEW[:500], 1, axis=1), spectra(organism=2, count=500)])
    is_taken = np.random.default_rng(0).random(NEW.shape) < np.linspace(0, 2, 1000)[:, None] % 1
    rows, guard = np.where(is_taken, others, NEW), TableGuard(schema)
    screened = guard.check(rows).refusals
    alone = [number for number, row in enumerate(rows) if guard.check(row[None]).refusals]
    monkeypatch.setattr(LikenessCheck, "_suspects", lambda _, scaled: np.arange(len(scaled)))
    assert screened == guard.check(rows).refusals
    assert alone == sorted(screened)
    assert 100 < sum(reason in refusal.message for refusal in screened.values()) < 900
