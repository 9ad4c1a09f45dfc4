"""Makes the `KernelPlan` for a graph. As a program, it reads the graph and writes the plan.

A server runs it as a program, because compiling and laying out would hold the GIL for seconds,
and numba would keep over 100 MB. Its one argument is the server's process id.
"""

import os
import pickle
import sys
import threading
import time
from collections.abc import Sequence

import onnx
from onnx import helper

from labwatt.backends.trees.compiler import machine_code
from labwatt.backends.trees.ensemble import read_trees
from labwatt.backends.trees.layout import lay_out
from labwatt.backends.trees.tables import KernelPlan, TreeStep

_ORPHAN_CHECK_SECONDS = 0.1


def make_plan(graph: bytes) -> KernelPlan | None:
    """Returns the plan for an ONNX graph, or None if it has no trees that the kernel can run."""
    model = onnx.load_from_string(graph)
    steps = []
    for node in model.graph.node:
        if trees := read_trees(node):
            steps.append(TreeStep(node.input[0], node.output[0], lay_out(trees)))
    if not steps:
        return None
    inputs = list(model.graph.input)
    computed = sorted({step.source for step in steps} - {each.name for each in inputs})
    before = _part(model, inputs, [_matrix(name) for name in computed]) if computed else None
    sums = [_matrix(step.target, step.tables.outputs) for step in steps]
    after = _part(model, inputs + sums, model.graph.output)
    return KernelPlan(machine_code(), before, steps, after)


def _matrix(name: str, columns: int | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", columns])


def _part(
    model: onnx.ModelProto,
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
) -> bytes:
    """Returns a graph of just the nodes that lead from these inputs to these outputs.

    It keeps even an input that it does not use, so that onnxruntime still checks its shape.
    """
    given, needed = {each.name for each in inputs}, {each.name for each in outputs}
    nodes = []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output) - given:
            nodes.append(node)
            needed.update(node.input)
    constants = [constant for constant in model.graph.initializer if constant.name in needed]
    graph = helper.make_graph(nodes[::-1], model.graph.name, inputs, outputs, constants)
    part = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return bytes(part.SerializeToString())


def _exit_when_orphaned(parent_id: int) -> None:
    while os.getppid() == parent_id:
        time.sleep(_ORPHAN_CHECK_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_when_orphaned, args=[int(sys.argv[1])], daemon=True).start()
    pickle.dump(make_plan(sys.stdin.buffer.read()), sys.stdout.buffer)
