"""Prepares a user's model for a labelled table, and judges it as the table trainer does its own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from labwatt.backends.onnx_runtime import Graph
from labwatt.bundle.imported import ImportRecord
from labwatt.core.arrays import Floats
from labwatt.core.errors import InputError
from labwatt.core.progress import Progress
from labwatt.files.dataset import Dataset
from labwatt.files.matrix import open_matrix
from labwatt.files.options import FileOptions
from labwatt.files.source import TableSource
from labwatt.lab.headings import headings_by_field
from labwatt.lab.names import listed
from labwatt.training.export.checked import probabilities_of
from labwatt.training.imported.agreement import Reference, check_further_rows
from labwatt.training.imported.cells import LabelledCells
from labwatt.training.imported.classes import class_shares
from labwatt.training.imported.family import ImportedFamily
from labwatt.training.imported.feeds import Feeds, feeds_of
from labwatt.training.imported.loading import load_model
from labwatt.training.imported.options import OwnModelOptions
from labwatt.training.imported.readers.onnx_checks import every_tensor
from labwatt.training.imported.reading import MatchedTable, match_table
from labwatt.training.imported.user_model import UserModel, first_line
from labwatt.training.imported.wrapper import wrapped
from labwatt.training.schema.learning import LearnedTable
from labwatt.training.schema.schema_file import SchemaEdits

_SAMPLE_ROWS = 64
# A constant holds specimens if it has this many different rows that look like the table's. Such a
# row has this many different values, and this share of its values is in the table's columns.
_FEWEST_STORED_ROWS, _FEWEST_DIFFERENT_VALUES, _SHARE_SEEN = 3, 3, 0.8


@dataclass(frozen=True)
class SecondTable:
    """The table of `--test`: where it is, how it is read, and its rows."""

    source: TableSource
    files: FileOptions
    data: Dataset


@dataclass(frozen=True)
class OwnModel:
    """A user's model, and the columns of the labelled table that it takes."""

    model: UserModel
    checksum: str
    options: OwnModelOptions
    table: MatchedTable
    keep_training_rows: bool

    @classmethod
    def open(
        cls,
        given: Any,
        options: OwnModelOptions,
        source: TableSource,
        files: FileOptions,
        *,
        target: str,
        edits: SchemaEdits,
        keep_training_rows: bool,
    ) -> "OwnModel":
        """Loads a model from a path or an object. The table is then read with `table.edits`."""
        model, checksum = load_model(given, options)
        if model.holds_training_rows and not keep_training_rows:
            raise _training_rows_error()
        table = match_table(model, options, source, files, target, edits)
        return cls(model, checksum, options, table, keep_training_rows)

    def prepare(
        self,
        learned: LearnedTable,
        progress: Progress,
        test: SecondTable | None = None,
    ) -> tuple[ImportedFamily, LearnedTable]:
        """Wraps the model, and checks the graph against it on every row of both tables.

        Returns it as a family, and the table with the fields required that the model needs.
        """
        progress.step("Checking the model's own probabilities")
        model, options, data = self.model, self.options, learned.dataset
        feeds, notices = feeds_of(model, self.table, data, options)
        own = Reference.of(model, feeds, self.table.cells, data, options)
        _check_zeros(model, own, options)
        shares = class_shares(
            model.classes, options.classes, data.target, own.probabilities, own.data.labels
        )
        content, graph = self._wrap(feeds, shares, own)

        compared = [(own, probabilities_of(graph, own.data.features), options)]
        if test:
            cells, test_options = _test_cells(test, options)
            other = Reference.of(model, feeds, cells, test.data, test_options)
            compared.append((other, probabilities_of(graph, other.data.features), test_options))
        differences, from_expected = [], []
        for reference, found, asked in compared:
            differences.append(reference.difference_from(found, shares, feeds))
            if asked.expect:
                from_expected.append(reference.difference_from_expected(found, asked))
        check_further_rows(model, feeds, graph, own.data.features, shares)
        record = ImportRecord(
            origin=model.origin,
            sha256=self.checksum,
            rows_compared=sum(len(found) for _, found, _ in compared),
            largest_difference=max(differences),
            expected_in=options.expect,
            difference_from_expected=max(from_expected, default=None),
            recalibrated=options.recalibrate,
        )
        for notice in [*notices, *_gap_notices(feeds)]:
            progress.notice(notice)
        family = ImportedFamily(options.name, content, len(data.target.classes), feeds, record)
        return family, _requiring(learned, feeds)

    def _wrap(self, feeds: Feeds, shares: Floats, own: Reference) -> tuple[bytes, Graph]:
        """Returns the graph that a server will run, as a file and loaded."""
        sample, features = [array[:_SAMPLE_ROWS] for array in own.arrays], own.data.features
        try:
            content = wrapped(self.model, feeds, shares, features.shape[1], sample)
            graph = Graph(content)
            probabilities_of(graph, features[:_SAMPLE_ROWS])
        except InputError:
            raise
        except Exception as error:  # Writing it runs other libraries' code on the user's model.
            raise InputError(
                f"This {self.model.origin} cannot be made into a graph for a server "
                f"({first_line(error)}): export it as ONNX, with a row for each specimen."
            ) from error
        if not self.keep_training_rows and _stores_rows(onnx.load_from_string(content), own):
            raise _training_rows_error()
        return content, graph


