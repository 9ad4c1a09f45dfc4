"""Judges a whole row of a wide table, such as a spectrum's peaks, against training's rows.

Training's rows lie near a few directions. A row's novelty is the share of its squared length that
lies outside them, and its length is checked apart. Neither suits a narrow panel of chemistry, in
which the sickest patients are the novel ones.
"""

import math
import re
from collections import defaultdict

import numpy as np

from labwatt.core.arrays import Indices, Integers, Matrix
from labwatt.lab.recognition import recognise
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Likeness, Schema, Spread

_FEWEST_COLUMNS = 50
# Fields have a common scale if this share of them is within this factor of the middle one.
_ALIKE_SHARE, _ALIKE = 0.9, 3
_FEWEST_ROWS = 40
_MOST_DIRECTIONS = 48
# There are at least this many rows, and this many columns, for each direction.
_VALUES_PER_DIRECTION = 4
_MOST_ROWS_FITTED = 5_000
_FOLDS = 5
_NOVELTY_QUANTILE = 0.999
# A rare class may look unlike the rest, so the limit also admits this share of each class.
_CLASS_QUANTILE = 0.99
# One new row in n passes the greatest of n, so few rows get a margin, in standard deviations.
_FEW_ROWS, _MARGIN_FOR_FEW_ROWS = 1_000, 1.0
# A squared length may be this many times below training's, or above them.
_TIMES_SHORTER, _TIMES_LONGER = 4, 1.5
# A row past this share of the limit is tried one column to each side, and is refused if that leaves
# less than this share of its novelty.
_DOUBTFUL_SHARE, _SHIFTED_SHARE = 0.5, 0.5
# Rounding moves a part of a squared length by far less than this share of the whole.
_ROUNDING = 1e-3
# OpenBLAS starts no threads for a product that takes fewer multiplications than this.
_MULTIPLICATIONS_IN_ONE_THREAD = 250_000
_SCHEMA_LINE = "check_likeness = false"


def compared_columns(schema: Schema) -> list[int]:
    """Returns the fields that are one kind of measurement, if enough are to compare rows by."""
    by_kind, unitless_scales = defaultdict(list), {}
    for column, field in enumerate(schema.fields):
        if field.kind == "number" and field.spread and not recognise(field):
            # Without a unit, names such as `P2030` and `P2040` show that fields are of one kind.
            by_kind[field.unit or re.sub(r"[\d.]+", "0", field.name)].append(column)
            if not field.unit and not field.spread.levels:
                unitless_scales[column] = _scale_of(field.spread)
    # So does a common scale, as that of genes' expression.
    middle = np.median(list(unitless_scales.values()) or 1)
    alike = [c for c, scale in unitless_scales.items() if 1 / _ALIKE < scale / middle < _ALIKE]
    groups = list(by_kind.values())
    if len(alike) >= _ALIKE_SHARE * len(unitless_scales):
        groups.append(alike)
    columns = max(groups, key=len, default=[])
    return columns if len(columns) >= _FEWEST_COLUMNS else []


def _scale_of(spread: Spread) -> float:
    return max(abs(spread.p0_1), abs(spread.p99_9)) or 1


class _Scaler:
    """Puts the compared columns on one scale, so that no single value outweighs the pattern."""

    def __init__(self, schema: Schema, columns: list[int]) -> None:
        spreads = [spread for column in columns if (spread := schema.fields[column].spread)]
        self._columns = None if len(columns) == len(schema.fields) else np.array(columns)
        self._medians = np.array([spread.median for spread in spreads], np.float32)
        largest = list(map(_scale_of, spreads))
        self._factors: Matrix = np.reciprocal(np.array([largest], np.float32))
        self.median_row = self._clipped(self._medians)

    def __call__(self, features: Matrix, *, all_ordinary: bool = False) -> Matrix:
        values = features if self._columns is None else features[:, self._columns]
        if all_ordinary:
            return np.asarray(values * self._factors)
        scaled = self._clipped(values)
        # Both functions pass over NaN, so a gap becomes the median and a value stays as it is. This
        # is several times as quick as `np.where`.
        at_least_median = np.fmax(scaled, self.median_row)
        return np.asarray(np.fmin(scaled, at_least_median, out=at_least_median))

    def _clipped(self, values: Matrix) -> Matrix:
        with np.errstate(over="ignore"):
            return np.asarray(values * self._factors).clip(-1, 1)


