"""Runs a `KernelPlan`: the kernel for the trees, and onnxruntime for the rest of the graph."""

import numpy as np

from labwatt.backends.onnx_runtime import Graph
from labwatt.backends.trees.linker import LinkedKernel
from labwatt.backends.trees.tables import BLOCK_ROWS, KernelPlan, KernelTables
from labwatt.bundle.model import Tensors
from labwatt.core.arrays import Floats32

_CACHE_LINE_BYTES = 64
_VALUES_BYTES = BLOCK_ROWS * np.dtype(np.float32).itemsize


class KernelGraph:
    """Gives the same outputs as the `Graph` from which the plan was made. It is thread-safe."""

    def __init__(self, plan: KernelPlan) -> None:
        self._before = Graph(plan.before) if plan.before else None
        self._after = Graph(plan.after)
        kernel = LinkedKernel(plan.machine_code)
        self._steps = [(step, LeafSums(kernel, step.tables)) for step in plan.steps]

    def __call__(self, tensors: Tensors) -> Tensors:
        sources = tensors | self._before(tensors) if self._before else tensors
        sums = {step.target: leaf_sums(sources[step.source]) for step, leaf_sums in self._steps}
        return self._after(tensors | sums)


class LeafSums:
    """The kernel, bound to one ensemble."""

    def __init__(self, kernel: LinkedKernel, tables: KernelTables) -> None:
        self._kernel = kernel
        # Keeping the tables keeps their addresses valid.
        self._tables = tables
        records = tables.columns, tables.pieces, tables.splits, tables.terms
        self._addresses = [
            table.ctypes.data for table in (*records, tables.thresholds, tables.weights)
        ]
        lanes_bytes = (len(tables.columns) + tables.most_pieces) * BLOCK_ROWS
        self._memory_bytes = _CACHE_LINE_BYTES + _VALUES_BYTES + lanes_bytes

    def __call__(self, features: Floats32) -> Floats32:
        """Returns the sum of the leaves that each row reaches, shaped `[rows, outputs]`."""
        tables = self._tables
        rows, fields = features.shape
        # The kernel checks no bounds.
        if features.dtype != np.float32 or fields < tables.least_fields:
            raise ValueError(f"The trees need at least {tables.least_fields} float32 fields.")
        features = np.ascontiguousarray(features)
        sums = np.zeros((tables.outputs, rows), np.float32)
        memory = np.empty(self._memory_bytes, np.uint8)
        # A vector that lies across two cache lines takes twice as long to load and store.
        values = memory.ctypes.data
        values += -values % _CACHE_LINE_BYTES
        buffers = features.ctypes.data, sums.ctypes.data, values, values + _VALUES_BYTES
        counts = len(tables.columns), len(tables.pieces), rows, fields
        self._kernel.sum_leaves(*self._addresses, *buffers, *counts)
        return sums.T
