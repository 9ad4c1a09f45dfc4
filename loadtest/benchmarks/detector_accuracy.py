"""Trains detectors on the public microscopy sets with one command, and prints their test figures.

    python -m loadtest.benchmarks.detector_accuracy MICROSCOPY_FOLDER STORE [TASK...]

The folder holds `tuberculosis`, `malaria_thin` and `blood_cells`. Each task is added to the store.
`platelets-160-tuned` starts from the store's `tuberculosis`, so that must be trained first.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from labwatt.bundle.store import Store

STAGES = "ring,trophozoite,schizont,gametocyte"
FEW_BOXES = 160

Arguments = list[str | Path]


def tuberculosis(data: Path, scratch: Path) -> Arguments:
    """Returns the arguments of `train-detector` for the set's own training and test folders."""
    return [data / "tuberculosis/train", "--test", data / "tuberculosis/test"]


def malaria(data: Path, scratch: Path) -> Arguments:
    """Converts the set's own JSON to COCO, and returns the arguments of `train-detector`.

    Cells marked `difficult` count as background.
    """
    fields = json.loads((data / "malaria_thin/annotations.json").read_text())
    names = sorted({cell["type"] for field in fields for cell in field["objects"]})
    coco = {
        "images": [{"id": n, "file_name": field["image_name"]} for n, field in enumerate(fields)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(names)],
        "annotations": [
            {
                "image_id": n,
                "category_id": names.index(cell["type"]),
                "bbox": [float(cell["bbox"][key]) for key in "xywh"],
            }
            for n, field in enumerate(fields)
            for cell in field["objects"]
        ],
    }
    _link((data / "malaria_thin/images").iterdir(), scratch)
    (scratch / "coco.json").write_text(json.dumps(coco))
    return [scratch, "--labels", STAGES, "--merge"]


def platelets(data: Path, scratch: Path, most_boxes: int = sys.maxsize) -> Arguments:
    """Lays out the set's own split, and returns the arguments of `train-detector`.

    Training fields are drawn at random from `trainval`, until they hold `most_boxes`.
    """
    root = data / "blood_cells"
    listed, test = (
        (root / f"ImageSets/Main/{part}.txt").read_text().split() for part in ("trainval", "test")
    )
    training = []
    for name in random.Random(0).sample(listed, len(listed)):
        boxes = (root / f"Annotations/{name}.xml").read_text().count("<name>Platelets</name>")
        if 0 < most_boxes >= boxes:
            training.append(name)
            most_boxes -= boxes
    for part, names in (("train", training), ("test", test)):
        _link((root / f"Annotations/{name}.xml" for name in names), scratch / part)
        _link((root / f"JPEGImages/{name}.jpg" for name in names), scratch / part)
    return [scratch / "train", "--test", scratch / "test", "--labels", "Platelets"]


def _link(files: Iterable[Path], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for file in files:
        (folder / file.name).symlink_to(file.resolve())


def tasks(store: Path) -> dict[str, Callable[[Path, Path], Arguments]]:
    """Returns, for each task, the function that prepares its data and gives its arguments."""

    def few(*options: str | Path) -> Callable[[Path, Path], Arguments]:
        return lambda data, scratch: [*platelets(data, scratch, FEW_BOXES), *options]

    return {
        "tuberculosis": tuberculosis,
        "malaria": malaria,
        "platelets": platelets,
        "platelets-160": few(),
        "platelets-160-tuned": few("--init-from", store / "tuberculosis"),
    }


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def print_figures(store: Store, task: str) -> None:
    """Prints the size and the test figures of each model of a task's newest version."""
    bundle = store.bundle(task, store.versions(task)[-1])
    for name, card in bundle.cards.items():
        default = ", the default" if name == bundle.manifest.default_model else ""
        print(f"  {name}{default}: {bundle.graph_bytes(name):,} bytes")
        for figure, value in card.figures.items():
            print(f"    {figure:26} {value.value:.4f} ({value.low:.4f}-{value.high:.4f})")


def main() -> None:
    """Trains each task in turn, and prints its CPU time and figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("store", type=Path)
    parser.add_argument("tasks", nargs="*", help="by default, all")
    parser.add_argument("--steps", help="in place of the command's default")
    arguments = parser.parse_args()
    known = tasks(arguments.store)
    for task in arguments.tasks or known:
        with tempfile.TemporaryDirectory() as scratch:
            command: Arguments = [sys.executable, "-m", "labwatt", "train-detector"]
            command += [*known[task](arguments.data, Path(scratch)), "--task", task]
            command += ["--out", arguments.store]
            command += ["--steps", arguments.steps] if arguments.steps else []
            before = _children_cpu_seconds()
            subprocess.run(command, check=True, stdout=sys.stderr)
        print(f"{task}: trained in {(_children_cpu_seconds() - before) / 60:.1f} CPU minutes")
        print_figures(Store(arguments.store), task)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
