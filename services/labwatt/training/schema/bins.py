"""Chooses each field's bins and counts training in them, so that drift can be seen later."""

import numpy as np

from labwatt.core.arrays import Floats32, Matrix
from labwatt.lab.bins import BinCounter, just_below
from labwatt.lab.guard.table import TableGuard
from labwatt.lab.schema import Field, FieldBins, Schema

# The quartiles show a shift of the whole field, and the outer two a rise in extreme values.
_SHARES_BELOW_EDGES = np.array([0.01, 0.25, 0.5, 0.75, 0.99])


def with_bins(schema: Schema, features: Matrix) -> Schema:
    """Returns the schema with each field's bins, and the counts of these rows in them.

    The rows that the schema's guard refuses are left out, as they are from a server's counts.
    """
    refused = TableGuard(schema).check(features).refusals
    scored = np.delete(features, list(refused), axis=0)
    edges_by_field = list(map(_choose_edges, schema.fields, scored.T))
    counter = BinCounter(edges_by_field)
    counter.add(scored)
    fields = []
    for field, edges, counts in zip(schema.fields, edges_by_field, counter.counts(), strict=True):
        fields.append(field.model_copy(update={"bins": FieldBins(edges=edges, counts=counts)}))
    return schema.model_copy(update={"fields": tuple(fields)})


def _choose_edges(field: Field, column: Floats32) -> tuple[float, ...]:
    """Gives each word a bin, and cuts numbers as near to the wanted shares as their ties allow."""
    if field.words:
        return tuple(map(float, range(len(field.words) - 1)))
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if not len(values):
        return ()
    # The first cut has nothing below it and the last nothing above, which suits a field whose
    # lowest or highest value is a common one.
    cuts = np.array([just_below(values[0]), *values])
    shares_below = np.append(0, counts.cumsum()) / counts.sum()
    nearest = np.abs(shares_below[:, None] - _SHARES_BELOW_EDGES).argmin(axis=0)
    return tuple(np.unique(cuts[nearest]).tolist())
