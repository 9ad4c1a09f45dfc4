"""A file's rows as the specimens of requests, read with the server's own code."""

import sys
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

from labwatt.bundle.table import TableSpec
from labwatt.cli.histories import history_batches, history_specimens
from labwatt.core.errors import InputError
from labwatt.files.matrix import MatrixReader, open_matrix
from labwatt.files.options import FileOptions
from labwatt.files.specimen_file import Block
from labwatt.files.stays.reader import read_stays
from labwatt.lab.guard.table import TableGuard
from labwatt_client import pb, specimen

Batch = pb.PackedSpecimens | list[pb.Specimen]

_SPECIMENS_PER_BATCH = 256
_VALUES_PER_BATCH = 100_000
_HISTORIES_PER_BATCH = 8


def batch_size(task: pb.Task) -> int:
    """Large enough that transport costs little, and well within a server's limits."""
    if task.kind == "series":
        return _HISTORIES_PER_BATCH
    return max(1, min(_SPECIMENS_PER_BATCH, _VALUES_PER_BATCH // max(len(task.fields), 1)))


def named_specimens(path: Path, task: pb.Task, options: FileOptions) -> Iterator[pb.Specimen]:
    if task.kind == "series":
        return history_specimens(read_stays(path, options))
    reader = open_table(path, task, options)
    blocks = reader.file.blocks()
    return (_named(reader, block, row) for block in blocks for row in range(len(block.ids)))


def batches(path: Path, task: pb.Task, options: FileOptions, size: int) -> Iterator[Batch]:
    """The file's specimens in order, at most `size` to a batch."""
    if task.kind == "series":
        return history_batches(read_stays(path, options), size)
    return table_batches(open_table(path, task, options), size)


def open_table(path: Path, task: pb.Task, options: FileOptions, target: str = "") -> MatrixReader:
    """Says on standard error which of the file's columns and the task's fields go unmatched."""
    if task.kind != "table":
        raise InputError(f"{task.name} takes images, not a table: use `labwatt detect`.")
    spec = TableSpec.model_validate_json(task.spec_json)
    reader = open_matrix(path, options, spec.inputs)
    for notice in reader.notices([spec.target.column, target]):
        print(notice, file=sys.stderr)
    return reader


def table_batches(reader: MatrixReader, size: int) -> Iterator[Batch]:
    """Sends rows as a packed matrix.

    A row whose values the server would refuse in that form is sent by name, with its text and
    units, so that a stated unit counts and a refusal can quote the text.
    """
    # Whether a whole row is like training's does not depend on the form that it is sent in.
    by_value = reader.schema.model_copy(update={"likeness": None, "check_likeness": False})
    guard, schema_hash = TableGuard(by_value), reader.schema.hash
    for block in reader.file.blocks():
        features = reader.read(block).features
        doubtful = guard.check(features).refusals
        for by_name, run in groupby(range(len(block.ids)), key=doubtful.__contains__):
            while rows := list(islice(run, size)):
                if by_name:
                    yield [_named(reader, block, row) for row in rows]
                else:
                    span = slice(rows[0], rows[-1] + 1)
                    packed = features[span].astype("<f4").tobytes()
                    ids = block.ids[span]
                    yield pb.PackedSpecimens(schema_hash=schema_hash, features=packed, ids=ids)


def _named(reader: MatrixReader, block: Block, row: int) -> pb.Specimen:
    values = reader.named_values(block, row)
    given = {name: (value, unit) for name, value, unit in values if value is not None}
    return specimen(block.ids[row], given)
