"""Table tasks: a row of lab values in, a class out."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from labwatt.backends.runtime import Output
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Tensors
from labwatt.bundle.table import TableSpec
from labwatt.core.errors import InputError, SchemaChangedError
from labwatt.gateway.kinds.kind import Conclusion, Reading, TaskRequest
from labwatt.gateway.kinds.specimens import (
    check_count,
    describe_field,
    named_value,
    predict_request,
)
from labwatt.lab.guard.table import Findings, TableGuard
from labwatt.lab.reader import SpecimenReader
from labwatt.lab.refusal import Refusal
from labwatt.service.refusals import refusal_message
from labwatt_client.stubs import diagnostics_pb2 as pb

_SECONDS_PER_NAMED_VALUE = 1e-6
_SECONDS_PER_RESULT = 2e-6


class TableKind:
    def __init__(self, spec: TableSpec) -> None:
        self._schema = spec.inputs
        self._schema_hash = spec.inputs.hash
        self._classes = spec.target.classes
        self._names = [field.name for field in spec.inputs.fields]
        self._row_bytes = 4 * len(self._names)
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

    def read(self, request: TaskRequest) -> Reading:
        request = predict_request(request)
        if request.HasField("packed") == bool(request.specimens):
            raise InputError("The request needs either `specimens` or `packed`: give exactly one.")
        if request.specimens:
            reading = self._read_named(request.specimens)
        else:
            reading = self._read_packed(request.packed)
        reading.explain = request.explain
        return reading

    def _read_named(self, specimens: Sequence[pb.Specimen]) -> Reading:
        ids: list[str] = []
        rows: list[list[float]] = []
        unread: dict[int, tuple[Refusal, bytes]] = {}
        unit_stated = np.zeros((len(specimens), len(self._names)), bool)
        for position, specimen in enumerate(specimens):
            if specimen.history:
                raise InputError("This task takes `values`, not a `history`: check the task.")
            ids.append(specimen.id)
            values = specimen.values
            try:
                row, with_unit = self._reader.read([named_value(n, values[n]) for n in values])
            except Refusal as refusal:
                row, with_unit = [math.nan] * len(self._names), []
                unread[position] = refusal, specimen.SerializeToString(deterministic=True)
            rows.append(row)
            if with_unit:
                unit_stated[position].put(with_unit, True)
        features = np.array(rows, np.float32)
        findings = self._guard.check(features, unit_stated)
        fingerprints = self._split(features.tobytes())
        for position, (reason, as_sent) in unread.items():
            findings.refusals[position], fingerprints[position] = reason, as_sent
        return _reading(ids, fingerprints, features, findings)

    def _read_packed(self, packed: pb.PackedSpecimens) -> Reading:
        if packed.schema_hash != self._schema_hash:
            raise SchemaChangedError(
                "The specimens were packed for another schema than the task's: "
                "call ListTasks and pack them again."
            )
        data = packed.features
        count, left_over = divmod(len(data), self._row_bytes)
        if left_over or not count:
            raise InputError(
                f"{len(data)} bytes are not whole specimens: "
                f"send {len(self._names)} float32 values for each."
            )
        check_count(count)
        ids = list(packed.ids) or [""] * count
        if len(ids) != count:
            raise InputError(f"There are {len(ids)} ids for {count} specimens: give one for each.")
        features = np.frombuffer(data, "<f4").reshape(count, -1)
        unit_stated = None
        if packed.units:
            features, unit_stated = self._reader.convert_packed(features, packed.units)
            data = features.tobytes()
        findings = self._guard.check(features, unit_stated)
        if findings.missing or findings.refusals:
            # Languages spell NaN with different bits, and a digest must not tell them apart.
            data = np.where(np.isnan(features), np.float32("nan"), features).tobytes()
        return _reading(ids, self._split(data), features, findings)

    def _split(self, data: bytes) -> list[bytes]:
        size = self._row_bytes
        return [data[start : start + size] for start in range(0, len(data), size)]

    def conclude(
        self, request: TaskRequest, reading: Reading, output: Output, model: ModelCard
    ) -> Conclusion:
        response = pb.PredictResponse()
        findings, cutoff = reading.findings, model.cutoff
        labels: list[str | None] = [None] * len(reading.ids)
        scores: list[float | None] = [None] * len(reading.ids)
        scored = enumerate(output.tensors["probabilities"].tolist() if output.tensors else ())
        for position, specimen_id in enumerate(reading.ids):
            if position in findings.refusals:
                refusal = refusal_message(findings.refusals[position])
                response.results.add(id=specimen_id, refusal=refusal)
                continue
            row, probabilities = next(scored)
            prediction = response.results.add(id=specimen_id).prediction
            if cutoff is None:
                probability = max(probabilities)
                chosen = probabilities.index(probability)
                by_class = zip(self._classes, probabilities, strict=True)
                prediction.class_probabilities.update(by_class)
            else:
                probability = probabilities[1]
                chosen = probability >= cutoff
                prediction.cutoff = cutoff
            prediction.label = labels[position] = self._classes[chosen]
            prediction.probability = scores[position] = probability
            if position in findings.missing:
                prediction.missing_fields.extend(findings.missing[position])
            if position in findings.extreme:
                prediction.extreme_fields.extend(findings.extreme[position])
            if reading.explain:
                score = chosen if cutoff is None else 0
                prediction.explanation.CopyFrom(self._explanation(output.tensors, row, score))
        return Conclusion(response, cutoff, labels, scores)

    def _explanation(self, tensors: Tensors, row: int, score: int) -> pb.Explanation:
        contributions = tensors["contributions"][row, score].tolist()
        return pb.Explanation(
            baseline=tensors["baseline"][score].item(),
            contributions=dict(zip(self._names, contributions, strict=True)),
        )


def _reading(
    ids: Sequence[str], fingerprints: list[bytes], features: NDArray[np.float32], findings: Findings
) -> Reading:
    if findings.refusals:
        features = np.delete(features, list(findings.refusals), axis=0)
    tensors: Tensors = {"features": features} if len(features) else {}
    return Reading(ids, fingerprints, tensors, len(features), findings)
