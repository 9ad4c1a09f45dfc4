"""Decides which isolates train the models, and which give the reported figures."""

from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Flags
from labwatt.training.folds import deal_folds
from labwatt.training.job import TrainingJob
from labwatt.training.spectra.cohort import IsolateCohort, require_every_class
from labwatt.training.table.comparison import fold_count
from labwatt.training.table.split import (
    HOLD_OUT_PARTS,
    LEAST_HELD_OUT_PER_CLASS,
    check_held_out,
    described,
    newest_quarter,
)


@dataclass(frozen=True)
class IsolateSplit:
    """The isolates that take part, and which of them are held out."""

    cohort: IsolateCohort
    # If none is held out, all are judged by nested cross-validation.
    held: Flags
    # One sentence that says where the figures come from.
    description: str


def split_isolates(cohort: IsolateCohort, job: TrainingJob) -> IsolateSplit:
    """Holds out the newest isolates if that was asked for, or else a quarter if there are many."""
    if cohort.latest_column:
        source = f"the newest isolates by {cohort.latest_column}"
        newest = newest_quarter(cohort.times, cohort.latest_column)
        is_used = newest | ~np.isin(cohort.groups, cohort.groups[newest])
        if left_out := int((~is_used).sum()):
            job.notice(
                f"Left out {left_out:,} earlier isolates that share a group, a sample id or a "
                "spectrum with a held-out one."
            )
        cohort, held = cohort.take(is_used), newest[is_used]
        advice = "add earlier ones, or leave out --latest."
        require_every_class(cohort.take(~held), advice, " before the newest quarter")
        check_held_out(cohort.labels[held], cohort.target.classes, source, job)
    elif np.bincount(cohort.labels).min() >= HOLD_OUT_PARTS * LEAST_HELD_OUT_PER_CLASS:
        source = "a stratified hold-out"
        held = deal_folds(cohort.labels, cohort.groups, HOLD_OUT_PARTS, job.options.seed) == 0
    else:
        held = np.zeros(len(cohort.ids), bool)
        method = f"nested {fold_count(job)}-fold cross-validation of {len(held):,} isolates"
        return IsolateSplit(cohort, held, described(method, cohort.group_column))
    method = f"{source} ({held.sum():,} isolates), which training never saw"
    return IsolateSplit(cohort, held, described(method, cohort.group_column))
