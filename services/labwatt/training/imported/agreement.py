"""Checks, row by row, that a served graph gives a user's own probabilities."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from labwatt.backends.onnx_runtime import Graph
from labwatt.core.arrays import Flags, Floats, Matrix
from labwatt.core.errors import InputError
from labwatt.files.dataset import Dataset
from labwatt.lab.names import listed, quoted
from labwatt.training.export.checked import probabilities_of
from labwatt.training.imported.cells import LabelledCells, number_in, word_of
from labwatt.training.imported.columns import is_gap
from labwatt.training.imported.feeds import Feeds, can_score, own_arrays, served_arrays
from labwatt.training.imported.options import OwnModelOptions
from labwatt.training.imported.user_model import InputArrays, UserModel, first_line
from labwatt.training.schema.schema_file import FieldEdits

TOLERANCE = 1e-5
# Probabilities that were summed in float32 add up to 1 within this.
_SUM_TOLERANCE = 1e-4
# Scores that were saved with fewer decimal places than this are too coarse to prove anything.
_FEWEST_DECIMAL_PLACES = 3
_FURTHER_ROWS, _SHARE_BLANKED = 2048, 0.3


@dataclass(frozen=True)
class Reference:
    """What a user's own model gives for those rows of a labelled table that it can score."""

    # These three have the same rows.
    data: Dataset
    cells: LabelledCells
    arrays: InputArrays
    # The shape is [rows, the model's own classes].
    probabilities: Floats

    @classmethod
    def of(
        cls,
        model: UserModel,
        feeds: Feeds,
        cells: LabelledCells,
        data: Dataset,
        options: OwnModelOptions,
    ) -> "Reference":
        """Runs the user's model. Raises `InputError` unless it gives probabilities for each row."""
        chosen = can_score(feeds, data.features)
        chosen[list(data.unread)] = False
        if not chosen.any():
            raise InputError(
                f"Every row of {cells.file.sheet.name} has a gap that the model cannot take: "
                "import it together with the step that fills gaps."
            )
        data = data.take(chosen)
        cells = cells.on_lines(data.lines)
        arrays = own_arrays(feeds, cells, data, options)
        try:
            probabilities = model.predict(arrays)
        except Exception as error:  # The user's model may fail in any way.
            raise InputError(
                f"The model cannot score {cells.file.sheet.name} ({first_line(error)}): "
                "give the table as the model takes it."
            ) from error
        is_proper = (probabilities >= -_SUM_TOLERANCE).all(axis=1)
        is_proper &= np.abs(probabilities.sum(axis=1) - 1) <= _SUM_TOLERANCE
        if not is_proper.all():
            row = int(is_proper.argmin())
            scores = ", ".join(f"{score:.3g}" for score in probabilities[row])
            raise InputError(
                f"For {cells.place(row)}, the model gives {scores}, which are not probabilities "
                "that add up to 1: import a classifier that gives them, or add --scores logits if "
                "an ONNX graph gives logits."
            )
        return cls(data, cells, arrays, probabilities)

    def difference_from(self, served: Floats, shares: Floats, feeds: Feeds) -> float:
        """Returns the graph's largest error. Raises `InputError` if it is beyond `TOLERANCE`."""
        errors = np.abs(served - self.probabilities @ shares).max(axis=1)
        differs = ~(errors <= TOLERANCE)
        if differs.any():
            row = int(differs.argmax())
            raise InputError(
                "As served, the model would differ from its own probabilities "
                f"{_extent(errors, differs)}, as in {self.cells.place(row)}"
                f"{self._cause(row, feeds)}."
            )
        return float(errors.max())

    def difference_from_expected(self, served: Floats, options: OwnModelOptions) -> float:
        """Returns the largest difference from the columns that `--expect` names.

        Raises `InputError` if it is more than the tolerance and those columns' rounding explain.
        """
        compared = served[:, 1:] if served.shape[1] == 2 else served
        if len(options.expect) != compared.shape[1]:
            wanted = self.data.target.classes[-compared.shape[1] :]
            raise InputError(
                f"Give --expect the probability of each of these, in order: {listed(wanted, 50)}."
            )
        largest = 0.0
        for name, found in zip(options.expect, compared.T, strict=True):
            expected, rounding = self._expected(name)
            errors = np.abs(found - expected)
            differs = errors > TOLERANCE + rounding
            if differs.any():
                row = int(differs.argmax())
                raise InputError(
                    f"The model differs from {quoted(name)} {_extent(errors, differs)}, as in "
                    f"{self.cells.place(row)} ({found[row]:.6f} against {expected[row]:.6f}): "
                    "check --fields and --positive, --zeros for XGBoost, and that the table holds "
                    "the values that the model was given."
                )
            largest = max(largest, float(errors.max()))
        return largest

    def _expected(self, name: str) -> tuple[Floats, float]:
        """Returns a column of the user's probabilities, and the most that rounding moved them."""
        sheet = self.cells.file.sheet
        texts = self.cells.texts_by_column[sheet.column(name)]
        distinct = [number_in(text, FieldEdits(), sheet.decimal) for text in texts.texts]
        expected = np.array(distinct)[texts.codes]
        is_probability = (expected >= 0) & (expected <= 1)
        if not is_probability.all():
            row = int(is_probability.argmin())
            raise InputError(
                f"{self.cells.place(row)}: {quoted(name)} is {quoted(texts[row])}, which is no "
                "probability: give --expect a column with a number from 0 to 1 in every row."
            )
        exponents = [Decimal(repr(each)).as_tuple().exponent for each in set(expected.tolist())]
        places = -min(map(int, exponents))
        return expected, 0.5 * 10.0**-places if places >= _FEWEST_DECIMAL_PLACES else 0.0

    def _cause(self, row: int, feeds: Feeds) -> str:
        """Names a value that a server would read otherwise, as the end of a sentence."""
        served = served_arrays(feeds, self.data.features[row : row + 1])
        for feed, own_values, (theirs,) in zip(feeds, self.arrays, served, strict=True):
            own = own_values[row]
            if feed is None or own == theirs or (is_gap(own) and is_gap(theirs)):
                continue
            name = quoted(feed.field.name)
            if feed.given.takes_words:
                return (
                    f", where a server reads the {_shown(own)} in {name} as {_shown(theirs)}: if "
                    "they mean the same, correct the cells or list `synonyms` in a --schema file"
                )
            if own in feed.field.no_result_codes:
                return (
                    f", where {name} has the code {own:g} beside other gaps: add --not-done gap "
                    "if the model was given a gap for it, or else write every gap as that code"
                )
        return (
            ": some step of it is not converted exactly, or depends on a value's eighth digit or "
            "on other rows, so replace that step or export the model as ONNX yourself"
        )


