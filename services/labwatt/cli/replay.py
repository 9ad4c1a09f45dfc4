"""A file of specimens, or a folder of images, as the requests that a load test replays."""

import sys
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path

from labwatt.cli.specimens import batches, named_specimens
from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.lab.refusal import Refusal
from labwatt_client import pb, predict_request
from labwatt_loadtest.senders import Request

# They are built before the run, so that it spends nothing on reading, and so must fit in memory.
_MAX_SPECIMENS = 10_000
_MAX_SPECIMEN_BYTES = 8_000_000
_MAX_IMAGE_BYTES = 200_000_000


def replayed(
    path: Path, task: pb.Task, options: FileOptions, batch: int, packed: bool
) -> list[Request]:
    """Without constraints. Past the limits above, only the file's beginning is used."""
    if packed and task.kind != "table":
        raise InputError(f"{task.name} does not take a table: leave out --packed.")
    if task.kind == "image":
        if batch > 1:
            raise InputError("A request holds one image: leave out --batch.")
        requests = _within(_MAX_IMAGE_BYTES, _images(path, task))
    else:
        specimens = (_packed if packed else _named)(path, task, options, batch)
        requests = _within(_MAX_SPECIMEN_BYTES, islice(specimens, max(1, _MAX_SPECIMENS // batch)))
    if not requests:
        needed = "JPEG, PNG or TIFF image" if task.kind == "image" else "specimen"
        raise InputError(f"{path} holds no {needed} to send to {task.name}: check the path.")
    return requests


def _images(path: Path, task: pb.Task) -> Iterator[Request]:
    from labwatt.imaging.images import image_files, read_image

    for file in [path] if path.is_file() else image_files(path):
        try:
            yield pb.DetectRequest(task=task.name, id=file.name, image=read_image(file))
        except Refusal as refusal:
            print(f"{file} is left out. {refusal}", file=sys.stderr)


def _packed(path: Path, task: pb.Task, options: FileOptions, size: int) -> Iterator[Request]:
    return (predict_request(task.name, batch) for batch in batches(path, task, options, size))


def _named(path: Path, task: pb.Task, options: FileOptions, size: int) -> Iterator[Request]:
    """Every request is full: the last is made up from the specimens that the file starts with."""
    specimens = named_specimens(path, task, options)
    first: list[pb.Specimen] = []
    while batch := list(islice(specimens, size)):
        first = first or batch
        yield predict_request(task.name, [*batch, *islice(cycle(first), size - len(batch))])


def _within(max_bytes: int, requests: Iterable[Request]) -> list[Request]:
    kept = []
    for request in requests:
        kept.append(request)
        max_bytes -= request.ByteSize()
        if max_bytes <= 0:
            break
    return kept
