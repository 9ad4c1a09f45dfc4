"""Finds how much of each fault a trained detector tolerates, and learns to recognise more."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labwatt.evaluation.detection import MISSED, match
from labwatt.imaging.appearance import appearance_of
from labwatt.imaging.boxes import Boxes
from labwatt.imaging.limits import FaultLimit, UsualField
from labwatt.imaging.suitability import fault_of
from labwatt.training.detector.boundary import Profiles, limit_between, whitening_of
from labwatt.training.detector.faults import (
    BLUR,
    FAULTS,
    OVEREXPOSURE,
    Rng,
    SimulatedFault,
    with_noise,
)
from labwatt.training.detector.fields import BoxedField

# A count must not fall by a quarter. The loss is measured on few fields, so this leaves room.
_BEARABLE_CHANGE = 0.2
_SPOILED_FIELDS = 40
_BISECTIONS = 5
_SEVERITY_STEP = 1.4  # The copies for one limit span this ratio of severities.
# A limit is kept if it refuses the first share of its copies. At the second, no more are sought.
_USEFUL_SHARE, _SUFFICIENT_SHARE = 0.3, 0.95
_CAMERA_NOISE_LEVELS = (1.0, 2.0)
_HARMLESS_BLUR_SHARES = (0.1, 0.4)  # These are shares of the blur that starts to lose objects.
_HARMLESS_EXPOSURE_POWER = 0.5  # This is halfway, in stops, to the exposure that loses objects.
_LEAST_CLEAR_SHARE = 0.25

Finder = Callable[[Image.Image], Boxes]


@dataclass(frozen=True)
class LearnedLimits:
    """The limits that a bundle will store, and how many spoiled copies they refuse."""

    limits: tuple[FaultLimit, ...]
    # For each fault, the share of copies refused at the severity where it starts to cost objects.
    refused_shares: dict[str, float]


def learn_fault_limits(
    fields: Sequence[BoxedField], searched: Sequence[BoxedField], find: Finder, rng: Rng
) -> LearnedLimits:
    """Returns limits that accept `fields`, and refuse the faults that change what `find` counts.

    Each fault is tried on the `searched` fields, to find the severity at which that happens.
    """
    trial = _FaultTrial(searched, find, rng)
    severities = {fault: trial.unbearable_severity(fault) for fault in FAULTS}
    learner = _Learner(fields, severities, rng)
    limits: list[FaultLimit] = []
    mildest_by_name: dict[str, list[Profiles]] = defaultdict(list)
    for fault, severity in severities.items():
        if severity is None:
            continue
        # A lens blurs before the camera adds its noise, but a program blurs the noise too.
        for adds_noise in (False, True) if fault.smooths else (False,):
            learned, mildest = learner.learn(fault, severity, adds_noise)
            limits += learned
            name = f"{fault.name}, with camera noise" if adds_noise else fault.name
            mildest_by_name[name].append(mildest)
    shares = {
        name: _refused_share(np.vstack(profiles), limits)
        for name, profiles in mildest_by_name.items()
    }
    return LearnedLimits(tuple(limits), shares)


def learn_usual_field(fields: Sequence[BoxedField]) -> UsualField:
    """Returns what serving compares an image of an unfamiliar size with, to judge its scale."""
    sides = [max(field.picture.full_size) for field in fields]
    profiles = np.vstack([_ordinary_profiles(field) for field in fields]).astype(float)
    return UsualField(
        least_side_pixels=min(sides),
        most_side_pixels=max(sides),
        profile=profiles.mean(axis=0).round(3).tolist(),
        whitening=whitening_of(profiles).round(3).tolist(),
    )


class _Learner:
    """Tells spoiled copies of some fields from the fields themselves."""

    def __init__(
        self, fields: Sequence[BoxedField], unbearable: dict[SimulatedFault, float | None], rng: Rng
    ) -> None:
        self._rng = rng
        self._sample = [fields[index] for index in rng.permutation(len(fields))[:_SPOILED_FIELDS]]
        self._ordinary = [_ordinary_profiles(field) for field in fields]
        self._noisier = np.array([self._profile(field.picture.rgb, True) for field in fields])
        softer, unbearable_blur = [], unbearable[BLUR] or BLUR.worst
        for field in fields:
            blur = unbearable_blur * rng.uniform(*_HARMLESS_BLUR_SHARES)
            softer.append(self._profile(BLUR.spoil(field.picture.rgb, blur, rng), False))
        self._softer = np.array(softer)
        # A pale background clips long before any object is lost, and that is no fault.
        exposure = (unbearable[OVEREXPOSURE] or OVEREXPOSURE.worst) ** _HARMLESS_EXPOSURE_POWER
        brighter = (OVEREXPOSURE.spoil(field.picture.rgb, exposure, rng) for field in fields)
        self._brighter = np.array([self._profile(image, False) for image in brighter])

    def learn(
        self, fault: SimulatedFault, severity: float, adds_noise: bool
    ) -> tuple[list[FaultLimit], Profiles]:
        """Returns the limits for a fault of this severity and up, and the mildest copies' profiles.

        A mild fault can look like an ordinary field, so worse ones are tried until one does not.
        """
        limits, by_severity = [], []
        while severity < fault.worst:
            spoiled = self._spoiled(fault, severity, adds_noise)
            by_severity.append(spoiled)
            limit = self._best_limit(fault, spoiled)
            is_plain_blur = fault.name == BLUR.name and not adds_noise
            if is_plain_blur and _refused_share(spoiled, [limit]) < _SUFFICIENT_SHARE:
                # Harmless and harmful blur are too alike here, so some of the first is refused.
                limit = limit_between(self._ordinary, spoiled, self._noisier, fault.name)
            refused_share = _refused_share(spoiled, [limit])
            if refused_share >= _USEFUL_SHARE:
                limits.append(limit)
            if refused_share >= _SUFFICIENT_SHARE:
                break
            severity *= _SEVERITY_STEP
        return limits, by_severity[0]

    def _best_limit(self, fault: SimulatedFault, spoiled: Profiles) -> FaultLimit:
        """Returns the limit that refuses most spoiled copies while it accepts harmless ones."""
        kinds = [self._noisier, self._softer] + ([] if fault.smooths else [self._brighter])
        harmless, limits = np.vstack(kinds), []
        for count in range(len(kinds) + 1):
            copies = kinds[:count]
            ordinary = [np.vstack(each) for each in zip(self._ordinary, *copies, strict=True)]
            limits.append(limit_between(ordinary, spoiled, harmless, fault.name))
        return max(limits, key=lambda limit: _refused_share(spoiled, [limit]))

    def _spoiled(self, fault: SimulatedFault, least_severity: float, adds_noise: bool) -> Profiles:
        profiles = []
        for field in self._sample:
            severity = least_severity * _SEVERITY_STEP ** self._rng.random()
            image = fault.spoil(field.picture.rgb, severity, self._rng)
            profiles.append(self._profile(image, adds_noise))
        return np.array(profiles)

    def _profile(self, image: Image.Image, adds_noise: bool) -> Profiles:
        if adds_noise:
            image = with_noise(image, self._rng.uniform(*_CAMERA_NOISE_LEVELS), self._rng)
        return appearance_of(image).profile


def _refused_share(profiles: Profiles, limits: Sequence[FaultLimit]) -> float:
    return float(np.mean([fault_of(profile, limits) is not None for profile in profiles]))


class _FaultTrial:
    """Searches the same fields with and without a fault."""

    def __init__(self, fields: Sequence[BoxedField], find: Finder, rng: Rng) -> None:
        self._fields, self._find, self._rng = fields, find, rng
        self._hits, self._false_alarms = self._rates([(f.picture.rgb, f.boxes) for f in fields])

    def unbearable_severity(self, fault: SimulatedFault) -> float | None:
        """Returns the severity at which the count changes too much, or None if it never does."""
        borne, unbearable = fault.mildest, fault.worst
        if self._bears(fault, unbearable):
            return None
        for _ in range(_BISECTIONS):
            middle = (borne * unbearable) ** 0.5
            if self._bears(fault, middle):
                borne = middle
            else:
                unbearable = middle
        return borne

    def _bears(self, fault: SimulatedFault, severity: float) -> bool:
        zoom, copies = severity**fault.zoom_power, []
        for field in self._fields:
            image = fault.spoil(field.picture.rgb, severity, self._rng)
            copies.append((image, field.boxes.scaled(zoom, zoom).within(*image.size)))
        hits, false_alarms = self._rates(copies)
        count_before, count = self._hits + self._false_alarms, hits + false_alarms
        return (
            hits >= (1 - _BEARABLE_CHANGE) * self._hits
            and abs(count - count_before) <= _BEARABLE_CHANGE * count_before
        )

    def _rates(self, boxed_images: Sequence[tuple[Image.Image, Boxes]]) -> tuple[float, float]:
        """Returns the hits and the false alarms, each divided by the number of true objects."""
        claims = np.concatenate([match(self._find(image), truth) for image, truth in boxed_images])
        objects = max(sum(len(truth) for _, truth in boxed_images), 1)
        return int((claims != MISSED).sum()) / objects, int((claims == MISSED).sum()) / objects


def _ordinary_profiles(field: BoxedField) -> Profiles:
    """Returns the profile of the field, and that of its parts that hold no object.

    Objects are often a field's sharpest detail. Without the second profile, a negative field would
    look blurred.
    """
    profiles = [field.appearance.profile]
    texture, (width, height) = field.appearance.texture, field.picture.rgb.size
    clear = ~_holds_a_centre(texture.corners, field.boxes.scaled(1 / width, 1 / height))
    if clear.mean() >= _LEAST_CLEAR_SHARE:
        profiles.append(replace(field.appearance, texture=texture.of_tiles(clear)).profile)
    return np.array(profiles)


def _holds_a_centre(corners: NDArray[np.float32], objects: Boxes) -> NDArray[np.bool_]:
    count = len(corners)
    tiles = Boxes(corners, np.zeros(count, np.intp), np.ones(count, np.float32))
    return np.asarray(tiles.contain(objects.centres).any(axis=0))
