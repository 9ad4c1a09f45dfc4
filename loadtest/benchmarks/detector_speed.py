"""A detector's CPU time from bytes to boxes, beside the same network run a window at a time.

    python -m loadtest.benchmarks.detector_speed STORE TASK IMAGE_FOLDER

The two take turns, field by field. A window at a time is timed on a sample of each field's
windows, in full precision on the same OpenVINO, and multiplied up; its decoding is not counted.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np

from labwatt.backends.formats import load_runtime
from labwatt.backends.vision.devices import CPU, CompiledGraph
from labwatt.backends.vision.scanner import network_input
from labwatt.bundle.image import STEP_SETTING, ImageSpec
from labwatt.bundle.store import Store
from labwatt.imaging.appearance import appearance_of
from labwatt.imaging.images import decode, image_files

SAMPLED_WINDOWS = 500


def seconds_per_window(graph: CompiledGraph, spec: ImageSpec, content: bytes) -> float:
    """Returns the mean CPU time of the network on single windows from random places in an image."""
    rgb, side = decode(content, spec.shrink).rgb, spec.window_pixels
    canvas = network_input(rgb, appearance_of(rgb).background, 0, (rgb.height, rgb.width))
    corners = np.random.default_rng(0).integers(
        np.subtract(canvas.shape[:2], side), size=(SAMPLED_WINDOWS, 2)
    )
    started = time.process_time()
    for top, left in corners.tolist():
        graph.run(canvas[top : top + side, left : left + side])
    return (time.process_time() - started) / SAMPLED_WINDOWS


def main() -> None:
    """Prints each model's time for a field, and its speed-up over scoring windows one by one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("task")
    parser.add_argument("images", type=Path)
    arguments = parser.parse_args()
    store = Store(arguments.store)
    bundle = store.bundle(arguments.task, store.live(arguments.task).version)
    spec = bundle.manifest.spec
    assert isinstance(spec, ImageSpec)
    runtimes = {name: load_runtime(bundle.model(name), spec, CPU) for name in bundle.cards}
    # The coarse graph has no dilation, which makes it the quicker one on a single window.
    side = spec.window_pixels
    one_window = CompiledGraph(bundle.model("coarse").graph, side, side, CPU)

    seconds, window_seconds = defaultdict(list), []
    for path in image_files(arguments.images):
        content = path.read_bytes()
        window_seconds.append(seconds_per_window(one_window, spec, content))
        for name, runtime in runtimes.items():
            started = time.process_time()
            output = runtime.run({"image": np.frombuffer(content, np.uint8)})
            if not output.refusals:
                seconds[name].append(time.process_time() - started)

    print(f"Median CPU time for one of {len(window_seconds)} fields")
    print(f"{'model':8}{'ms':>8}{'windows':>10}{'one at a time, ms':>20}{'ratio':>8}")
    for name, card in bundle.cards.items():
        step = spec.shrink * int(str(card.settings[STEP_SETTING]))
        windows = int(spec.width_pixels // step + 1) * int(spec.height_pixels // step + 1)
        own, sliding = 1000 * median(seconds[name]), 1000 * windows * median(window_seconds)
        print(f"{name:8}{own:8.1f}{windows:10,}{sliding:20,.0f}{sliding / own:8.0f}")


if __name__ == "__main__":
    main()
