"""Training data is recognised in any guise, new data never is, and no specimen can be read back."""

import numpy as np
import pytest

from labwatt.bundle.fingerprint import Fingerprint, hash_of
from labwatt.lab.schema import Field, Schema
from labwatt.training.schema.ranges import fit_ranges
from labwatt.training.trained_on import by_fingerprint, by_statistics


def chemistry(count, seed):
    random = np.random.default_rng(seed)
    rows = np.round(random.lognormal([1, 2, 3, 4, 5], 0.8, (count, 5)), 1)
    rows[random.random(count) < 0.1, 0] = np.nan
    return rows.astype(np.float32)


def dipsticks(count, seed):
    """So few results are possible that most patients have another's."""
    return np.random.default_rng(seed).binomial(3, 0.2, (count, 5)).astype(np.float32)


def fingerprint_of(rows):
    hashes = list(map(hash_of, rows))
    return Fingerprint.of(hashes, range(len(rows)), hashes)


def with_fingerprint(training):
    fingerprint = fingerprint_of(training)
    return lambda rows: by_fingerprint(fingerprint, list(map(hash_of, rows)))


def without_fingerprint(training):
    fields = tuple(Field(name=name, kind="number") for name in "abcde")
    schema = fit_ranges(Schema(fields=fields), training)
    return lambda rows: by_statistics(schema, rows)


@pytest.mark.parametrize("recogniser", [with_fingerprint, without_fingerprint])
def test_the_training_file_is_recognised_reordered_or_among_new_rows(recogniser):
    training = chemistry(600, 0)
    recognise = recogniser(training)
    assert recognise(training[::-1])
    assert recognise(np.vstack([chemistry(600, 1), training]))


@pytest.mark.parametrize("recogniser", [with_fingerprint, without_fingerprint])
@pytest.mark.parametrize("specimens", [chemistry, dipsticks])
def test_new_specimens_are_not_taken_for_training_data(recogniser, specimens):
    recognise = recogniser(specimens(600, 0))
    assert not any(recognise(specimens(600, seed)) for seed in range(1, 13))


@pytest.mark.parametrize("trained", [60, 100])
def test_a_large_site_is_not_taken_for_a_small_training_set_of_whole_numbers(trained):
    random = np.random.default_rng(0)
    for _ in range(15):
        rows = np.round(random.normal([50, 30], 15, (trained + 3000, 2)))
        recognise = with_fingerprint(rows[:trained])
        assert not recognise(rows[trained:])
        assert recognise(rows[10:trained])


def test_a_tenth_of_a_file_is_enough():
    training = chemistry(600, 0)
    assert with_fingerprint(training)(np.vstack([training[:40], chemistry(360, 1)]))


def test_a_file_of_coarse_results_is_recognised_whole():
    assert with_fingerprint(dipsticks(600, 0))(dipsticks(600, 0)[::-1])


def test_a_large_training_set_has_a_small_fingerprint_that_still_works():
    hashes = np.random.default_rng(0).integers(2**62, size=200_000).tolist()
    fingerprint = Fingerprint.of(hashes, range(len(hashes)), hashes)
    assert len(fingerprint.model_dump_json()) < 50_000
    assert by_fingerprint(fingerprint, hashes[:300])


def test_one_match_does_not_show_that_a_patient_was_trained_on():
    strangers = map(hash_of, chemistry(3000, 1))
    assert 0.03 < fingerprint_of(chemistry(600, 0)).matches(strangers).mean() < 0.09
