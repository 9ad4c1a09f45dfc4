"""Compiles one OpenVINO model for one generation of NPU. `estimate.py` runs this under Wine."""

import sys

import openvino

if __name__ == "__main__":
    model, generation = sys.argv[1:]
    settings = {"NPU_PLATFORM": generation, "NPU_COMPILER_TYPE": "PLUGIN", "LOG_LEVEL": "LOG_INFO"}
    core = openvino.Core()
    core.compile_model(core.read_model(model), "NPU", settings)
