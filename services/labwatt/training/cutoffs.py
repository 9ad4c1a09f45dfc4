"""The options that say where a model's labels change, and the cutoffs that they give it."""

from typing import NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from labwatt.core.arrays import Floats, Integers
from labwatt.core.errors import InputError
from labwatt.core.keywords import Numbers
from labwatt.core.record import Record
from labwatt.evaluation.cutoffs import choose_cutoff, choose_grey_zone, cutoff_stability
from labwatt.evaluation.figure import Figure


class Cutoffs(NamedTuple):
    """A model's cutoffs, as its `ModelCard` stores them under the same names."""

    cutoff: float | None
    rule_out_cutoff: float | None = None


class CutoffOptions(Record, title="Models"):
    """How a table model gets its cutoffs. With no option, it gets Youden's."""

    sensitivity: float | None = Field(
        None, gt=0, le=1, description="Set the cutoff for this sensitivity, not by Youden's index."
    )
    cutoff: float | None = Field(
        None, gt=0, lt=1, description="Call a specimen positive from this probability, such as 0.2."
    )
    grey_zone: Numbers = Field(
        (),
        description="SENS,SPEC, such as 0.95,0.9: rule out at this sensitivity, rule in at this "
        "specificity, and answer 'indeterminate' in between.",
    )

    @field_validator("grey_zone")
    @classmethod
    def _is_two_shares(cls, shares: tuple[float, ...]) -> tuple[float, ...]:
        if shares and (len(shares) != 2 or not all(0 < share <= 1 for share in shares)):
            raise ValueError(
                "give a sensitivity and a specificity as fractions up to 1, such as 0.95,0.9"
            )
        return shares

    @model_validator(mode="after")
    def _sets_the_cutoff_one_way(self) -> Self:
        if len(self._given_flags()) > 1:
            raise ValueError(f"{' and '.join(self._given_flags())} each set the cutoff: give one")
        return self

    def check_classes(self, classes: int) -> None:
        """Raises `InputError` if an option was given for a task that has no cutoff."""
        if classes > 2 and self._given_flags():
            raise InputError(
                f"{self._given_flags()[0]} needs two classes: name the positive ones with "
                "--positive A,B."
            )

    def cutoffs_for(self, truth: Integers, probabilities: Floats) -> Cutoffs:
        """Returns the cutoffs of a model that gave these [specimens, classes] probabilities.

        Unless `cutoff` was given, these must not be specimens that the model was fitted on, nor
        those that its reported figures come from.
        """
        if probabilities.shape[1] > 2:
            return Cutoffs(None)
        if self.cutoff is not None:
            return Cutoffs(self.cutoff)
        positive, scores = truth == 1, probabilities[:, 1]
        if self.grey_zone:
            rule_out, rule_in = choose_grey_zone(positive, scores, *self.grey_zone)
            return Cutoffs(rule_in, rule_out)
        return Cutoffs(choose_cutoff(positive, scores, self.sensitivity))

    def stability_of_cutoff(self, truth: Integers, probabilities: Floats) -> Figure | None:
        """Returns `cutoffs_for`'s cutoff with its range in resampled specimens, if there is one."""
        if probabilities.shape[1] > 2:
            return None
        return cutoff_stability(
            truth == 1, lambda rows: self.cutoffs_for(truth[rows], probabilities[rows]).cutoff or 0
        )

    def _given_flags(self) -> list[str]:
        given = {
            "--sensitivity": self.sensitivity,
            "--cutoff": self.cutoff,
            "--grey-zone": self.grey_zone,
        }
        return [flag for flag, value in given.items() if value]
