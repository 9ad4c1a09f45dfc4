"""Recognises a version's training data, so that `verify` is not run on it by mistake.

Each `by_` function returns its evidence as a clause for a message, or None if it has none.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.stats import binom

from labwatt.bundle.fingerprint import Fingerprint, digest_of
from labwatt.core.arrays import Floats32, Matrix
from labwatt.files.stays.reader import Stay
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field, Schema
from labwatt.series.reader import HistoryReader
from labwatt.training.schema.ranges import spread_of

# Evidence counts only if a file of new specimens would give it less often than this.
_FALSE_ALARM_RATE = 1e-4
_CHANCE_OF_THE_SAME_SIZE = 0.005
_RESAMPLES = 60
# Where this many pairs of equal specimens are expected, none is seen about once in 3,000 times.
_UNSEEN_PAIRS = 8


def by_fingerprint(fingerprint: Fingerprint, hashes: Sequence[int]) -> str | None:
    """Compares specimens' hashes with the version's fingerprint of its training data."""
    if digest_of(hashes) == fingerprint.file_digest:
        return "it has the same specimens as the training file"
    matches, chance = fingerprint.matches(hashes), _chance_of_a_match(fingerprint, hashes)
    if not len(matches) or binom.sf(matches.sum() - 1, len(matches), chance) > _FALSE_ALARM_RATE:
        return None
    share = (matches.mean() - chance) / (1 - chance)
    return f"an estimated {share:.0%} of its specimens were trained on"


def _chance_of_a_match(fingerprint: Fingerprint, hashes: Sequence[int]) -> float:
    """Returns an upper bound on the chance that a new specimen matches the fingerprint.

    Equal specimens may be commoner than a small training set showed. How much commoner is limited
    both by the size of that set, and by how seldom the specimens in `hashes` equal one another.
    """
    trained = max(fingerprint.specimens, 1)
    pairs = math.comb(trained, 2) + math.comb(len(hashes), 2)
    equal_pairs = sum(math.comb(count, 2) for count in Counter(hashes).values())
    chance_per_pair = (2 * equal_pairs + _UNSEEN_PAIRS) / max(pairs, 1)
    unseen_share = min(2 * _UNSEEN_PAIRS / trained, trained * chance_per_pair)
    return min(1.0, fingerprint.chance + unseen_share)


def by_statistics(schema: Schema, features: Matrix, evaluation: str = "") -> str | None:
    """Compares a table with the statistics in the schema, for a version without a fingerprint.

    `evaluation` is the bundle's sentence on its figures, which may give the training file's size.
    """
    same_size = f"cross-validation of {len(features):,} specimens" in evaluation
    most_chance = _FALSE_ALARM_RATE / (_CHANCE_OF_THE_SAME_SIZE if same_size else 1)
    same = _statistics(schema, features) == list(map(_statistics_of, schema.fields))
    if same and _chance_of_the_same_statistics(schema, features) < most_chance:
        return "its percentiles and missing rates are exactly the training file's"
    return _by_rare_values(schema.fields, list(features.T))


def by_readings(schema: Schema, stays: Sequence[Stay]) -> str | None:
    """Compares stays with the percentiles in the schema, for a version without a fingerprint."""
    reader = HistoryReader(schema)
    by_field: list[list[float]] = [[] for _ in schema.fields]
    for stay in stays:
        with suppress(Refusal):
            readings = reader.convert(stay.hours, stay.values)
            for column, value in zip(readings.columns, readings.numbers, strict=True):
                by_field[column].append(value)
    return _by_rare_values(schema.fields, [np.array(each, np.float32) for each in by_field])


def _by_rare_values(fields: Sequence[Field], values_by_field: Sequence[Floats32]) -> str | None:
    """Looks for the stored percentiles, each of which is a value that training saw.

    A file that contains the training data has every one of them, whatever else it has.
    """
    chance = 1.0
    for field, values in zip(fields, values_by_field, strict=True):
        if field.spread is None:
            continue
        seen, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        for percentile in np.unique(np.array(field.spread.percentiles, np.float32)):
            if percentile not in seen:
                return None
            position = int(np.searchsorted(seen, percentile))
            # A value that recurs may be the end of an analyser's range, which any file can have.
            if counts[position] == 1 and len(seen) > 2:
                chance *= _share_of_neighbours_seen(seen, position)
    return "it has the very values that training had" if chance < _FALSE_ALARM_RATE else None


def _share_of_neighbours_seen(seen: Floats32, position: int) -> float:
    """Estimates what share of the reportable values near this one the file has."""
    gaps = np.diff(seen)
    nearest = gaps[max(position - 1, 0) : position + 1].min()
    return float(gaps.min() / nearest)


def _statistics_of(field: Field) -> tuple[object, ...]:
    return field.spread and field.spread.percentiles, field.missing_rate


def _statistics(schema: Schema, features: Matrix) -> list[tuple[object, ...]]:
    """Computes each field's statistics as format version 1 did, with impossible values included."""
    statistics: list[tuple[object, ...]] = []
    for field, column in zip(schema.fields, features.T, strict=True):
        values = column[~np.isnan(column)]
        has_spread = len(values) and field.kind != "category"
        percentiles = spread_of(values).percentiles if has_spread else None
        statistics.append((percentiles, 1 - len(values) / len(column)))
    return statistics


def _chance_of_the_same_statistics(schema: Schema, features: Matrix) -> float:
    """Estimates by the bootstrap how often another sample would have the same statistics.

    The chance is high when the fields take few distinct values.
    """
    random, own = np.random.default_rng(0), _statistics(schema, features)
    same = np.ones(len(own))
    for _ in range(_RESAMPLES):
        resampled = _statistics(schema, random.choice(features, len(features)))
        same += [one == other for one, other in zip(own, resampled, strict=True)]
    return float(np.prod(same / (_RESAMPLES + 1)))
