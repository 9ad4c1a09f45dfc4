import numpy as np
import pytest

from labwatt.spectra.isolate import IsolateGuard, as_replicate
from labwatt.spectra.spectrum import Spectrum
from labwatt.spectra.synthetic import Organism

FIRST, SECOND, THIRD = (Organism.random(np.random.default_rng(seed)) for seed in range(3))


def measured(organism, rng):
    return organism.isolate(rng).measure(rng)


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
    mixture = Spectrum.of(one.masses, (one.intensities + two.intensities) / 2)
    assert refusal_of(guard, one) is None
    assert refusal_of(guard, two) is None
    assert refusal_of(guard, mixture).message.startswith("The spectrum lies between two")
    assert refusal_of(guard, mixture, mixture, one).message.startswith("In 2 of 3 replicates")


def test_a_strain_between_the_classes_of_one_species_is_answered():
    rng = np.random.default_rng(0)
    between = FIRST.with_marker(2_415)
    guard = guard_of([FIRST, between.with_marker(6_595)], rng)
    assert refusal_of(guard, measured(between, rng)) is None
