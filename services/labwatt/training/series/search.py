"""Cross-validates the models, and keeps each technique only where it helps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from labwatt.bundle.engines import BackendName
from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.core.progress import Progress
from labwatt.evaluation.roc import auroc
from labwatt.training.calibration import Calibration
from labwatt.training.fitted import Fitted
from labwatt.training.folds import deal_folds
from labwatt.training.series.boosted import fit_boosted, fit_lean
from labwatt.training.series.ensembles import Mean
from labwatt.training.series.examples import CUTS, Examples
from labwatt.training.series.findings import TechniqueTrial
from labwatt.training.series.linear import fit_linear
from labwatt.training.series.techniques import Learner, Technique

FOLDS = 4


@dataclass(frozen=True)
class Validated:
    """A way to fit a model, with its scores on the stays that each fold left out."""

    learn: Learner
    by_fold: Sequence[Fitted]
    # These are log-odds, shaped [stays, CUTS].
    scores: Floats
    labels: Integers
    trials: tuple[TechniqueTrial, ...] = ()

    @cached_property
    def auroc(self) -> float:
        """The AUROC over every cut, so that early hours count as well as the last."""
        return auroc(self.labels, self.scores.ravel()).value

    @cached_property
    def calibration(self) -> Calibration:
        """The calibration that fits the out-of-fold scores."""
        return Calibration.learn(self.scores.reshape(-1, 1), self.labels)


@dataclass(frozen=True)
class Candidate:
    """A cross-validated model, refitted on all the training stays."""

    name: str
    description: str
    backend: BackendName
    validated: Validated
    fitted: Fitted


class Search:
    """Trains each kind of early-warning model, all on the same folds."""

    def __init__(
        self,
        examples: Examples,
        groups: Integers,
        techniques: Sequence[Technique],
        seed: int,
        progress: Progress,
    ) -> None:
        """Stays with the same number in `groups` share a fold."""
        self._examples = examples
        self._techniques = techniques
        self._progress = progress
        self.folds = deal_folds(examples.outcomes, groups, FOLDS, seed)

    def models(self) -> list[Candidate]:
        """Returns the models to serve: linear, boosted, lean boosted, and a blend."""
        linear = self._finish("lr", "Logistic regression", "neural", self._best("lr", fit_linear))
        trees = self._finish(
            "xgb", "Gradient-boosted trees", "trees", self._best("xgb", fit_boosted)
        )
        lean = self._validate("xgb-lean", fit_lean)
        return [
            linear,
            trees,
            self._finish("xgb-lean", "A few small boosted trees", "trees", lean),
            _blend(linear, trees),
        ]

    def last_values_only(self, is_last_value: Flags) -> Candidate:
        """Returns a baseline that sees only the features marked in `is_last_value`."""
        name = "last values"
        validated = self._validate(name, lambda each: fit_boosted(each.showing(is_last_value)))
        return self._finish(name, "Boosted trees on each field's last value", "trees", validated)

    def _best(self, name: str, learn: Learner) -> Validated:
        """Tries each technique in turn, on top of those that were kept before it."""
        best, trials = self._validate(name, learn), []
        for technique in self._techniques:
            tried = self._validate(f"{name} with {technique.name}", technique.around(best.learn))
            kept = tried.auroc - best.auroc >= technique.least_gain
            trials.append(TechniqueTrial(name, technique.name, best.auroc, tried.auroc, kept))
            if kept:
                best = tried
        return replace(best, trials=tuple(trials))

    def _validate(self, name: str, learn: Learner) -> Validated:
        examples, by_fold = self._examples, []
        scores = np.empty((len(examples), CUTS))
        for fold in range(FOLDS):
            self._progress.step(f"Validating {name}", fold, FOLDS)
            left_out = self.folds == fold
            fitted = learn(examples.take(~left_out))
            scores[left_out] = fitted.scores(examples.take(left_out).features).reshape(-1, CUTS)
            by_fold.append(fitted)
        return Validated(learn, by_fold, scores, examples.labels)

    def _finish(
        self, name: str, description: str, backend: BackendName, validated: Validated
    ) -> Candidate:
        self._progress.step(f"Training {name}")
        return Candidate(name, description, backend, validated, validated.learn(self._examples))


def _blend(linear: Candidate, trees: Candidate) -> Candidate:
    one, other = linear.validated, trees.validated
    validated = Validated(
        lambda examples: Mean([one.learn(examples), other.learn(examples)]),
        [Mean(pair) for pair in zip(one.by_fold, other.by_fold, strict=True)],
        (one.scores + other.scores) / 2,
        one.labels,
    )
    description = f"The mean log-odds of {linear.name} and {trees.name}"
    return Candidate("blend", description, "trees", validated, Mean([linear.fitted, trees.fitted]))
