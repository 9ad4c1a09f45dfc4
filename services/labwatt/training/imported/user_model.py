"""What importing needs of a model, whichever library trained it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from numpy.typing import NDArray

from labwatt.core.arrays import Floats
from labwatt.core.errors import InputError
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.imported.columns import GraphColumn

# One array for each of a model's inputs, as the user's own code would pass it. An input of words
# has an array of objects, and any other has one of floats.
InputArrays = Sequence[NDArray[Any]]

# A model that has one of these among its categories was given that text for a missing word.
GAP_WORDS = ("", "nan")


@dataclass(frozen=True)
class ModelInput:
    """One column that a model takes."""

    # This is None if the model knows its inputs only by their order.
    name: str | None
    _: KW_ONLY
    takes_words: bool = False
    # The words that the model knows, in its own types and order. They may be numbers too.
    categories: tuple[Any, ...] = ()
    # Whether it takes each category as a code. Without `categories`, only the user knows which.
    takes_codes: bool = False
    # What the model is given for a missing value.
    gap: Any = math.nan
    # A number such as -999 that the model is known to take for a gap too.
    number_for_gap: float = math.nan
    # This is false if nothing in the model shows that it was made for gaps in this input.
    provides_for_gaps: bool = True
    # A pipeline may ask for a column only to drop it.
    is_used: bool = True
    # A booster takes every column, although no tree may split on it.
    affects_answers: bool = True


class UserModel(ABC):
    """A fitted classifier that was trained outside labwatt."""

    # What it is, in a few words that can follow "Imported", such as "XGBoost model".
    origin: str
    inputs: list[ModelInput]
    # The label of each column of probabilities. A model that stores none has 0, 1 and so on.
    classes: list[Any]
    # Such a model contains patients' data, and is saved only if the user asks.
    holds_training_rows = False

    @abstractmethod
    def predict(self, arrays: InputArrays) -> Floats:
        """Returns the probabilities that the model's own library gives, as `[rows, classes]`."""

    def are_zeros_in_doubt(self, arrays: InputArrays) -> bool:
        """Says whether the model may take these rows' zeros for gaps, unknown to labwatt."""
        return False

    @abstractmethod
    def write(
        self, graph: FeatureGraph, columns: Sequence[GraphColumn], sample: InputArrays
    ) -> str:
        """Adds nodes that compute the same as `predict`, and returns their float64 output.

        `columns` has an entry for each input, and `sample` some rows that the model can score.
        """


def regressor_error(what: str) -> InputError:
    """Returns the error for a model that gives something other than its classes' probabilities."""
    return InputError(
        f"{what} is a regressor or a ranker, and gives no probabilities of classes: "
        "import a classifier."
    )


def first_line(error: Exception) -> str:
    """Returns the start of another library's message, to be quoted within one of labwatt's."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0][:200].rstrip(".")
