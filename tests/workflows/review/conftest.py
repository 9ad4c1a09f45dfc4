import pytest

import labwatt
from tests.support.audit_log import PastLog
from tests.support.bundles import TASK, add_version
from tests.support.series import write_csv


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    """Version 1 is live, and version 2 was never promoted. The bundle's sensitivity is 0.797."""
    folder = tmp_path_factory.mktemp("models")
    add_version(folder)
    add_version(folder, shift=1)
    return folder


@pytest.fixture
def log(tmp_path, store):
    return PastLog(tmp_path / "audit", store)


@pytest.fixture
def review(tmp_path, store):
    """Reviews `log` against outcomes, which are given by id or as rows."""

    def run(outcomes, header=("Accession", "Culture"), **options):
        rows = outcomes.items() if isinstance(outcomes, dict) else outcomes
        table = write_csv(tmp_path / "outcomes.csv", [header, *rows])
        usual = {"task": TASK, "models": store, "audit_dir": tmp_path / "audit", "timezone": "UTC"}
        return labwatt.review(table, target=header[1], **usual | options)

    return run
