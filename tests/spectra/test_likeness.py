import numpy as np
import pytest

from labwatt.spectra.isolate import IsolateGuard, as_replicate
from labwatt.spectra.spectrum import Spectrum
from labwatt.spectra.synthetic import Organism

FIRST, SECOND, THIRD = (Organism.random(np.random.default_rng(seed)) for seed in range(3))


def measured(organism, rng):
    return organism.isolate(rng).measure(rng)


def mixture_of(one, two):
    return Spectrum.of(one.masses, (one.intensities + two.intensities) / 2)


def guard_of(organisms, rng):
    labels = np.arange(12 * len(organisms)) % len(organisms)
    isolates = [[as_replicate(measured(organisms[label], rng))] for label in labels]
    return IsolateGuard.learn(isolates, labels, np.arange(len(labels)))


def refusal_of(guard, *spectra):
    return guard.check(list(map(as_replicate, spectra))).refusal


@pytest.mark.parametrize("other", [SECOND, THIRD])
def test_a_mixture_of_two_trained_species_is_refused_and_neither_alone(other):
    rng = np.random.default_rng(0)
    guard = guard_of([FIRST, SECOND, THIRD], rng)
    one, two = measured(FIRST, rng), measured(other, rng)
    mixture = mixture_of(one, two)
    assert refusal_of(guard, one) is None
    assert refusal_of(guard, two) is None
    assert refusal_of(guard, mixture).message.startswith("The spectrum lies between two")
    assert refusal_of(guard, mixture, mixture, one).message.startswith("In 2 of 3 replicates")


def test_a_strain_between_the_classes_of_one_species_is_answered():
    rng = np.random.default_rng(0)
    between = FIRST.with_marker(2_415)
    guard = guard_of([FIRST, between.with_marker(6_595)], rng)
    assert refusal_of(guard, measured(between, rng)) is None


def test_a_rare_species_in_training_is_answered_but_a_contaminated_spot_excuses_no_mixture():
    rng = np.random.default_rng(0)
    masses = np.hstack([FIRST.masses[:40], SECOND.masses[:40], THIRD.masses[:30]])
    relative = Organism(masses, np.full(len(masses), 1_500))
    spectra = [measured(organism, rng) for organism in [FIRST, SECOND] * 108 + [relative] * 3]
    spectra.append(mixture_of(*spectra[:2]))
    numbers = np.arange(len(spectra))
    guard = IsolateGuard.learn([[as_replicate(each)] for each in spectra], numbers % 2, numbers)
    assert refusal_of(guard, measured(relative, rng)) is None
    assert "lies between two" in refusal_of(guard, spectra[-1]).message