def squared_lengths_and_outside(scaled: Matrix, directions: Matrix) -> tuple[Matrix, Matrix]:
    """Returns each row's squared length, and the part of it that lies outside the directions."""
    # A product for each row gives the same bits whatever the batch, and starts no threads.
    along = (scaled[:, np.newaxis, :] @ directions)[:, 0]
    squared_lengths = np.vecdot(scaled, scaled)
    return squared_lengths, squared_lengths - np.vecdot(along, along)


def _quick_product(rows: Matrix, directions: Matrix) -> Matrix:
    """Returns the matrix product, whose last bits depend on the number of rows."""
    step = _MULTIPLICATIONS_IN_ONE_THREAD // directions.size or 1
    if len(rows) <= step:
        return np.asarray(rows.dot(directions))
    product = np.empty((len(rows), directions.shape[1]), np.float32)
    whole = len(rows) - len(rows) % step
    blocks = rows[:whole].reshape(-1, step, rows.shape[1])
    np.matmul(blocks, directions, out=product[:whole].reshape(len(blocks), step, -1))
    np.matmul(rows[whole:], directions, out=product[whole:])
    return product


class LikenessCheck:
    """Refuses rows that are unlike training's. Several threads may share one."""

    def __init__(self, schema: Schema, likeness: Likeness) -> None:
        self._likeness = likeness
        self._scale = _Scaler(schema, list(likeness.columns))
        directions = np.frombuffer(likeness.directions, "<f4")
        self._directions = directions.reshape(len(likeness.columns), -1)
        self._shifted_directions = [np.roll(self._directions, step, axis=0) for step in (-1, 1)]
        self._both_shifted = np.hstack(self._shifted_directions)
        # A row with more than this share of itself along the directions is certainly not doubtful.
        self._clearing_share = 1 - _DOUBTFUL_SHARE * likeness.most_novelty + _ROUNDING

    @classmethod
    def of(cls, schema: Schema) -> "LikenessCheck | None":
        """Returns a schema's check, or None if the table is too narrow or the check is off."""
        if schema.likeness:
            return cls(schema, schema.likeness)
        columns = compared_columns(schema) if schema.check_likeness else []
        if not columns:
            return None
        # Nothing was learned, but a row that is empty or full throughout is still no specimen,
        # unless the median row is so itself.
        median_row = _Scaler(schema, columns).median_row
        usual, full = float(np.sum(median_row**2)), len(columns)
        lengths_only = Likeness(
            columns=tuple(columns),
            directions=bytes(4 * len(columns)),
            # With no directions every row's novelty is 1, which must not even be doubtful.
            most_novelty=2 / _DOUBTFUL_SHARE,
            least_squared_length=usual / 100,
            most_squared_length=full - 0.5 if usual < full / 2 else full + 1,
        )
        return cls(schema, lengths_only)

    def refusals(self, features: Matrix, *, all_ordinary: bool) -> dict[int, Refusal]:
        """Returns the refusals by row.

        `all_ordinary` promises that no value is missing or beyond training's range, which saves
        work.
        """
        scaled = self._scale(features, all_ordinary=all_ordinary)
        suspects = self._suspects(scaled)
        if suspects is None:
            return {}
        limits, rows = self._likeness, scaled[suspects]
        squared_lengths, outside = squared_lengths_and_outside(rows, self._directions)
        most_outside = limits.most_novelty * squared_lengths
        # Neighbouring columns are alike, so a row that is off by one is only a little novel.
        if_shifted = [
            squared_lengths_and_outside(rows, directions)[1]
            for directions in self._shifted_directions
        ]
        is_shifted = np.minimum(*if_shifted) < _SHIFTED_SHARE * outside
        is_shifted &= outside > _DOUBTFUL_SHARE * most_outside
        refusals: dict[int, Refusal] = {}
        for refused, comparison in (
            (is_shifted, "seems to be shifted by one column from"),
            (outside > most_outside, "has a pattern unlike that of"),
            (squared_lengths > limits.most_squared_length, "has far more signal than"),
            (squared_lengths < limits.least_squared_length, "has far less signal than"),
        ):
            refusals |= dict.fromkeys(suspects[refused].tolist(), _refusal(comparison))
        return refusals

    def _suspects(self, scaled: Matrix) -> Indices | None:
        """Returns the rows that may be refused, if any, by quick arithmetic with a margin.

        Only those need the slower kind, which judges a row alike in every batch.
        """
        limits = self._likeness
        along = _quick_product(scaled, self._directions)
        lengths, inside = np.vecdot(scaled, scaled), np.vecdot(along, along)
        # Many calls hold one ordinary specimen, which plain numbers clear sooner than arrays do.
        if len(scaled) == 1:
            length = lengths.item()
            is_usual_length = limits.least_squared_length < length < limits.most_squared_length
            if is_usual_length and inside.item() > self._clearing_share * length:
                return None
        is_odd = (lengths < limits.least_squared_length) | (lengths > limits.most_squared_length)
        doubtful = (is_odd | (inside <= self._clearing_share * lengths)).nonzero()[0]
        if not len(doubtful):
            return None

        lengths = lengths[doubtful]
        outside = (1 + _ROUNDING) * lengths - inside[doubtful]
        along = _quick_product(scaled[doubtful], self._both_shifted).reshape(len(doubtful), 2, -1)
        left, right = np.vecdot(along, along).T
        is_suspect = lengths - np.maximum(left, right) < _SHIFTED_SHARE * outside
        is_suspect |= (outside > limits.most_novelty * lengths) | is_odd[doubtful]
        suspects = doubtful[is_suspect]
        return suspects if len(suspects) else None


