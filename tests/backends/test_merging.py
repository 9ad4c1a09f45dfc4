import asyncio

import numpy as np
import pytest

from labwatt.backends.backend import Job, JobResult
from labwatt.backends.merging import Merger
from labwatt.backends.runtime import Output
from labwatt.bundle.bundle import BundleId
from labwatt.core.errors import ModelError
from labwatt.energy.charge import Charge


def job(*values, model="lr"):
    features = np.array(values, np.float32)[:, None]
    return Job(BundleId("uti", "1", "0" * 64), model, {"features": features}, False, 1e-6, None)


def run_together(*jobs):
    """Each job's run or error, and the number of rows in each batch that the backend was sent."""
    batch_sizes = []

    async def double_each_row(batch):
        rows = batch.tensors["features"]
        batch_sizes.append(len(rows))
        if (rows < 0).any():
            raise ModelError("a row is negative")
        charge = Charge(joules=10, model_joules=5, cpu_seconds=2, source="rapl")
        return JobResult(Output({"probabilities": 2 * rows}), remote_charge=charge)

    async def run_all():
        merger = Merger(double_each_row)
        return await asyncio.gather(*map(merger.run, jobs), return_exceptions=True)

    return asyncio.run(run_all()), batch_sizes


def answers(run):
    return run.output.tensors["probabilities"].ravel().tolist()


def test_merged_jobs_get_their_own_rows_and_share_the_charge_by_rows():
    runs, batch_sizes = run_together(job(1), job(2, 3, 4), job(5))
    assert batch_sizes == [5]
    assert [answers(run) for run in runs] == [[2], [4, 6, 8], [10]]
    charges = [run.remote_charge for run in runs]
    assert [charge.joules for charge in charges] == pytest.approx([2, 6, 2])
    assert [charge.model_joules for charge in charges] == pytest.approx([1, 3, 1])
    assert [charge.cpu_seconds for charge in charges] == pytest.approx([0.4, 1.2, 0.4])
    assert {charge.source for charge in charges} == {"rapl"}


def test_jobs_for_different_models_are_not_merged():
    runs, batch_sizes = run_together(job(1), job(2, model="xgb"), job(3))
    assert sorted(batch_sizes) == [1, 2]
    assert [answers(run) for run in runs] == [[2], [4], [6]]


def test_one_callers_row_does_not_fail_the_others():
    (before, failed, after), _ = run_together(job(1), job(-1), job(3))
    assert isinstance(failed, ModelError)
    assert (answers(before), answers(after)) == ([2], [6])
