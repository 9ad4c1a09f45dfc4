"""A backend joins the small jobs that have arrived, and gives each its own result."""

from types import SimpleNamespace

import numpy as np
import pytest

from labwatt.backends import wire
from labwatt.backends.backend import Job, JobResult
from labwatt.backends.jobs import JobRunner
from labwatt.backends.runtime import Output
from labwatt.bundle.bundle import BundleId
from labwatt.core.errors import ModelError
from labwatt.energy.accountant import Accountant
from labwatt.energy.settings import EnergySettings
from labwatt_client.stubs import backend_pb2


def job(*values, model="lr"):
    features = np.array(values, np.float32)[:, None]
    return Job(BundleId("uti", "1", "0" * 64), model, {"features": features}, False, 1e-6, None)


def run_together(*jobs):
    """Returns each job's result message, and the number of rows in each run of the model."""
    run_sizes, results = [], {}

    def double_each_row(joined):
        rows = joined.tensors["features"]
        run_sizes.append(len(rows))
        if (rows < 0).any():
            raise ModelError("a row is negative")
        return JobResult(Output({"probabilities": 2 * rows}), cpu_seconds=5)

    def call(number, job):
        request = backend_pb2.RunRequest()
        wire.write_job(request.job, job)
        return SimpleNamespace(
            request=request, respond=lambda r: results.update({number: r.result})
        )

    runner = JobRunner(
        SimpleNamespace(run=double_each_row), Accountant(EnergySettings(), "trees"), None
    )
    runner.run([call(*numbered) for numbered in enumerate(jobs)])
    return [results[number] for number in range(len(jobs))], run_sizes


def answers(result):
    return wire.read_result(result).output.tensors["probabilities"].ravel().tolist()


def test_joined_jobs_get_their_own_rows_and_share_the_charge_by_rows():
    results, run_sizes = run_together(job(1), job(2, 3, 4), job(5))
    assert run_sizes == [5]
    assert list(map(answers, results)) == [[2], [4, 6, 8], [10]]
    assert [each.receipt.cpu_seconds for each in results] == pytest.approx([1, 3, 1], rel=0.01)


def test_jobs_for_different_models_are_not_joined():
    results, run_sizes = run_together(job(1), job(2, model="xgb"), job(3))
    assert run_sizes == [2, 1]
    assert list(map(answers, results)) == [[2], [4], [6]]


def test_one_gateways_row_does_not_fail_anothers():
    (before, failed, after), _ = run_together(job(1), job(-1), job(3))
    with pytest.raises(ModelError):
        wire.read_result(failed)
    assert (answers(before), answers(after)) == ([2], [6])
