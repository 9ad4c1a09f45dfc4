"""What a model family supplies. Tuning, calibration, export and figures are done for it."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labwatt.bundle.engines import BackendName
from labwatt.core.arrays import Flags, Integers
from labwatt.training.fitted import Fitted
from labwatt.training.table import families
from labwatt.training.table.encoding import Encoding

# Hyperparameters. They are stored in the manifest, so values are plain numbers and words.
Settings = dict[str, Any]


@dataclass(frozen=True)
class LabelledRows:
    """Labelled rows of a feature matrix. Every class is present when a family is given them."""

    features: NDArray[np.float32]
    labels: Integers
    classes: int
    # By column: how many words a category has. 0 for a number or a grade, which are ordered.
    category_sizes: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Integers | Flags) -> "LabelledRows":
        return replace(self, features=self.features[rows], labels=self.labels[rows])

    @cached_property
    def encoding(self) -> Encoding:
        """For families that cannot take gaps, words or unscaled numbers."""
        return Encoding.learn(self.features, self.category_sizes)


class Family(ABC):
    name: str
    description: str
    backend: BackendName = "neural"
    in_default_set = False
    holds_training_rows = False

    @abstractmethod
    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        """The settings to search. Of those that validate equally well, the first wins."""

    @abstractmethod
    def fit(self, rows: LabelledRows, settings: Settings) -> Fitted:
        """Must be repeatable, and use one thread: several fits run at once."""

    def stages(self, fitted: Any, settings: Settings) -> Iterator[tuple[Settings, Fitted]]:
        """The candidates that one fit gives: an ensemble can also offer its first few trees."""
        yield settings, fitted

    def handicap(self, settings: Settings) -> float:
        """Taken off a candidate's score, in a search that also minds cost."""
        return 0.0

    def final_settings(self, settings: Settings, quick: bool) -> Settings:
        """For the model that is saved, where more is known to be better but slow to search."""
        return settings

    def too_slow(self, rows: LabelledRows) -> str | None:
        """Why a table of this size is better trained without this family, if it is."""
        return None


class Variant(ABC):
    """A model made from another family's tuned one, such as by pruning it."""

    name: str
    description: str
    parent: Family
    in_default_set = False

    @abstractmethod
    def derive(self, fitted: Any, rows: LabelledRows) -> Fitted:
        """`fitted` is the parent's model of `rows`, and must be left as it is."""


def parent_of(family: Family | Variant) -> Family:
    return family.parent if isinstance(family, Variant) else family


def all_families() -> dict[str, Family | Variant]:
    names = sorted(module.name for module in pkgutil.iter_modules(families.__path__))
    modules = (importlib.import_module(f"{families.__name__}.{name}") for name in names)
    return {family.name: family for module in modules for family in module.FAMILIES}


def grid(**choices: list[Any]) -> list[Settings]:
    """Every combination."""
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
