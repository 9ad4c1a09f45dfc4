"""Compiles a graph for an OpenVINO device, and says which device really runs it."""

import functools
import os
import re
import threading
import time
from pathlib import Path

import numpy as np
import openvino
from openvino.preprocess import PrePostProcessor

from labwatt.core.arrays import Floats32
from labwatt.core.errors import InputError, ModelError

CPU = "CPU"
_COMBINING_DEVICES = {"AUTO", "HETERO", "MULTI", "BATCH"}
_RETIRED_DEVICES = {"MYRIAD", "HDDL", "VPU"}
# Linux names Intel's NPU as an accelerator with this driver.
_NPU_DRIVER = "intel_vpu"
_ACCELERATOR_NODES, _ACCELERATOR_CLASS = Path("/dev/accel"), Path("/sys/class/accel")


@functools.cache
def _core() -> openvino.Core:
    core = openvino.Core()
    core.set_property(
        CPU,
        {
            # Some processors would default to 16 bits, and give other scores.
            "INFERENCE_PRECISION_HINT": "f32",
            # With one thread, the work is done on the caller's, whose CPU time the receipt counts.
            "INFERENCE_NUM_THREADS": 1,
            "ENABLE_CPU_PINNING": False,
        },
    )
    return core


def devices_to_try(named: str | None) -> list[str]:
    """Returns the named device, or by default any NPU and then the CPU.

    Raises `InputError` if the named device is not present.
    """
    present: list[str] = _core().available_devices
    if not named:
        return [*(device for device in present if device.startswith("NPU")), CPU]
    named = named.strip().upper()
    known = {*present, *(device.partition(".")[0] for device in present), *_COMBINING_DEVICES}
    for part in re.split(r"[:,]", re.sub(r"\(\d+\)", "", named)):
        if part.partition(".")[0] in _RETIRED_DEVICES:
            raise InputError(
                "Today's OpenVINO cannot drive MYRIAD (the Neural Compute Stick), and calls its "
                "successor NPU: use --device NPU or CPU."
            )
        if part.startswith("NPU") and (reason := why_npu_is_unseen()):
            raise InputError(reason)
        if part not in known:
            raise InputError(
                f"This machine has no OpenVINO device {part!r}: choose from {', '.join(present)}."
            )
    return [named]


def why_npu_is_unseen() -> str:
    """Says why OpenVINO lists no NPU although Linux offers one, or returns an empty string."""
    if any(device.startswith("NPU") for device in _core().available_devices):
        return ""
    for node in sorted(_ACCELERATOR_NODES.glob("accel*")):
        if (_ACCELERATOR_CLASS / node.name / "device/driver").resolve().name != _NPU_DRIVER:
            continue
        if not os.access(node, os.R_OK | os.W_OK):
            return f"This user may not open the NPU {node}: add it to that file's group (render)."
        return f"OpenVINO does not see the NPU {node}: install Intel's user-space NPU driver."
    return ""


def fixed_model(graph: bytes, height: int, width: int) -> openvino.Model:
    """Returns a graph as it is compiled: for one tile of height x width x colours."""
    model = _core().read_model(graph)
    model.reshape([1, 3, height, width])
    # Images come with their colours last, and the CPU's convolutions want them so too.
    layouts = PrePostProcessor(model)
    layouts.input().tensor().set_layout(openvino.Layout("NHWC"))
    layouts.input().model().set_layout(openvino.Layout("NCHW"))
    return layouts.build()


class CompiledGraph:
    """A graph that is fixed to one input shape, as an NPU requires. It is thread-safe."""

    def __init__(self, graph: bytes, height: int, width: int, device: str) -> None:
        try:
            self._compiled = _core().compile_model(fixed_model(graph, height, width), device)
        except RuntimeError as error:
            reason = str(error).strip().splitlines()[-1]
            raise ModelError(f"OpenVINO cannot run the detector on {device}: {reason}") from error
        self._request = self._compiled.create_infer_request()
        self._lock = threading.Lock()

    @property
    def device(self) -> str:
        """The device that runs the graph now. AUTO starts on the CPU and may move later."""
        devices = self._compiled.get_property("EXECUTION_DEVICES")
        names = [devices] if isinstance(devices, str) else devices
        return ",".join(name.strip("()") for name in names)

    def run(self, tile: Floats32) -> tuple[Floats32, float]:
        """Returns the outputs for a tile of height x width x colours, and the device's seconds."""
        with self._lock:
            started = time.perf_counter()
            outputs = self._request.infer(np.ascontiguousarray(tile[None]), share_inputs=True)
            return outputs[0][0], time.perf_counter() - started
