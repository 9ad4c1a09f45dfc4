"""A table's rows as the specimens of requests, read with the server's own code."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import compress, pairwise

import numpy as np

from labwatt.bundle.fingerprint import hash_of
from labwatt.bundle.table import TableSpec
from labwatt.core.arrays import Flags, Integers
from labwatt.core.errors import InputError
from labwatt.files.dataset import NO_OUTCOME
from labwatt.files.details import read_details
from labwatt.files.identifiers import id_key
from labwatt.files.matrix import MatrixReader, open_matrix
from labwatt.files.specimen_file import Block
from labwatt.gateway.kinds.kind import TaskRequest
from labwatt.lab.names import fold, quoted
from labwatt.workflows.inputs.adapter import SpecimenBatch, SpecimenInputs
from labwatt.workflows.labelled import Outcomes, refuse_training_data, true_classes
from labwatt_client import pb, predict_request, specimen

# A batch is large enough that a call costs little, and well within a server's limits.
_SPECIMENS_PER_CALL, _VALUES_PER_CALL = 256, 100_000
_SPECIMENS_IN_PROCESS, _VALUES_IN_PROCESS = 10_000, 1_200_000


class _Form(IntEnum):
    """How a row travels to the pipeline."""

    PACKED = 0
    NAMED = 1
    # The row has too few or too many cells, so no value is sure of its field.
    UNSENT = 2


class TableInputs(SpecimenInputs):
    """A table with a row for each specimen, or with `--long` for each result."""

    # The columns that a verification names, which are then not unexpected.
    _named_columns: Sequence[str] = ()

    @cached_property
    def _spec(self) -> TableSpec:
        return TableSpec.model_validate_json(self.task.spec_json)

    @property
    def _outcome_columns(self) -> list[str]:
        return [self._spec.target.column, *self._named_columns]

    @cached_property
    def _reader(self) -> MatrixReader:
        reader = open_matrix(self.source, self.options, self._spec.inputs, self._outcome_columns)
        self._pass_on_notices(reader)
        return reader

    def _pass_on_notices(self, reader: MatrixReader) -> None:
        for notice in reader.notices(self._outcome_columns):
            self.notices.add(notice)

    def named_specimens(self) -> Iterator[pb.Specimen]:
        for block in self._reader.file.blocks():
            for row in range(len(block.ids)):
                yield self._named(block, row)

    def batches(self, in_process: bool = False) -> Iterator[SpecimenBatch]:
        specimens = _SPECIMENS_IN_PROCESS if in_process else _SPECIMENS_PER_CALL
        values = _VALUES_IN_PROCESS if in_process else _VALUES_PER_CALL
        size = max(1, min(specimens, values // len(self.task.fields)))
        yield from self._batches(size, keep_uneven=True)
        # Some things, such as a closing line below the table, are met only at the end.
        self._pass_on_notices(self._reader)

    def load_requests(self, size: int, packed: bool) -> Iterator[TaskRequest]:
        if not packed:
            return super().load_requests(size, packed)
        batches = self._batches(size, keep_uneven=False)
        return (predict_request(self.task.name, batch.specimens) for batch in batches)

    def _batches(self, size: int, keep_uneven: bool) -> Iterator[SpecimenBatch]:
        """Yields the rows as packed matrices.

        A row goes by name instead, with its text and units, if the matrix would lose something
        that matters to its answer: a stated unit, or a text to quote.
        """
        schema_hash = self._reader.schema.hash
        for block in self._reader.file.blocks(keep_uneven=keep_uneven):
            matrix = self._reader.read(block)
            forms = np.full(len(block.ids), _Form.PACKED)
            forms[matrix.needs_cells] = _Form.NAMED
            forms[list(matrix.unread)] = _Form.NAMED
            forms[list(block.refusals)] = _Form.UNSENT
            for rows in _runs(forms, size):
                span = slice(rows.start, rows.stop)
                lines = None if self.options.long else block.lines[span]
                if forms[rows.start] == _Form.PACKED:
                    packed = pb.PackedSpecimens(
                        schema_hash=schema_hash,
                        features=matrix.features[span].astype("<f4", copy=False).tobytes(),
                        ids=block.ids[span],
                        units=matrix.units_to_state,
                    )
                    yield SpecimenBatch(packed, lines)
                elif forms[rows.start] == _Form.NAMED:
                    yield SpecimenBatch([self._named(block, row) for row in rows], lines)
                else:
                    refusals = [(block.ids[row], block.refusals[row].message) for row in rows]
                    yield SpecimenBatch([], lines, unsent=refusals)

    def _named(self, block: Block, row: int) -> pb.Specimen:
        values = self._reader.named_values(block, row)
        given = {name: (value, unit) for name, value, unit in values if value is not None}
        return specimen(block.ids[row], given)

    def outcomes(self, target: str, by: Sequence[str] = ()) -> Outcomes:
        # Training's modules are slow to import, and prediction does without them.
        from labwatt.training import trained_on

        self._named_columns = [target, *by]
        reader, spec = self._reader, self._spec
        written = reader.file.outcomes(target, self.options)
        self._refuse_repeated_ids()
        truth = true_classes(written, spec.target, target, self.source)
        counted = truth != NO_OUTCOME
        blocks = [reader.read(block).features for block in reader.file.blocks()]
        features = np.vstack(blocks)[counted]
        if spec.trained_on:
            evidence = trained_on.by_fingerprint(spec.trained_on, list(map(hash_of, features)))
        else:
            evidence = trained_on.by_statistics(spec.inputs, features, self.task.evaluation)
        refuse_training_data(evidence, self.source, self.task)
        details = read_details(reader.file, self.options, target, by).take(counted)
        unused = [each for each in reader.unused_headings if each and fold(each) != fold(target)]
        return Outcomes(truth, self._patients(counted), details, unused)

    def _refuse_repeated_ids(self) -> None:
        counts = Counter[str]()
        for block in self._reader.file.blocks():
            counts.update(filter(None, block.ids))
        for specimen_id, count in counts.items():
            if count > 1:
                raise InputError(
                    f"{self.source} repeats the id {quoted(specimen_id)}, which would make the "
                    "figures look surer than they are: keep one row for each specimen, or name "
                    "another --id."
                )

    def _patients(self, counted: Flags) -> Integers:
        from labwatt.training.patients import linked
        from labwatt.training.schema.survey import patient_column, survey_columns

        file = self._reader.file
        column = patient_column(survey_columns(file, counted.tolist()))
        if column is None:
            return np.arange(counted.sum())
        keys: list[str] = []
        for block in file.blocks():
            keys += map(id_key, block.columns[column])
        return linked(list(compress(keys, counted)))


def _runs(values: Integers, longest: int) -> Iterator[range]:
    """Cuts an array's positions into runs of equal values, each of at most `longest`."""
    changes = np.flatnonzero(np.diff(values)) + 1
    for start, stop in pairwise([0, *changes.tolist(), len(values)]):
        for first in range(start, stop, longest):
            yield range(first, min(first + longest, stop))
