import numpy as np
import pytest

from labwatt.lab.bins import BinCounter
from labwatt.lab.schema import Field, Schema
from labwatt.training.schema.bins import with_bins


def test_the_counts_are_those_of_a_plain_search():
    random = np.random.default_rng(0)
    rows = random.integers(0, 30, (1200, 20)).astype(np.float32)
    rows[random.random(rows.shape) < 0.1] = np.nan
    edges = [tuple(range(29)), (), (-1,), *[(3, 10.5, 20)] * 17]
    counter = BinCounter(edges)
    counter.add(rows[:1])
    counter.add(rows[1:])
    for column, own, counts in zip(rows.T, edges, counter.counts(), strict=True):
        bins = np.where(np.isnan(column), len(own) + 1, np.searchsorted(own, column))
        assert counts == tuple(np.bincount(bins, minlength=len(own) + 2))


@pytest.mark.parametrize(
    ("values", "counts"),
    [
        (range(100), (1, 24, 25, 25, 24, 1, 0)),
        # A field with ties can still be seen to move either way.
        ([0] * 10 + [1] * 90, (0, 10, 90, 0, 0)),
        ([7] * 50 + [np.nan] * 50, (0, 50, 0, 50)),
        ([np.nan] * 20, (0, 20)),
    ],
)
def test_training_is_cut_near_its_quartiles_and_extremes(values, counts):
    number = Field(name="x", kind="number", required=False)
    rows = np.float32([(value, 1) for value in values])
    schema = Schema(fields=(number, Field(name="y", kind="number")), max_missing_influence=1)
    assert with_bins(schema, rows).fields[0].bins.counts == counts


def test_training_counts_leave_out_the_rows_that_a_server_would_refuse():
    word = Field(name="sex", kind="category", words=("f", "m", "x"))
    rows = np.float32([[0, 1], [1, 1], [1, np.nan], [0, 1]])
    schema = with_bins(Schema(fields=(word, Field(name="tsh", kind="number"))), rows)
    assert schema.fields[0].bins.counts == (2, 1, 0, 0)
