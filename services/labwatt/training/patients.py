"""Works out which rows or stays belong together, so that no split separates a patient's."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from labwatt.core.arrays import Flags, Integers
from labwatt.core.errors import InputError
from labwatt.core.progress import Progress
from labwatt.lab.names import quoted

# Leaving out a greater share than this would change which patients the figures describe.
MOST_BLANK_SHARE = 0.2


def with_a_patient(patients: Sequence[str], column: str, what: str, progress: Progress) -> Flags:
    """Returns which rows or stays name their patient. `what` is their name in messages.

    One that names nobody could be any patient's, so neither side of a split is safe for it. Raises
    `InputError` if there are too many of those.
    """
    known = np.array([bool(patient) for patient in patients])
    blanks = int((~known).sum())
    if blanks > MOST_BLANK_SHARE * len(known):
        raise InputError(
            f"{quoted(column)} is blank in {blanks:,} of {len(known):,} {what}, so a patient could "
            "be both trained and tested on, which would flatter the figures: write it on every "
            "row, give --group another column, or if no patient comes twice, delete the column."
        )
    if blanks:
        progress.notice(
            f"Left out {blanks:,} {what} in which {quoted(column)} is blank, since they could be "
            "any patient's: fill it in to use them."
        )
    return known


def linked(*keyings: Sequence[Hashable]) -> Integers:
    """Returns a group number, from 0, for each row.

    Each of the `keyings` has a key for every row. Rows are in one group if they share a key in any
    of them, directly or through other rows. An empty key links nothing.
    """
    count = len(keyings[0])
    rows, first_rows = [], []
    for keys in keyings:
        first_row_by_key: dict[Hashable, int] = {}
        for row, key in enumerate(keys):
            rows.append(row)
            first_rows.append(row if key == "" else first_row_by_key.setdefault(key, row))
    links = coo_array((np.ones(len(rows)), (rows, first_rows)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], int)
