"""Table tasks: a row of lab values in, a class out."""

import math
import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from labwatt.backends.runtime import Output
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Tensors
from labwatt.bundle.table import TableSpec
from labwatt.core.errors import InputError, OverloadedError, SchemaChangedError, drop_traceback
from labwatt.gateway.kinds.kind import Reading, Rows, TaskKind, TaskRequest
from labwatt.gateway.kinds.specimens import (
    check_count,
    describe_field,
    fingerprint_as_sent,
    first_as_sent,
    named_value,
    predict_request,
    with_format_1_checks,
)
from labwatt.gateway.kinds.table_results import TableConclusion
from labwatt.lab.guard.table import TableGuard
from labwatt.lab.headings import position_named
from labwatt.lab.reader import SpecimenReader
from labwatt.lab.refusal import Refusal
from labwatt_client.stubs import diagnostics_pb2 as pb

MAX_NAMES = 10_000
_VALUE_BYTES = 4
_GAP = np.float32("nan")
_SECONDS_PER_NAMED_VALUE = 1e-6
_SECONDS_PER_RESULT = 2e-6


class TableKind(TaskKind):
    """Reads specimens that are sent by name or as a packed matrix, and checks both alike."""

    def __init__(self, spec: TableSpec) -> None:
        self._spec = spec
        self._schema = spec.inputs
        self.drift_fields = spec.inputs.fields
        self._schema_hash = spec.inputs.hash
        self._classes = spec.target.classes
        self._names = [field.name for field in spec.inputs.fields]
        self._columns = spec.inputs.columns_by_key()
        self._row_bytes = _VALUE_BYTES * len(self._names)
        self._row_layout = struct.Struct(f"<{len(self._names)}f")
        self._whole_row = np.dtype(f"V{self._row_bytes}")
        self._reader = SpecimenReader(spec.inputs)
        self._guard = TableGuard(spec.inputs)

    def describe(self) -> pb.Task:
        fields = map(describe_field, self._schema.fields)
        return pb.Task(fields=fields, classes=self._classes, schema_hash=self._schema_hash)

    def reading_seconds(self, request: TaskRequest) -> float:
        request = predict_request(request)
        if named := len(request.specimens):
            return named * (len(self._names) * _SECONDS_PER_NAMED_VALUE + _SECONDS_PER_RESULT)
        return len(request.packed.features) / self._row_bytes * _SECONDS_PER_RESULT

    def count(self, request: TaskRequest) -> int:
        request = predict_request(request)
        return len(request.specimens) or len(request.packed.features) // self._row_bytes

    def read(self, request: TaskRequest) -> Reading:
        request = predict_request(request)
        reading = self.read_rows([self._rows_of(request)])
        reading.explain = request.explain
        return reading

    def unpack(self, request: TaskRequest) -> Rows | None:
        request = predict_request(request)
        return None if request.explain else self._rows_of(request)

    def _rows_of(self, request: pb.PredictRequest) -> Rows:
        specimens = request.specimens
        if request.HasField("packed") == bool(specimens):
            raise InputError("The request needs either `specimens` or `packed`: give exactly one.")
        return self._named_rows(specimens) if specimens else self._packed_rows(request.packed)

    def _named_rows(self, specimens: Sequence[pb.Specimen]) -> Rows:
        ids: list[str] = []
        rows: list[bytes] = []
        unread: dict[int, tuple[Refusal, bytes]] = {}
        width = len(self._names)
        unit_stated = bytearray()
        for position, specimen in enumerate(specimens):
            if specimen.history or specimen.spectra:
                raise InputError(
                    "This task takes `values`, not a `history` or `spectra`: check the task."
                )
            ids.append(specimen.id)
            values = specimen.values
            self._check_width(len(values))
            # A map's order differs between processes, and the first bad value gives the refusal.
            sent = [named_value(name, values[name]) for name in sorted(values)]
            try:
                row, with_unit = self._reader.read(sent)
            except Refusal as refusal:
                row, with_unit = [math.nan] * width, []
                drop_traceback(refusal)
                unread[position] = refusal, fingerprint_as_sent(specimen)
            rows.append(self._row_layout.pack(*row))
            if with_unit:
                unit_stated = unit_stated or bytearray(len(specimens) * width)
                for column in with_unit:
                    unit_stated[position * width + column] = True
        seconds = len(ids) * _SECONDS_PER_RESULT
        return Rows(ids, b"".join(rows), seconds, bytes(unit_stated), unread)

    def _packed_rows(self, packed: pb.PackedSpecimens) -> Rows:
        if packed.schema_hash != self._schema_hash:
            raise SchemaChangedError(
                "The specimens were packed for another schema than the task's: "
                "call ListTasks and pack them again."
            )
        rows = self.matrix_rows(packed.features)
        if ids := packed.ids:
            if len(ids) != len(rows.ids):
                raise InputError(
                    f"There are {len(ids)} ids for {len(rows.ids)} specimens: give one for each."
                )
            rows.ids = ids[:]
        if units := packed.units:
            self._check_width(len(units))
            features, unit_stated = self._reader.convert_packed(self._matrix(rows.data), units)
            rows.data, rows.unit_stated = features.tobytes(), unit_stated.tobytes()
        return rows

    def matrix_rows(self, data: bytes) -> Rows:
        """Returns the rows of a float32 matrix that is laid out for this task, with no ids."""
        count, left_over = divmod(len(data), self._row_bytes)
        if left_over or not count:
            raise InputError(
                f"{len(data)} bytes are not whole specimens: "
                f"send {len(self._names)} float32 values for each."
            )
        check_count(count)
        return Rows([""] * count, data, count * _SECONDS_PER_RESULT)

    def _check_width(self, names: int) -> None:
        if names > MAX_NAMES and names > len(self._names):
            raise OverloadedError(
                f"A specimen may name {MAX_NAMES:,} fields, not {names:,}: send only the task's."
            )

    def _matrix(self, data: bytes) -> NDArray[np.float32]:
        return np.ndarray((len(data) // self._row_bytes, len(self._names)), "<f4", data)

    def read_rows(self, calls: Sequence[Rows]) -> Reading:
        rows = calls[0] if len(calls) == 1 else _stacked(calls)
        features = self._matrix(rows.data)
        unit_stated = (
            np.ndarray(features.shape, bool, rows.unit_stated) if rows.unit_stated else None
        )
        findings = self._guard.check(features, unit_stated)
        if findings.is_empty and len(features) == 1:
            fingerprints = [rows.data]
        else:
            fingerprints = self._fingerprints(features, may_have_gaps=not findings.is_empty)
        if rows.unread:
            for position, (reason, as_sent) in rows.unread.items():
                findings.refusals[position], fingerprints[position] = reason, as_sent
        if findings.refusals:
            features = np.delete(features, list(findings.refusals), axis=0)
        tensors: Tensors = {"features": features} if len(features) else {}
        return Reading(rows.ids, fingerprints, tensors, len(features), findings)

    def _fingerprints(self, features: NDArray[np.float32], may_have_gaps: bool) -> list[bytes]:
        if may_have_gaps:
            # Languages spell NaN with different bits, and a digest must not tell them apart.
            is_odd_gap = np.isnan(features) & (features.view("<u4") != _GAP.view("<u4"))
            if is_odd_gap.any():
                features = np.where(is_odd_gap, _GAP, features)
        fingerprints: list[bytes] = features.view(self._whole_row).ravel().tolist()
        return fingerprints

    def conclude(self, reading: Reading, output: Output, model: ModelCard) -> TableConclusion:
        return TableConclusion.of(reading, output, model, self._classes, self._names)

    def has_field(self, name: str) -> bool:
        return position_named(name, self._columns) is not None

    def unread_fingerprint(self, request: TaskRequest) -> bytes | None:
        return first_as_sent(request)

    def with_format_1_checks(self) -> "TableKind":
        schema = with_format_1_checks(self._schema)
        return TableKind(self._spec.model_copy(update={"inputs": schema}))


def _stacked(calls: Sequence[Rows]) -> Rows:
    """Returns the rows of several calls as those of one."""
    ids: list[str] = []
    unread: dict[int, tuple[Refusal, bytes]] = {}
    has_units = False
    for rows in calls:
        if rows.unread:
            unread |= {len(ids) + position: why for position, why in rows.unread.items()}
        if rows.unit_stated:
            has_units = True
        ids += rows.ids
    stacked = Rows(ids, b"".join([rows.data for rows in calls]), 0.0, b"", unread)
    if has_units:
        flags = [rows.unit_stated or bytes(len(rows.data) // _VALUE_BYTES) for rows in calls]
        stacked.unit_stated = b"".join(flags)
    return stacked
