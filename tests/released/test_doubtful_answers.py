"""`audit` confirms the inputs of specimens that release 0.1.0 judged by other checks."""

import shutil

import pytest

from tests.support.released import RELEASED, released_store
from tests.support.servers import labwatt


@pytest.fixture(scope="module")
def where(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doubtful")
    audit_folder = shutil.copytree(RELEASED / "audit-doubtful", folder / "audit")
    return "--audit-dir", audit_folder, "--models", released_store(folder)


@pytest.mark.parametrize(
    ("specimen_id", "inputs", "is_newly_refused"),
    [
        ("other-unit", "doubtful-specimens.csv", False),
        ("no-such-code", "doubtful-specimens.csv", True),
        ("loose-lead", "doubtful-stays.csv", False),
        ("stray-unit", "doubtful-stays.csv", True),
    ],
)
def test_the_answer_is_reproduced(where, specimen_id, inputs, is_newly_refused):
    shown = labwatt("audit", specimen_id, *where, "--inputs", RELEASED / "inputs" / inputs).stdout
    assert "inputs confirmed, answer reproduced" in shown
    assert ("Today's checks would refuse it" in shown) == is_newly_refused
