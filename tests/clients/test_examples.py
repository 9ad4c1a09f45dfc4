import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import urine
from tests.support.servers import serving

EXAMPLES = Path(__file__).resolve().parents[2] / "clients/examples"


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    urine.train(
        urine.write(folder / "a.csv", 4000), folder, "--only=lr", "--task=synthetic-urinalysis"
    )
    with serving(folder) as server:
        yield lambda *command: subprocess.check_output([*command, server.address], text=True)


@pytest.fixture(scope="module")
def probability(call):
    _, label, number = call(sys.executable, EXAMPLES / "predict.py").splitlines()[0].split()
    assert label == "positive"
    return float(number)


def test_grpcurl_needs_only_reflection(call, probability, tool):
    tool("grpcurl")
    [result] = json.loads(call(EXAMPLES / "grpcurl.sh"))["results"]
    assert result["prediction"]["probability"] == probability


def test_node(call, probability, tool):
    if not (EXAMPLES / "node/node_modules").exists() and not os.getenv("LABWATT_REQUIRE_TOOLS"):
        pytest.skip("`npm install` has not been run in the example")
    assert call(tool("node"), EXAMPLES / "node/predict.js").startswith(f"S1 positive {probability}")
