"""`audit` confirms the inputs of specimens that release 0.1.0 judged by other checks."""

import json
import shutil

import pytest

from tests.support.released import RELEASED, released_store
from tests.support.servers import labwatt

REPRODUCED = "inputs confirmed, answer reproduced"
REFUSED_TODAY = "inputs confirmed, but today's checks refuse this specimen"


@pytest.fixture(scope="module")
def where(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doubtful")
    audit_folder = shutil.copytree(RELEASED / "audit-doubtful", folder / "audit")
    return "--audit-dir", audit_folder, "--models", released_store(folder)


@pytest.mark.parametrize(
    ("specimen_id", "inputs", "verdict"),
    [
        ("other-unit", "doubtful-specimens.csv", REPRODUCED),
        ("no-such-code", "doubtful-specimens.csv", REFUSED_TODAY),
        ("loose-lead", "doubtful-stays.csv", REPRODUCED),
        ("stray-unit", "doubtful-stays.csv", REFUSED_TODAY),
    ],
)
def test_the_inputs_are_confirmed(where, specimen_id, inputs, verdict):
    options = "--inputs", RELEASED / "inputs" / inputs, "--json"
    [answer] = json.loads(labwatt("audit", specimen_id, *where, *options, check=False).stdout)
    assert answer["check"] == verdict
