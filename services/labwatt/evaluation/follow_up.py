"""The figures of answers that were really given, of which only some ever get an outcome.

Where the answer decides who gets a culture, the specimens with outcomes are not a fair sample:
sensitivity looks better than it is, and specificity worse. This is partial verification bias.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.answers import INDETERMINATE, REFUSED, Answers
from labwatt.evaluation.figure import Figure, plain_figures
from labwatt.evaluation.proportions import wilson

# These need no outcome, so they describe every specimen.
_RATES = ("refusal_rate", "indeterminate_rate", "positive_rate")
# These are counted among the specimens that got one answer, so the bias does not touch them.
_PREDICTIVE_VALUES = ("ppv", "npv")
# Follow-up is uneven if one answer is clearly this many times likelier than another to get one.
_UNEVEN_RATIO = 1.1
# With many classes, rare answers that have no outcome may be passed over, up to this share.
_MOST_UNSEEN_SHARE = 0.05
_DRAWS = 4000


@dataclass(frozen=True)
class FollowUp:
    """Some specimens' answers, and the outcomes that are known so far."""

    class_count: int
    # These two are as in `Answers`, but a specimen with no outcome has a negative truth.
    truth: Integers
    called: Integers
    # The probability of the second of two classes, or NaN where there is none.
    risks: Floats

    def take(self, rows: Flags | Integers) -> "FollowUp":
        """Returns the follow-up of only these specimens."""
        return FollowUp(self.class_count, self.truth[rows], self.called[rows], self.risks[rows])

    def matched_answers(self) -> Answers:
        """Returns the answers of the specimens that have an outcome."""
        return self.take(self.has_outcome)._answers()

    def _answers(self) -> Answers:
        if self.class_count == 2:
            return Answers(self.truth, np.column_stack([1 - self.risks, self.risks]), self.called)
        unknown = np.broadcast_to(np.nan, (self.answered, self.class_count))
        return Answers(self.truth, unknown, self.called)

    @property
    def has_outcome(self) -> Flags:
        """Whether each specimen's outcome is known."""
        return np.asarray(self.truth >= 0)

    @property
    def answered(self) -> int:
        """The number of specimens, including those whose answer was a refusal."""
        return len(self.called)

    @property
    def matched(self) -> int:
        """The number of specimens that have an outcome."""
        return int(self.confusion.sum())

    @cached_property
    def answer_counts(self) -> Integers:
        """The number of specimens that got each answer, in the order of `confusion`'s columns."""
        columns = self.class_count + 2
        return np.bincount(self.called.astype(int) % columns, minlength=columns)

    @cached_property
    def confusion(self) -> Integers:
        """The specimens that have an outcome, counted as in `Answers.confusion`."""
        return self.matched_answers().confusion

    @property
    def followed_shares(self) -> dict[int, Figure]:
        """The share that has an outcome, for each answer that was given other than a refusal."""
        shares = {}
        for answer in (*range(self.class_count), INDETERMINATE):
            if total := int(self.answer_counts[answer]):
                shares[answer] = wilson(int(self.confusion[:, answer].sum()), total)
        return shares

    @cached_property
    def is_uneven(self) -> bool:
        """Whether specimens with one answer clearly get outcomes more often than with another."""
        # In a table of only the positive cultures, it is the outcome that decides who is listed.
        if np.count_nonzero(self.confusion.sum(axis=1)) < 2:
            return False
        shares = self.followed_shares.values()
        lowest = min((each.high for each in shares), default=1.0)
        return any(each.low > _UNEVEN_RATIO * lowest for each in shares)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """The figures as counted. Those that the bias would wholly decide are left out."""
        figures = self.matched_answers().figures()
        if self.is_blind:
            figures = {name: figures[name] for name in _PREDICTIVE_VALUES if name in figures}
        shares = self._answers().shares()
        for name in _RATES:
            if name in shares and shares[name].among.any():
                counted, among = shares[name]
                figures[name] = wilson(int(counted[among].sum()), int(among.sum()))
        return figures

    @cached_property
    def corrected_figures(self) -> dict[str, Figure]:
        """The figures with the bias taken out, if follow-up is uneven and they can be had."""
        return _corrected(self.confusion, self.answer_counts) if self.is_uneven else {}

    @property
    def is_blind(self) -> bool:
        """Whether some answer never gets an outcome, so that its errors cannot be seen at all."""
        return self.is_uneven and not self.corrected_figures

    @property
    def fair_figures(self) -> dict[str, Figure]:
        """The figures that may be compared with a limit, or with those of a bundle."""
        if not self.is_uneven:
            return self.figures
        unbiased = self.figures.keys() & {*_RATES, *_PREDICTIVE_VALUES}
        return {name: self.figures[name] for name in unbiased} | self.corrected_figures

    def specimens_behind(self, figure: str) -> int:
        """Returns how many specimens a figure rests on. For AUROC, that is the smaller class."""
        by_class, by_answer = self.confusion.sum(axis=1), self.confusion.sum(axis=0)
        counts = {
            "sensitivity": by_class[1],
            "specificity": by_class[0],
            "rule_out_sensitivity": by_class[1],
            "rule_in_specificity": by_class[0],
            "auroc": by_class.min(),
            "ppv": by_answer[1],
            "npv": by_answer[0],
            "accuracy": self.matched,
        }
        return int(counts.get(figure, self.answered))

    def summary(self) -> dict[str, object]:
        """Returns the counts and the figures as plain values, ready for JSON."""
        return {
            "answered": self.answered,
            "matched": self.matched,
            "refused": int(self.answer_counts[REFUSED]),
            "indeterminate": int(self.answer_counts[INDETERMINATE]),
            "figures": plain_figures(self.figures),
            "uneven_follow_up": self.is_uneven,
            "corrected_figures": plain_figures(self.corrected_figures),
        }


