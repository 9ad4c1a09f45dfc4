"""When the kernel is loaded and used, and what happens if it cannot be."""

import math
import os
import pickle
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from labwatt.backends.formats import load_runtime
from labwatt.backends.trees import compiler, planner, scorer
from labwatt.backends.trees.runtime import BATCH_ROWS, TreeRuntime, least_cheaper_rows
from labwatt.energy.settings import EnergySettings
from labwatt.training.profiling import measure
from tests.support.bundles import draft
from tests.support.progress import Silent
from tests.support.trees import boosted_model


@pytest.fixture(scope="module")
def model():
    return boosted_model()


@pytest.fixture
def kernel_batches(monkeypatch):
    """Lists the size of each batch that the kernel runs, and has it take those of 16 or more."""
    sizes, call = [], scorer.KernelGraph.__call__

    def counted(self, tensors):
        sizes.append(len(tensors["features"]))
        return call(self, tensors)

    monkeypatch.setattr(scorer.KernelGraph, "__call__", counted)
    monkeypatch.setattr("labwatt.backends.trees.runtime.least_cheaper_rows", lambda *_: 16)
    return sizes


def answer(runtime, model, rows=256):
    return runtime.run({"features": model.check_inputs["features"][:rows]}).tensors


def test_only_enough_batches_load_the_kernel(model, kernel_batches):
    patient = TreeRuntime(model, patience_seconds=math.inf)
    eager = TreeRuntime(model, patience_seconds=0)
    expected = answer(patient, model)
    answer(eager, model, BATCH_ROWS - 1)
    assert patient.loading is None and eager.loading is None

    np.testing.assert_equal(answer(eager, model), expected)
    eager.loading.join()
    kernel_batches.clear()
    for rows in (1, 15, 16):
        answer(eager, model, rows)
    np.testing.assert_equal(answer(eager, model), expected)
    assert kernel_batches == [16, 256]


def test_loading_the_kernel_is_kept_out_of_receipts(model, kernel_batches):
    fewest_rows = []

    @contextmanager
    def unbilled():
        fewest_rows.append(runtime.least_kernel_rows)
        yield
        fewest_rows.append(runtime.least_kernel_rows)

    runtime = load_runtime(model, draft().spec, unbilled=unbilled)
    while not runtime.loading:
        answer(runtime, model)
    runtime.loading.join()
    assert fewest_rows == [math.inf, 16]


def test_a_server_gets_the_kernel_without_numba():
    script = """
import pickle, sys
from labwatt.backends.trees.runtime import TreeRuntime
model = pickle.load(sys.stdin.buffer)
runtime = TreeRuntime(model, patience_seconds=0)
heavy = {"llvmlite", "numba", "onnx", "scipy"}
print(heavy & set(sys.modules))
runtime.run(model.check_inputs)
runtime.loading.join()
print(heavy & set(sys.modules))
"""
    model = pickle.dumps(boosted_model())
    ended = subprocess.run([sys.executable, "-c", script], input=model, capture_output=True)
    assert (ended.stdout, ended.stderr) == (b"set()\n{'llvmlite'}\n", b"")


def test_a_kernel_that_fails_the_check_rows_is_not_used(model, monkeypatch, caplog, kernel_batches):
    plan = planner.make_plan(model.graph)
    plan.steps[0].tables.weights[:] *= 1.00001
    monkeypatch.setattr(planner, "make_plan", lambda _: plan)
    runtime = TreeRuntime(model)
    runtime.load_kernel_now()
    kernel_batches.clear()
    np.testing.assert_equal(answer(runtime, model), model.check_outputs)
    assert not kernel_batches
    assert "boosted stays on onnxruntime" in caplog.text and "check rows" in caplog.text


def test_onnxruntime_serves_on_if_the_planner_fails(model, tmp_path, monkeypatch, caplog):
    (tmp_path / "onnx.py").write_text("raise ImportError('This copy is broken.')")
    monkeypatch.syspath_prepend(tmp_path)
    runtime = TreeRuntime(model, patience_seconds=0)
    for _ in range(2):
        np.testing.assert_equal(answer(runtime, model), model.check_outputs)
        runtime.loading.join()
    assert caplog.text.count("This copy is broken.") == 1


def test_a_frozen_program_is_not_started_again(model, monkeypatch, caplog):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    runtime = TreeRuntime(model, patience_seconds=0)
    answer(runtime, model)
    runtime.loading.join()
    assert "A frozen program" in caplog.text


