"""What a model family has to supply. Tuning, calibration, export and figures are shared."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from labwatt.bundle.engines import BackendName
from labwatt.bundle.imported import ImportRecord
from labwatt.core.arrays import Flags, Integers, Matrix
from labwatt.training.fitted import Fitted
from labwatt.training.table import families
from labwatt.training.table.encoding import Encoding

# A model's hyperparameters. The manifest stores them, so values are plain numbers and words.
Settings = dict[str, Any]


@dataclass(frozen=True)
class LabelledRows:
    """A feature matrix with each row's class. A family is always given rows of every class."""

    features: Matrix
    labels: Integers
    classes: int
    # For each column, how many words its category has. It is 0 for a number or a grade.
    category_sizes: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Integers | Flags) -> "LabelledRows":
        """Returns only the chosen rows."""
        return replace(self, features=self.features[rows], labels=self.labels[rows])

    @cached_property
    def encoding(self) -> Encoding:
        """An encoding learned from these rows, for families that need scaled, complete numbers."""
        return Encoding.learn(self.features, self.category_sizes)


class Family(ABC):
    """A kind of model, such as a random forest, with the settings that are worth searching."""

    name: str
    description: str
    backend: BackendName = "neural"
    in_default_set = False
    # Such a model contains patients' data, and is saved only if the user asks.
    holds_training_rows = False
    # Only a model that was trained elsewhere has this.
    imported: ImportRecord | None = None
    # The model cannot take a gap in these fields, whatever a schema file says.
    needed_fields: Sequence[str] = ()

    @abstractmethod
    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        """Returns the settings to search. Of those that validate equally well, the first wins."""

    @abstractmethod
    def fit(self, rows: LabelledRows, settings: Settings) -> Fitted:
        """Trains one model. It must be repeatable and use one thread, since several run at once."""

    def stages(self, fitted: Any, settings: Settings) -> Iterator[tuple[Settings, Fitted]]:
        """Yields the models that one fit gives. An ensemble can also offer its first few trees."""
        yield settings, fitted

    def handicap(self, settings: Settings) -> float:
        """Returns a penalty on these settings' score, for a search that also weighs cost."""
        return 0.0

    def final_settings(self, settings: Settings, quick: bool) -> Settings:
        """Returns the settings for the saved model, such as more trees than the search used."""
        return settings

    def too_slow(self, rows: LabelledRows) -> str | None:
        """Returns the reason to skip this family on a table of this size, if there is one."""
        return None

    def can_score(self, features: Matrix) -> Flags:
        """Marks the rows for which the model's scores mean something. The guard refuses others."""
        return np.ones(len(features), bool)


class Variant(ABC):
    """A model that is made from another family's tuned model, such as by pruning it."""

    name: str
    description: str
    parent: Family
    in_default_set = False

    @abstractmethod
    def derive(self, fitted: Any, rows: LabelledRows) -> Fitted:
        """Makes the variant from the parent's model of `rows`, which it must not change."""


def parent_of(family: Family | Variant) -> Family:
    """Returns the family that is tuned for a variant. A family is its own parent."""
    return family.parent if isinstance(family, Variant) else family


def all_families() -> dict[str, Family | Variant]:
    """Returns every family and variant in the `families` package, by name."""
    found = {}
    for name in sorted(module.name for module in pkgutil.iter_modules(families.__path__)):
        for family in importlib.import_module(f"{families.__name__}.{name}").FAMILIES:
            found[family.name] = family
    return found


def grid(**choices: list[Any]) -> list[Settings]:
    """Returns every combination of the choices, as settings."""
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
