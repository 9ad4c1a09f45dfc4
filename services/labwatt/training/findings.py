"""What every trainer returns. Each adds what its own report shows, in its folder's findings.py."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labwatt.bundle.manifest import Floor, Spec
from labwatt.bundle.model import Model
from labwatt.core.arrays import Integers
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.performance import Performance
from labwatt.evaluation.refusals import RefusalGroup
from labwatt.evaluation.subgroups import gap_sentences
from labwatt.files.details import Details
from labwatt.lab.refusal import Refusal
from labwatt.training.refusals import group_refusals, refusal_notices


@dataclass(frozen=True)
class HeldOutPredictions:
    """What a server would answer for each specimen that the figures come from."""

    ids: Sequence[str]
    # Each specimen's true class, as an index into `classes`.
    truth: Integers
    classes: Sequence[str]
    answers_by_model: Mapping[str, Answers]
    refusal_by_row: Mapping[int, Refusal]
    # A number for each specimen's patient.
    patients: Integers
    # Each specimen's sex, age, date and the like.
    details: Details
    # Each specimen's line in its table, if every specimen has one line.
    lines: Sequence[int] | None = None

    @cached_property
    def performances(self) -> dict[str, Performance]:
        """Each model's counts, figures and subgroups, by its name."""
        groupings = self.details.groupings()
        return {
            name: Performance(answers, self.classes, self.patients, groupings)
            for name, answers in self.answers_by_model.items()
        }

    @cached_property
    def refusal_groups(self) -> list[RefusalGroup]:
        """The refused specimens counted by cause and class, with the commonest cause first."""
        refused = [(why, int(self.truth[row])) for row, why in self.refusal_by_row.items()]
        return group_refusals(refused, len(self.classes))

    def refusal_notices(self) -> list[str]:
        """Returns sentences on how many specimens were refused, why, and what would admit them."""
        class_sizes = np.bincount(self.truth, minlength=len(self.classes)).tolist()
        return refusal_notices(self.refusal_groups, self.classes, class_sizes)


@dataclass(frozen=True, kw_only=True)
class TrainingFindings:
    """A task's trained and evaluated models, before they are profiled and stored."""

    spec: Spec
    models: list[Model]
    floor: Floor
    # One sentence that says where the figures come from.
    evaluation: str
    # Further files for the bundle, by name.
    attachments: dict[str, bytes]
    # These are profiled and reported, but not stored.
    unsaved_models: Sequence[Model] = ()

    def warnings(self, default_model: str | None) -> list[str]:
        """Returns what the user should hear about the held-out figures when training ends."""
        return []

    def gaps(self, default_model: str | None) -> tuple[str, ...]:
        """Returns a sentence for each gap between groups in a model that may be routed to."""
        return ()


@dataclass(frozen=True, kw_only=True)
class SpecimenFindings(TrainingFindings):
    """The findings for a task that gives each specimen a class, as a detector does not."""

    # For early warning, these are the answers at the end of each held-out stay.
    held_out: HeldOutPredictions

    def gaps(self, default_model: str | None) -> tuple[str, ...]:
        names = [model.card.name for model in self.models if self.floor.admits(model.card)]
        names.sort(key=lambda name: name != default_model)
        performances = self.held_out.performances
        return tuple(gap_sentences({name: performances[name].gaps for name in names}))
