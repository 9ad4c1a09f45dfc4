"""Compiles each model of a detector for three generations of Intel's NPU, with no device.

It prints the compiler's estimate of the time for one field. OpenVINO's Linux wheel leaves the
compiler to the device's driver, so the same release's Windows wheel is run under Wine. The first
run installs that in `.tools/npu`, and needs `wine` and `micromamba`.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import labwatt  # noqa: F401  (turns OpenVINO's telemetry off, here and under Wine)

# isort: split
import openvino

from labwatt.backends.vision.devices import CPU, fixed_model
from labwatt.backends.vision.scanner import Scanner
from labwatt.bundle.image import STEP_SETTING, ImageSpec
from labwatt.bundle.store import Store
from labwatt.cli.tables import print_table
from labwatt.core.errors import LabwattError

GENERATIONS = {"3720": "Meteor Lake", "4000": "Lunar Lake", "5010": "Panther Lake"}

_HERE = Path(__file__).resolve().parent
_HOME = _HERE.parents[1] / ".tools" / "npu" / version("openvino")
# NumPy 2 calls functions that Wine 8 lacks.
_WINDOWS_PACKAGES = (f"openvino=={version('openvino')}", "numpy==1.26.4")


def main() -> None:
    """Prints a table of estimates, or exits with the reason why a model does not compile."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("task")
    arguments = parser.parse_args()
    store = Store(arguments.store)
    bundle = store.bundle(arguments.task, store.live(arguments.task).version)
    spec = bundle.manifest.spec
    if not isinstance(spec, ImageSpec):
        sys.exit(f"{arguments.task} is not a detector.")

    python = _windows_python()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, card in bundle.cards.items():
            graph = bundle.model(name).graph
            scanner = Scanner(graph, spec, int(str(card.settings[STEP_SETTING])), CPU)
            path = Path(folder, f"{name}.xml")
            model = fixed_model(graph, *scanner.tile_size)
            openvino.save_model(model, path, compress_to_fp16=False)
            tile_ms = [_estimated_ms(python, path, generation) for generation in GENERATIONS]
            rows.append([name, *(f"{ms * scanner.tiles_per_field:.2f}" for ms in tile_ms)])
    print_table(["model", *(f"{number} ({chip})" for number, chip in GENERATIONS.items())], rows)
    print(
        f"These are the compiler's estimates, in ms for a field of {spec.width_pixels} × "
        f"{spec.height_pixels} pixels. Nothing ran on an NPU."
    )


def _windows_python() -> Path:
    """Returns a Python for Windows that has OpenVINO, and installs it if need be."""
    folder, installed = _HOME / "python", _HOME / "installed"
    for program in ["wine"] if installed.exists() else ["wine", "micromamba"]:
        if not shutil.which(program):
            sys.exit(f"Install {program} first.")
    if not installed.exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(folder)]
        create += ["--platform", "win-64", "--channel", "conda-forge", "python=3.11"]
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        install += ["--platform", "win_amd64", "--python-version", "3.11"]
        install += ["--target", str(folder / "Lib" / "site-packages"), *_WINDOWS_PACKAGES]
        subprocess.run(create, check=True)
        subprocess.run(install, check=True)
        installed.touch()
    return folder / "python.exe"


def _estimated_ms(python: Path, model: Path, generation: str) -> float:
    """Compiles a model, and returns the time for one run that the compiler's log gives."""
    # Without the overrides, Wine offers to download Mono and Gecko.
    wine = {"WINEPREFIX": str(_HOME / "wine"), "WINEDLLOVERRIDES": "mscoree,mshtml="}
    compiling = subprocess.run(
        ["wine", python, _HERE / "compile.py", model, generation],
        env=os.environ | wine | {"WINEDEBUG": "-all", "PYTHONPATH": ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    estimate = re.search(r"Estimated inference latency\D+([\d.]+) ?us", compiling.stdout)
    if compiling.returncode or not estimate:
        log = compiling.stdout[-2000:] + compiling.stderr
        sys.exit(f"{model.stem} does not compile for the NPU {generation}:\n{log}")
    return float(estimate[1]) / 1000


if __name__ == "__main__":
    try:
        main()
    except LabwattError as error:
        sys.exit(str(error))