def test_a_call_is_answered_when_no_thread_can_be_started(model, monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    runtime = TreeRuntime(model, patience_seconds=0)
    monkeypatch.setattr("threading.Thread.start", refuse)
    np.testing.assert_equal(answer(runtime, model), model.check_outputs)


def test_a_planner_that_hangs_neither_delays_an_exit_nor_outlives_it(model, tmp_path):
    script = """
import pickle, sys
from labwatt.backends.trees.runtime import TreeRuntime
model = pickle.load(sys.stdin.buffer)
sys.path.insert(0, sys.argv[1])
TreeRuntime(model, patience_seconds=0).run(model.check_inputs)
sys.stdin.read()
"""
    os.mkfifo(pipe := tmp_path / "pipe")
    (tmp_path / "numba.py").write_text(
        f"import time; pipe = open({str(pipe)!r}, 'w', 1); time.sleep(60); pipe.write('alive\\n')"
    )
    empty_cache = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=empty_cache) as parent:
        parent.stdin.write(pickle.dumps(model))
        parent.stdin.flush()
        # The pipe opens once the planner hangs, and ends when the planner does.
        with pipe.open() as from_planner:
            parent.stdin.close()
            assert from_planner.read() == ""
    assert parent.returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it uses prctl")
def test_onnxruntime_serves_on_where_generated_code_may_not_run(model):
    script = """
import ctypes, pickle, sys
from labwatt.backends.trees.runtime import TreeRuntime
model = pickle.load(sys.stdin.buffer)
# This is PR_SET_MDWE, which systemd sets for MemoryDenyWriteExecute.
if ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))):
    sys.exit(77)
runtime = TreeRuntime(model)
runtime.load_kernel_now()
runtime.run(model.check_inputs)
"""
    # With the kernel in the cache, only linking it is left to fail.
    compiler.machine_code()
    command = [sys.executable, "-c", script]
    ended = subprocess.run(command, input=pickle.dumps(model), capture_output=True)
    if ended.returncode == 77:
        pytest.skip("this Linux is older than 6.3")
    assert ended.returncode == 0 and b"stays on onnxruntime" in ended.stderr


@pytest.mark.parametrize(("kernel_overhead", "least"), [(0, 8), (50, 64), (200, 256), (300, None)])
def test_the_kernel_takes_the_sizes_at_which_it_is_cheaper(kernel_overhead, least):
    spent = []
    found = least_cheaper_rows(
        lambda _: spent.append(kernel_overhead),
        lambda tensors: spent.append(len(tensors["features"])),
        np.zeros((256, 1), np.float32),
        clock=lambda: sum(spent),
    )
    assert found == least


def test_a_profile_prices_batches_on_the_kernel_and_lone_rows_without(model, kernel_batches):
    measure([model], draft().spec, EnergySettings(), Silent(), quick=True)
    assert set(kernel_batches) == {256} and len(kernel_batches) > 10


def test_a_graph_without_trees_is_never_offered_the_kernel(model):
    linear = draft()
    assert isinstance(load_runtime(model, linear.spec), TreeRuntime)
    assert not isinstance(load_runtime(linear.models[0], linear.spec), TreeRuntime)


def test_the_cache_saves_compiling_unless_it_is_damaged_or_read_only(tmp_path, monkeypatch):
    codes = iter([b"first", b"second", b"third", b"fourth", b"fifth"])
    monkeypatch.setattr(compiler, "_compile", lambda: next(codes))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert [compiler.machine_code(), compiler.machine_code()] == [b"first", b"first"]

    (cached,) = (tmp_path / "labwatt").iterdir()
    cached.write_bytes(cached.read_bytes()[:-3])
    assert compiler.machine_code() == b"second"
    cached.write_bytes(b"")
    assert compiler.machine_code() == b"third"

    # Not even root can make a folder under a file.
    monkeypatch.setenv("XDG_CACHE_HOME", str(cached))
    assert [compiler.machine_code(), compiler.machine_code()] == [b"fourth", b"fifth"]


@pytest.mark.parametrize("flaw", ["open folder", "open file", "another owner", "no home"])
def test_a_cache_that_is_not_the_users_own_is_never_run(flaw, tmp_path, monkeypatch):
    codes = iter([b"cached", b"fresh"])
    monkeypatch.setattr(compiler, "_compile", lambda: next(codes))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compiler.machine_code()
    (cached,) = (tmp_path / "labwatt").iterdir()
    if flaw == "open folder":
        cached.parent.chmod(0o777)
    elif flaw == "open file":
        cached.chmod(0o664)
    elif flaw == "another owner":
        monkeypatch.setattr(os, "geteuid", lambda: cached.stat().st_uid + 1)
    else:
        monkeypatch.delenv("XDG_CACHE_HOME")
        monkeypatch.delenv("HOME", raising=False)
        monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
        monkeypatch.chdir(tmp_path)
    assert compiler.machine_code() == b"fresh"
    assert list(tmp_path.iterdir()) == [cached.parent]