def check_further_rows(
    model: UserModel, feeds: Feeds, graph: Graph, features: Matrix, shares: Floats
) -> None:
    """Compares graph and model on made-up rows, and raises `InputError` if they differ.

    A table's own rows reach few of a forest's splits, and may have few gaps. So these rows take
    each value from another of the table's rows, and half of them have further gaps.
    """
    random = np.random.default_rng(0)
    donors = random.integers(len(features), size=(_FURTHER_ROWS, features.shape[1]))
    rows = np.take_along_axis(features, donors, axis=0)
    with_gaps = rows[: _FURTHER_ROWS // 2]
    for feed in feeds:
        if feed and feed.takes_gaps and feed.may_be_missing:
            with_gaps[random.random(len(with_gaps)) < _SHARE_BLANKED, feed.position] = np.nan
    own = model.predict(served_arrays(feeds, rows)) @ shares
    errors = np.abs(probabilities_of(graph, rows) - own).max(axis=1)
    differs = ~(errors <= TOLERANCE)
    if not differs.any():
        return
    start = f"As served, the model would differ from its own probabilities by {errors.max():.2g}"
    if np.isnan(rows[differs]).any(axis=1).all():
        raise InputError(f"{start} where values are missing: fill the gaps in a step of its own.")
    raise InputError(
        f"{start} on other mixtures of the table's values: some step of it is not converted "
        "exactly, so replace that step or export the model as ONNX yourself."
    )


def _extent(errors: Floats, differs: Flags) -> str:
    return f"on {differs.sum():,} of {len(errors):,} rows, by up to {errors.max():.2g}"


def _shown(word: object) -> str:
    return "gap" if is_gap(word) else quoted(word_of(word))
