"""The clinical figures of a model's answers.

A refusal is never a right answer: it counts against sensitivity, specificity and accuracy.
AUROC and the predictive values describe the specimens that were answered.
"""

from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import predictive_value, wilson
from labwatt.evaluation.roc import auroc

REFUSED = -1


@dataclass(frozen=True)
class Answers:
    """A model's answers for some specimens, beside their true classes.

    Classes are numbered from 0. Of two classes, 1 is the positive one.
    """

    truth: Integers
    # The shape is [specimens, classes]. The rows of refused specimens are not read.
    probabilities: Floats
    # This is the class that was answered, or REFUSED.
    called: Integers

    @classmethod
    def at_cutoff(cls, truth: Integers, probabilities: Floats, cutoff: float | None) -> "Answers":
        """Chooses each specimen's class as the gateway does. A row of NaN is a refusal."""
        refused = np.isnan(probabilities).any(axis=1)
        return cls(truth, probabilities, np.where(refused, REFUSED, calls(probabilities, cutoff)))

    @property
    def answered(self) -> Flags:
        """Whether each specimen was answered rather than refused."""
        return np.asarray(self.called != REFUSED)

    @property
    def confusion(self) -> Integers:
        """The counts by true class (rows) and answer (columns). The last column is refusals."""
        classes = self.probabilities.shape[1]
        counts = np.zeros((classes, classes + 1), int)
        np.add.at(counts, (self.truth, self.called), 1)
        return counts

    def figures(self, prevalence: float | None = None) -> dict[str, Figure]:
        """Returns the figures by name, leaving out any that these specimens cannot give.

        With a `prevalence`, it adds the predictive values that a population with that prevalence
        would see.
        """
        counts, total = self.confusion, len(self.truth)
        shares = {"accuracy": (counts.trace(), total), "refusal_rate": (counts[:, -1].sum(), total)}
        if len(counts) == 2:
            shares |= {
                "sensitivity": (counts[1, 1], counts[1].sum()),
                "specificity": (counts[0, 0], counts[0].sum()),
                "ppv": (counts[1, 1], counts[:, 1].sum()),
                "npv": (counts[0, 0], counts[:, 0].sum()),
                "positive_rate": (counts[:, 1].sum(), counts[:, :2].sum()),
            }
        figures = {name: wilson(int(n), int(of)) for name, (n, of) in shares.items() if of}
        if len(np.unique(self.truth[self.answered])) > 1:
            figures["auroc"] = auroc(self.truth[self.answered], self.probabilities[self.answered])
        if prevalence is not None and len(counts) == 2 and counts.sum(axis=1).all():
            figures |= _at_prevalence(counts, prevalence)
        return figures


def calls(probabilities: Floats, cutoff: float | None) -> Integers:
    """Returns the class of each row: by the cutoff, or if there is none, the likeliest class."""
    if cutoff is None:
        return np.asarray(probabilities.argmax(axis=1))
    # In float32 the cutoff itself would be rounded, which the gateway does not do.
    return (probabilities[:, 1].astype(float) >= cutoff).astype(int)


def _at_prevalence(counts: Integers, prevalence: float) -> dict[str, Figure]:
    sizes, cells = counts.sum(axis=1).tolist(), counts.tolist()
    figures = {}
    for name, call, share in (("ppv", 1, prevalence), ("npv", 0, 1 - prevalence)):
        if counts[:, call].any():
            other = 1 - call
            figures[f"{name}_at_prevalence"] = predictive_value(
                cells[call][call], sizes[call], cells[other][call], sizes[other], share
            )
    return figures