def _refusal(comparison: str) -> Refusal:
    message = (
        f"The specimen {comparison} the specimens in training: check that it is of the kind that "
        "the task is for, that it was measured properly, and that its columns are in order."
    )
    return Refusal(RefusalCode.UNLIKE_TRAINING, "", message, _SCHEMA_LINE)


def learn_likeness(
    schema: Schema, features: Matrix, labels: Integers, groups: Integers
) -> Likeness | None:
    """Learns what training's rows are like. Returns None if the table is too narrow or short.

    The limit comes from rows that were held back with their whole group, since directions fit their
    own rows far better than new ones.
    """
    columns = compared_columns(schema)
    group_numbers = np.unique(groups, return_inverse=True)[1]
    if not (schema.check_likeness and columns) or group_numbers.max() + 1 < _FEWEST_ROWS:
        return None
    scaled = _Scaler(schema, columns)(features)
    count = min(_MOST_DIRECTIONS, min(scaled.shape) // _VALUES_PER_DIRECTION)

    squared_lengths, outside = np.empty((2, len(scaled)))
    for fold in range(_FOLDS):
        held = group_numbers % _FOLDS == fold
        squared_lengths[held], outside[held] = squared_lengths_and_outside(
            scaled[held], main_directions(scaled[~held], count)
        )
    novelty = np.divide(
        outside, squared_lengths, out=np.zeros(len(scaled)), where=squared_lengths > 0
    )
    by_class = [np.quantile(novelty[labels == each], _CLASS_QUANTILE) for each in np.unique(labels)]
    limit = max(np.quantile(novelty, _NOVELTY_QUANTILE), *by_class)
    if len(novelty) < _FEW_ROWS:
        limit += _MARGIN_FOR_FEW_ROWS * novelty.std()
    shortest, longest = np.quantile(squared_lengths, [1 - _NOVELTY_QUANTILE, _NOVELTY_QUANTILE])
    return Likeness(
        columns=tuple(columns),
        directions=main_directions(scaled, count).astype("<f4").tobytes(),
        most_novelty=min(float(limit), 1),
        least_squared_length=float(shortest) / _TIMES_SHORTER,
        most_squared_length=float(longest) * _TIMES_LONGER,
    )


def main_directions(scaled: Matrix, count: int) -> Matrix:
    """Returns the first singular vectors of the rows at unit length, as `[columns, count]`."""
    step = math.ceil(len(scaled) / _MOST_ROWS_FITTED)
    rows = scaled[::step].astype(np.float64)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    singular_vectors = np.linalg.svd(rows, full_matrices=False)[2]
    return np.ascontiguousarray(singular_vectors[:count].T, np.float32)
