"""The runtime of a graph that has trees. It decides when the kernel is loaded and used."""

import logging
import math
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress

import numpy as np

from labwatt.backends.onnx_runtime import OnnxRuntime
from labwatt.backends.runtime import Unbilled
from labwatt.backends.trees.tables import KernelPlan
from labwatt.bundle.model import Model, Tensors
from labwatt.core.arrays import Floats32
from labwatt.core.errors import ModelError

# The kernel is loaded once batches of this many rows have taken onnxruntime this long, which is
# about what loading costs. A server that is sent few batches thus never pays for it.
BATCH_ROWS = 32
PATIENCE_SECONDS = 0.5
_PLANNING_TIMEOUT_SECONDS = 300
_FEWEST_ROWS_TIMED = 8
_TIMINGS = 3

_Engine = Callable[[Tensors], Tensors]

_log = logging.getLogger(__name__)
# Models take turns, so that only the first has to compile the kernel.
_planning_turn = threading.Lock()
# A plan is awaited on a daemon thread, so that it never delays an exit. It is adopted on this
# thread, which Python does wait for, since onnxruntime aborts if Python exits in mid-call.
_adopter = ThreadPoolExecutor(1, "tree-kernel")


class TreeRuntime(OnnxRuntime):
    """Runs on onnxruntime, until enough batches have come to be worth loading the kernel for.

    Both give the same bits, so nothing but the cost shows which of them ran.
    """

    def __init__(
        self,
        model: Model,
        smoothing_weight: float = 1,
        patience_seconds: float = PATIENCE_SECONDS,
        unbilled: Unbilled = nullcontext,
    ) -> None:
        super().__init__(model, smoothing_weight)
        self._model = model
        self._patience_seconds = patience_seconds
        self._unbilled = unbilled
        self._lock = threading.Lock()
        self._kernel: _Engine = self._graph
        # The kernel takes every batch that has at least this many rows.
        self.least_kernel_rows = math.inf
        # This is set when loading begins, and ends when it has succeeded or been given up.
        self.loading: threading.Thread | None = None

    def load_kernel_now(self) -> None:
        """Loads the kernel without waiting for batches, and does all the work on this thread."""
        from labwatt.backends.trees.planner import make_plan

        self._patience_seconds = math.inf
        with self._falling_back():
            self._adopt(make_plan(self._model.graph))

    def _evaluate(self, tensors: Tensors) -> Tensors:
        rows = len(tensors["features"])
        if rows >= self.least_kernel_rows:
            return self._kernel(tensors)
        if rows < BATCH_ROWS or self.loading:
            return self._graph(tensors)
        started = time.thread_time()
        outputs = self._graph(tensors)
        with self._lock:
            self._patience_seconds -= time.thread_time() - started
            if self._patience_seconds <= 0 and not self.loading:
                self._start_loading()
        return outputs

    def _start_loading(self) -> None:
        self.loading = threading.Thread(target=self._load_in_background, daemon=True)
        # A process that is allowed no more threads must still answer the call.
        with suppress(RuntimeError):
            self.loading.start()

    def _load_in_background(self) -> None:
        with self._falling_back():
            with _planning_turn:
                plan = _plan_in_another_process(self._model.graph)
            with self._unbilled():
                _adopter.submit(self._adopt, plan).result()

    @contextmanager
    def _falling_back(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            name = self._model.card.name
            _log.warning("%s stays on onnxruntime, which is slower for batches. %s", name, error)

    def _adopt(self, plan: KernelPlan | None) -> None:
        if plan is None:
            return
        # Importing this maps LLVM into memory.
        from labwatt.backends.trees.scorer import KernelGraph

        kernel, check_inputs = KernelGraph(plan), self._model.check_inputs
        found, expected = kernel(check_inputs), self._graph(check_inputs)
        if not all(np.array_equal(found[name], expected[name]) for name in expected):
            raise ModelError("The tree kernel gives other answers for its check rows.")
        least_rows = least_cheaper_rows(kernel, self._graph, check_inputs["features"])
        if least_rows is not None:
            self._kernel = kernel
            self.least_kernel_rows = least_rows
            name = self._model.card.name
            _log.info(
                "%s now runs batches of %d rows or more on the tree kernel.", name, least_rows
            )


def least_cheaper_rows(
    kernel: _Engine, graph: _Engine, rows: Floats32, clock: Callable[[], float] = time.thread_time
) -> int | None:
    """Halves a batch while the kernel is the cheaper, and returns the last size at which it was.

    It returns None if the kernel is not cheaper even for all the rows at once.
    """

    def seconds(engine: _Engine, size: int) -> float:
        # Repeating one small batch would let the processor learn onnxruntime's branches.
        started = clock()
        for start in range(0, len(rows), size):
            engine({"features": rows[start : start + size]})
        return clock() - started

    least, size = None, len(rows)
    while size >= _FEWEST_ROWS_TIMED:
        timings = [(seconds(kernel, size), seconds(graph, size)) for _ in range(_TIMINGS)]
        kernel_seconds, graph_seconds = np.min(timings, axis=0)
        if kernel_seconds >= graph_seconds:
            break
        least, size = size, size // 2
    return least


def _plan_in_another_process(graph: bytes) -> KernelPlan | None:
    if getattr(sys, "frozen", False):
        raise ModelError("A frozen program has no Python with which to prepare the tree kernel.")
    # The planner must import this very labwatt, which a notebook may have added to `sys.path`.
    # With -P, the working directory does not come before it.
    command = [sys.executable, "-P", "-m", f"{__package__}.planner", str(os.getpid())]
    ended = subprocess.run(
        command,
        input=graph,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        capture_output=True,
        timeout=_PLANNING_TIMEOUT_SECONDS,
    )
    if ended.returncode:
        reason = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ModelError(
            f"Preparing the tree kernel ended with status {ended.returncode}. {reason}"
        )
    plan: KernelPlan | None = pickle.loads(ended.stdout)
    return plan