def _corrected(confusion: Integers, answer_counts: Integers) -> dict[str, Figure]:
    """Applies Begg and Greenes's correction, which scales each answer's outcomes up to its count.

    The intervals are the percentiles of draws from Jeffreys's posterior. The seed is fixed, so
    that the same counts always give the same intervals.
    """
    classes, outcomes = len(confusion), confusion.sum(axis=0)
    unseen = answer_counts[:REFUSED][outcomes[:REFUSED] == 0].sum()
    if unseen > (0 if classes == 2 else _MOST_UNSEEN_SHARE * answer_counts.sum()):
        return {}
    random = np.random.default_rng(0)
    # The first row holds the estimate, and each of the others a draw.
    by_class, right, undecided = np.zeros((3, 1 + _DRAWS, classes))
    for answer in np.flatnonzero(outcomes):
        seen, total = confusion[:, answer], answer_counts[answer]
        totals = random.gamma(total, size=(_DRAWS, 1))
        drawn = totals * random.dirichlet(seen + 1 / classes, _DRAWS)
        weights = np.vstack([total * seen / outcomes[answer], drawn])
        by_class += weights
        if answer < classes:
            right[:, answer] = weights[:, answer]
        elif answer == len(outcomes) + INDETERMINATE:
            undecided = weights
    figures = {"accuracy": _from_draws(right.sum(axis=1) / by_class.sum(axis=1))}
    if classes == 2:
        labelled, not_wrong = right / by_class, (right + undecided) / by_class
        figures["specificity"], figures["sensitivity"] = map(_from_draws, labelled.T)
        if undecided.any():
            figures["rule_in_specificity"] = _from_draws(not_wrong[:, 0])
            figures["rule_out_sensitivity"] = _from_draws(not_wrong[:, 1])
    return figures


def _from_draws(estimate_and_draws: Floats) -> Figure:
    value = float(estimate_and_draws[0])
    low, high = np.percentile(estimate_and_draws[1:], [2.5, 97.5]).tolist()
    return Figure(value=value, low=min(low, value), high=max(high, value))
