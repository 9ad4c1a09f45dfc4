"""Decides which of an isolate's replicates its one answer rests on, in training and serving."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from labwatt.core.arrays import Floats32, Integers, Matrix
from labwatt.core.errors import InputError, drop_traceback
from labwatt.core.record import Record
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.spectra.features import FeatureSet
from labwatt.spectra.likeness import SpectrumLikeness, differences, patterns_of
from labwatt.spectra.quality import SpectrumLimits, check_has_signal
from labwatt.spectra.recipe import ProcessedSpectrum, preprocess
from labwatt.spectra.spectrum import Spectrum

# One spectrum of an isolate, or the reason why it is of no use.
Replicate = ProcessedSpectrum | Refusal

_ANOTHER_ORGANISM = (
    "is unlike those in training: check that the isolate is pure, and is an organism that the "
    "task is for."
)
_MIXTURE = (
    "lies between two of the task's classes, as a mixed culture or a related species would: check "
    "that the isolate is pure, and is an organism that the task is for."
)
_MIXED_UP = "check that the isolate is pure, and that no spot was mixed up."


def as_replicate(spectrum: Spectrum | Refusal) -> Replicate:
    """Returns a spectrum preprocessed, or its refusal if it shows no sample."""
    if isinstance(spectrum, Refusal):
        return spectrum
    try:
        processed = preprocess(spectrum)
        check_has_signal(processed)
    except Refusal as refusal:
        drop_traceback(refusal)
        return refusal
    return processed


@dataclass(frozen=True)
class CheckedIsolate:
    """What the guard made of one isolate's replicates."""

    # There are none if the isolate is refused.
    kept: Sequence[ProcessedSpectrum]
    # Why each of the others was dropped, by its position among the replicates.
    dropped: dict[int, Refusal]
    refusal: Refusal | None = None

    def row(self, features: FeatureSet) -> Floats32:
        """Returns the mean of the kept replicates' features."""
        rows = [features.row(spectrum) for spectrum in self.kept]
        return np.asarray(np.mean(rows, axis=0, dtype=np.float64), np.float32)


class IsolateGuard(Record):
    """All the checks on an isolate, with the limits that training set. A bundle stores this."""

    limits: SpectrumLimits
    likeness: SpectrumLikeness

    @classmethod
    def learn(
        cls, isolates: Sequence[Sequence[Replicate]], labels: Integers, groups: Integers
    ) -> Self:
        """Sets the limits from isolates that each have a class, and a group for splitting."""
        spectra: list[ProcessedSpectrum] = []
        for replicates in isolates:
            spectra += [each for each in replicates if isinstance(each, ProcessedSpectrum)]
        [(are_lists, _)] = Counter(each.is_peak_list for each in spectra).most_common(1)
        limits = SpectrumLimits.learn([each for each in spectra if each.is_peak_list == are_lists])
        patterns, rows = [], []
        for row, replicates in enumerate(isolates):
            if sound := _sort_by_signal(replicates, limits)[0]:
                patterns.append(patterns_of(list(sound.values())))
                rows.append(row)
        if len(np.unique(groups[rows])) < 2:
            raise InputError("Nearly every spectrum is unsound: acquire the isolates again.")
        likeness = SpectrumLikeness.learn(patterns, labels[rows], groups[rows])
        return cls(limits=limits, likeness=likeness)

    def check(self, replicates: Sequence[Replicate]) -> CheckedIsolate:
        """Drops the replicates that cannot be trusted, and refuses the isolate if it must.

        A failed spot says nothing about the isolate, so one sound replicate is enough. A sound one
        that shows something else does, so most of the sound ones must be familiar and alike.
        """
        sound, dropped = _sort_by_signal(replicates, self.limits)
        if not sound:
            return CheckedIsolate([], dropped, _refusal_of_all(list(dropped.values())))
        patterns = patterns_of(list(sound.values()))
        problems = self._problems(patterns)
        apart = differences(patterns)
        agreeing = apart[apart.sum(axis=1).argmin()] <= self.likeness.most_difference
        kept = []
        for (position, spectrum), problem, agrees in zip(
            sound.items(), problems, agreeing, strict=True
        ):
            if problem:
                dropped[position] = _unlike(f"The spectrum {problem}")
            elif not agrees:
                dropped[position] = _unlike(f"The spectrum is unlike its replicates: {_MIXED_UP}")
            else:
                kept.append(spectrum)
        if 2 * len(kept) > len(sound):
            return CheckedIsolate(kept, dict(sorted(dropped.items())))
        if 2 * problems.count("") > len(sound):
            message = f"The replicates are unlike each other: {_MIXED_UP}"
        else:
            problem = max(_ANOTHER_ORGANISM, _MIXTURE, key=problems.count)
            among = f"In {problems.count(problem)} of {len(sound)} replicates, the pattern"
            message = f"{among if len(sound) > 1 else 'The spectrum'} {problem}"
        return CheckedIsolate([], dropped, _unlike(message))

    def _problems(self, patterns: Matrix) -> list[str]:
        """Returns what sets each pattern apart from training's, which is empty if nothing does."""
        familiar, mixed = self.likeness.is_familiar(patterns), self.likeness.is_mixed(patterns)
        problems = []
        for is_familiar, is_mixed in zip(familiar, mixed, strict=True):
            if not is_familiar:
                problems.append(_ANOTHER_ORGANISM)
            else:
                problems.append(_MIXTURE if is_mixed else "")
        return problems


def _sort_by_signal(
    replicates: Sequence[Replicate], limits: SpectrumLimits
) -> tuple[dict[int, ProcessedSpectrum], dict[int, Refusal]]:
    """Returns the soundly measured replicates and the others' refusals, both by position."""
    sound, faults = {}, {}
    for position, replicate in enumerate(replicates):
        if isinstance(replicate, Refusal):
            faults[position] = replicate
            continue
        try:
            limits.check(replicate)
            sound[position] = replicate
        except Refusal as refusal:
            drop_traceback(refusal)
            faults[position] = refusal
    return sound, faults


def _refusal_of_all(faults: Sequence[Refusal]) -> Refusal:
    """Returns the refusal of an isolate that has no sound replicate."""
    if not faults:
        return Refusal(RefusalCode.NO_DATA, "", "The specimen has no spectra: send at least one.")
    if len(faults) == 1:
        return faults[0]
    message = f"None of the {len(faults)} replicates can be used. {faults[0].message}"
    return replace(faults[0], message=message)


def _unlike(message: str) -> Refusal:
    return Refusal(RefusalCode.UNLIKE_TRAINING, "", message)
