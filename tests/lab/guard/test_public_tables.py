import numpy as np
import pytest

from labwatt.files.options import FileOptions
from labwatt.lab.guard.likeness import learn_likeness
from labwatt.lab.guard.table import TableGuard
from labwatt.training.folds import deal_folds
from labwatt.training.schema.learning import learn_dataset
from labwatt.training.schema.ranges import fit_ranges
from loadtest.benchmarks.guard import refused_shares


def test_mrsa_is_scored_unless_its_columns_are_out_of_order(shared_data):
    folder = shared_data / "tables/mrsa_maldi_cgmh"
    data = learn_dataset(folder / "train.csv", FileOptions(), target="Label", positive="R").dataset
    likeness = learn_likeness(data.schema, data.features, data.labels, np.arange(len(data.labels)))
    schema = data.schema.model_copy(update={"likeness": likeness})
    shares = refused_shares(schema, folder / "test.csv", [])
    assert shares.pop("the test file") <= 0.01
    assert shares.pop("off by one column") >= 0.9
    assert min(shares.values()) >= 0.99


@pytest.mark.parametrize(
    ("file", "target"),
    [("hcv/hcvdat0.csv", "Category"), ("urinalysis_mindanao/urinalysis_tests.csv", "Diagnosis")],
)
def test_the_values_of_the_sickest_are_scored(shared_data, file, target):
    data = learn_dataset(shared_data / "tables" / file, FileOptions(), target=target).dataset
    optional = data.schema.with_required({field.name: False for field in data.schema.fields})
    folds, refused = deal_folds(data.labels, np.arange(len(data.labels)), 5), []
    for fold in range(5):
        guard = TableGuard(fit_ranges(optional, data.features[folds != fold]))
        rows = list(guard.check(data.features[folds == fold]).refusals)
        refused += data.labels[folds == fold][rows].tolist()
    for label, size in enumerate(np.bincount(data.labels)):
        assert refused.count(label) <= max(1, 0.02 * size)
