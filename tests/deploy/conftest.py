import json
import subprocess

import pytest

from tests.deploy.chart import CHART


@pytest.fixture
def helm(tool, tmp_path):
    def run(values, *arguments, chart=CHART):
        (file := tmp_path / "values.json").write_text(json.dumps(values))
        command = [tool("helm"), *arguments, "lab", chart, "--namespace=lab", "--values", file]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run
