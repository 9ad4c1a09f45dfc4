from types import SimpleNamespace

import pytest

from labwatt.bundle.store import Store
from tests.support import urine


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Every family, trained once on synthetic urinalysis with a separate test file."""
    folder = tmp_path_factory.mktemp("trained")
    test, store = urine.write(folder / "test.csv", 600, seed=1), folder / "models"
    options = "--test", test, "--all", "--prevalence=0.05"
    output = urine.train(urine.write(folder / "train.csv"), store, *options)
    bundle = Store(store).bundle(urine.TASK, "1")
    return SimpleNamespace(store=store, test=test, bundle=bundle, output=output)
