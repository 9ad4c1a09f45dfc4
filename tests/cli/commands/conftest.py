from types import SimpleNamespace

import pytest

from labwatt.bundle.store import Store
from tests.support import urine
from tests.support.shared import made_once


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Every family, trained once on synthetic urinalysis with a separate test file."""
    folder = made_once(tmp_path_factory, "every-family", _train_every_family)
    return SimpleNamespace(
        store=folder / "models",
        test=folder / "test.csv",
        bundle=Store(folder / "models").bundle(urine.TASK, "1"),
        notices=(folder / "notices.txt").read_text(),
    )


def _train_every_family(folder):
    test = urine.write(folder / "test.csv", 600, seed=1)
    options = "--test", test, "--all", "--prevalence=0.05"
    output = urine.train(urine.write(folder / "train.csv"), folder / "models", *options)
    (folder / "notices.txt").write_text(output.stderr)