def _check_zeros(model: UserModel, own: Reference, options: OwnModelOptions) -> None:
    """Asks what a zero is to the model, unless the table or the user's own scores can show it."""
    if not options.expect and model.are_zeros_in_doubt(own.arrays):
        raise InputError(
            f"This {model.origin} may take zeros for gaps, which would change its answers: add "
            "--zeros gap if it was trained on a sparse matrix or with missing=0, or else --zeros "
            "number."
        )


def _training_rows_error() -> InputError:
    return InputError(
        "This model contains the rows that it was trained on, and anyone who can read the store "
        "could read them: add --keep-training-rows to import it all the same."
    )


def _stores_rows(model: onnx.ModelProto, own: Reference) -> bool:
    """Says whether a constant of the graph holds specimens, whatever it is used for.

    They need not be the table's own, which the model should not have seen. But results have few
    digits, so other specimens have mostly the same values, as no trained weights do.
    """
    if any(array.dtype.kind == "O" for array in own.arrays):
        return False
    columns = [array.astype(np.float32) for array in own.arrays]
    for tensor in every_tensor(model.graph):
        if len(columns) not in tensor.dims or tensor.data_type == onnx.TensorProto.STRING:
            continue
        values = numpy_helper.to_array(tensor).astype(np.float32)
        stored = np.moveaxis(values, values.shape.index(len(columns)), -1).reshape(-1, len(columns))
        is_seen = np.column_stack(list(map(np.isin, stored.T, columns)))
        alike = np.unique(stored[is_seen.mean(axis=1) >= _SHARE_SEEN], axis=0)
        if sum(len(set(row)) >= _FEWEST_DIFFERENT_VALUES for row in alike) >= _FEWEST_STORED_ROWS:
            return True
    return False


def _test_cells(
    test: SecondTable, options: OwnModelOptions
) -> tuple[LabelledCells, OwnModelOptions]:
    """Returns the table's cells, and the options without `expect` if it lacks those columns."""
    schema = test.data.schema
    file = open_matrix(test.source, test.files, schema, [test.data.target.column]).file
    columns = [found[0] for found in headings_by_field(file.sheet.header, schema).values()]
    if any(file.sheet.find(name) is None for name in options.expect):
        options = options.model_copy(update={"expect": ()})
    columns += map(file.sheet.column, options.expect)
    return LabelledCells.read(test.source, file, columns), options


def _gap_notices(feeds: Feeds) -> list[str]:
    needed = [feed.field for feed in feeds if feed and not feed.takes_gaps]
    names = [field.name for field in needed if field.missing_rate]
    if not names:
        return []
    return [
        f"The model does not provide for a gap in {listed(names)}, so a specimen with such a gap "
        "is refused, by any trained model in this version too. To score those, import the model "
        "together with the step that fills gaps."
    ]


def _requiring(learned: LearnedTable, feeds: Feeds) -> LearnedTable:
    """Returns the table with the feeds' codes, and with the fields required that take no gap."""
    fields = dict(learned.edits.fields)
    for feed in feeds:
        if feed:
            required = feed.stated.required if feed.takes_gaps else True
            fields[feed.field.name] = feed.stated.model_copy(update={"required": required})
    return replace(learned, edits=learned.edits.model_copy(update={"fields": fields}))
