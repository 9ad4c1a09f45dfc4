"""What it takes to replay an audit log of format version 1.

Its specimens met fewer checks, and a fingerprint depended on what those checks made of it.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from labwatt.bundle.manifest import Spec
from labwatt.gateway.kinds.kind import TaskRequest
from labwatt.gateway.kinds.series import readings_of
from labwatt.lab.guard.values import ValueCheck, ValueStatus
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field
from labwatt.series.reader import HistoryReader, Readings
from labwatt_client.stubs import diagnostics_pb2 as pb

_FAR = 3


def earlier_fingerprints(spec: Spec, request: TaskRequest) -> list[bytes]:
    """For a request that holds one specimen."""
    if not isinstance(request, pb.PredictRequest) or not request.specimens:
        return []
    specimen = request.specimens[0]
    # A specimen that was refused while it was being read was digested as it was sent.
    fingerprints = [specimen.SerializeToString(deterministic=True)]
    if spec.kind != "series":
        return fingerprints
    with suppress(Refusal):
        fields = spec.inputs.fields
        readings = readings_of(specimen, HistoryReader(spec.inputs))
        fingerprints.append(readings.history(_left_out(readings, fields)).to_bytes())
    return fingerprints


def without_later_checks(spec: Spec) -> Spec:
    """The spec of a bundle with only the checks that its schema spells out."""
    if spec.kind == "image":
        return spec
    fields = tuple(field.model_copy(update={"spread": None}) for field in spec.inputs.fields)
    changes = {"fields": fields, "max_missing_influence": 1.0, "check_likeness": False}
    return spec.model_copy(update={"inputs": spec.inputs.model_copy(update=changes)})


def _left_out(readings: Readings, fields: Sequence[Field]) -> NDArray[np.bool_]:
    """A history lacked readings outside the schema's own range, and far ones in another unit."""
    numbers, columns = readings.numbers, readings.columns

    def outside(ranges: Sequence[tuple[float | None, float | None]]) -> NDArray[np.bool_]:
        low, high = np.array(ranges, float)[columns].T
        return np.asarray((numbers < low) | (numbers > high))

    spreads = [field.spread for field in fields]
    near = [(each.p1 / _FAR, each.p99 * _FAR) if each else (None, None) for each in spreads]
    statuses = ValueCheck(fields).statuses(
        numbers.astype(np.float32), columns, readings.unit_stated
    )
    implausible = outside([(field.plausible_min, field.plausible_max) for field in fields])
    return np.asarray(implausible | (outside(near) & (statuses == ValueStatus.SUSPECT_UNIT)))
