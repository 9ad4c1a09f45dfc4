"""Series tasks: a patient's history in, the risk hour by hour out."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labwatt.backends.runtime import Output
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Tensors
from labwatt.bundle.series import SeriesSpec
from labwatt.core.errors import InputError, OverloadedError, drop_traceback
from labwatt.gateway.kinds.kind import Conclusion, Reading, TaskKind, TaskRequest
from labwatt.gateway.kinds.specimens import (
    describe_field,
    fingerprint_as_sent,
    first_as_sent,
    named_value,
    predict_request,
    with_format_1_checks,
)
from labwatt.lab.guard.findings import FieldsByRow, Findings
from labwatt.lab.guard.values import ValueCheck, ValueStatus
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field
from labwatt.series.features import HOURS, FeatureMaker
from labwatt.series.history import MAX_HOURS_PER_CALL
from labwatt.series.reader import HistoryReader, PatientChart, Readings, check_size
from labwatt.series.smoothing import smoothed
from labwatt.service.refusals import refusal_message
from labwatt_client.stubs import diagnostics_pb2 as pb

# An explanation gives this name to what smoothing added to the last hour's log-odds.
EARLIER_HOURS = "(earlier hours)"
_SECONDS_PER_HISTORY = 1.5e-3
_SECONDS_PER_OBSERVATION = 1.5e-6
_LEAST_PROBABILITY = 1e-12
# Format 1 suspected the unit of a reading this many times beyond the 1st or 99th percentile.
_FORMAT_1_FAR = 3


@dataclass(slots=True, kw_only=True)
class _SeriesReading(Reading):
    # The histories that were not refused, by their position in the request.
    charts: dict[int, PatientChart]


@dataclass(slots=True)
class _Risks:
    """One patient's risk at each hour, before and after smoothing."""

    hourly: list[float]
    smoothed: list[float]
    # The last hour's baseline and contributions, when they were asked for.
    baseline: float = 0.0
    contributions: dict[str, float] | None = None


@dataclass(slots=True)
class _SeriesConclusion(Conclusion):
    cutoff: float
    # The risks of the histories that were not refused, by their position in the request.
    risks: dict[int, _Risks]

    def to_response(self) -> pb.PredictResponse:
        response = pb.PredictResponse()
        for position, specimen_id in enumerate(self.reading.ids):
            if refusal := self.reading.findings.refusals.get(position):
                response.results.add(id=specimen_id, refusal=refusal_message(refusal))
            else:
                self._fill(response.results.add(id=specimen_id).prediction, position)
        return response

    def _fill(self, prediction: pb.Prediction, position: int) -> None:
        risks, findings, cutoff = self.risks[position], self.reading.findings, self.cutoff
        for hour, (risk, average) in enumerate(zip(risks.hourly, risks.smoothed, strict=True), 1):
            prediction.hourly_risks.add(
                hours=hour, probability=risk, smoothed_probability=average, alarm=average >= cutoff
            )
        prediction.label = str(self.labels[position])
        prediction.probability, prediction.cutoff = risks.smoothed[-1], cutoff
        prediction.missing_fields.extend(findings.missing.get(position, ()))
        prediction.extreme_fields.extend(findings.extreme.get(position, ()))
        prediction.dropped_fields.extend(findings.dropped.get(position, ()))
        if risks.contributions is not None:
            prediction.explanation.baseline = risks.baseline
            prediction.explanation.contributions.update(risks.contributions)


class SeriesKind(TaskKind):
    """Turns each history into a row of features for every hour, and smooths the hours' risks."""

    def __init__(self, spec: SeriesSpec) -> None:
        self._spec = spec
        self._reader = HistoryReader(spec.inputs, spec.signs)
        self._maker = FeatureMaker(spec.signs)
        self._explained = [*(field.name for field in spec.inputs.fields), HOURS]
        self._shares = self._maker.shares_by_field()

    def describe(self) -> pb.Task:
        fields = map(describe_field, self._spec.inputs.fields)
        return pb.Task(fields=fields, classes=self._spec.target.classes)

    def reading_seconds(self, request: TaskRequest) -> float:
        return sum(
            _SECONDS_PER_HISTORY + _SECONDS_PER_OBSERVATION * len(specimen.history)
            for specimen in predict_request(request).specimens
        )

    def read(self, request: TaskRequest) -> Reading:
        request = predict_request(request)
        specimens = request.specimens
        has_other_inputs = any(each.values or each.spectra for each in specimens)
        if not specimens or request.HasField("packed") or has_other_inputs:
            raise InputError(
                f"{request.task} takes timed observations: send `specimens`, each with a `history`."
            )
        findings, charts, fingerprints, hours = Findings(), {}, [], 0
        missing, extremes, dropped = {}, {}, {}
        for position, specimen in enumerate(specimens):
            readings = None
            try:
                readings = _readings_of(specimen, self._reader)
                chart = charts[position] = self._reader.chart(readings)
            except Refusal as refusal:
                drop_traceback(refusal)
                findings.refusals[position] = refusal
                fingerprints.append(_fingerprint(specimen, readings))
                continue
            hours += chart.history.last_hour
            if hours > MAX_HOURS_PER_CALL:
                raise OverloadedError(
                    f"A call may hold {MAX_HOURS_PER_CALL:,} hours of history: send several calls."
                )
            whole = _fingerprint(specimen, readings) if chart.dropped else chart.history.to_bytes()
            fingerprints.append(whole)
            if chart.missing:
                missing[position] = chart.missing
            is_long = chart.history.last_hour > self._spec.longest_hours
            extreme = chart.extreme
            if is_long and HOURS not in extreme:
                extreme = [*extreme, HOURS]
            if extreme:
                extremes[position] = extreme
            if chart.dropped:
                dropped[position] = chart.dropped
        findings.missing, findings.extreme = FieldsByRow(missing), FieldsByRow(extremes)
        findings.dropped = FieldsByRow(dropped)
        histories = [chart.history for chart in charts.values()]
        return _SeriesReading(
            ids=[specimen.id for specimen in specimens],
            fingerprints=fingerprints,
            tensors={"features": self._maker.hourly(*histories)} if histories else {},
            model_rows=hours / self._spec.typical_hours,
            findings=findings,
            explain=request.explain,
            charts=charts,
        )

    def conclude(self, reading: Reading, output: Output, model: ModelCard) -> Conclusion:
        assert isinstance(reading, _SeriesReading) and model.cutoff is not None
        labels: list[str | None] = [None] * len(reading.ids)
        scores: list[float | None] = [None] * len(reading.ids)
        risks_by_position, end = {}, 0
        for position, chart in reading.charts.items():
            start, end = end, end + chart.history.last_hour
            hourly = output.tensors["probabilities"][start:end, 1]
            risks = _Risks(hourly.tolist(), smoothed(hourly, self._spec.smoothing_weight).tolist())
            if reading.explain:
                self._explain(risks, output.tensors, end - 1)
            risks_by_position[position] = risks
            scores[position] = risks.smoothed[-1]
            labels[position] = self._spec.target.classes[risks.smoothed[-1] >= model.cutoff]
        return _SeriesConclusion(reading, model.cutoff, labels, scores, risks_by_position)

    def _explain(self, risks: _Risks, tensors: Tensors, row: int) -> None:
        parts = tensors["contributions"][row, 0] @ self._shares
        smoothing = _log_odds(risks.smoothed[-1]) - _log_odds(risks.hourly[-1])
        risks.baseline = tensors["baseline"][0].item()
        risks.contributions = dict(zip(self._explained, parts.tolist(), strict=True))
        risks.contributions[EARLIER_HOURS] = smoothing

    def unread_fingerprint(self, request: TaskRequest) -> bytes | None:
        return first_as_sent(request)

    def format_1_fingerprints(self, request: TaskRequest) -> list[bytes]:
        schema = self._spec.inputs
        with suppress(Refusal):
            readings = _readings_of(predict_request(request).specimens[0], HistoryReader(schema))
            return [readings.history(_left_out_by_format_1(readings, schema.fields)).to_bytes()]
        return []

    def with_format_1_checks(self) -> "SeriesKind":
        schema = with_format_1_checks(self._spec.inputs)
        return SeriesKind(self._spec.model_copy(update={"inputs": schema}))


def _readings_of(specimen: pb.Specimen, reader: HistoryReader) -> Readings:
    """Returns a specimen's history as numbers, or raises `Refusal`."""
    check_size(len(specimen.history))
    hours, names, values, units = [], [], [], []
    # A slice is made in one step, which is faster than protobuf's own iteration.
    for observation in specimen.history[:]:
        value = observation.value
        hours.append(observation.hours)
        names.append(observation.field)
        # Nearly every value is a number other than 0, and needs no closer look.
        values.append(value.number or named_value("", value)[1])
        units.append(value.unit)
    return reader.convert_columns(hours, names, values, units)


def _fingerprint(specimen: pb.Specimen, readings: Readings | None) -> bytes:
    """Covers all that was sent, including any reading that the checks left out."""
    if readings is None:
        return fingerprint_as_sent(specimen)
    return readings.history().to_bytes()


def _log_odds(probability: float) -> float:
    return math.log(max(probability, _LEAST_PROBABILITY) / max(1 - probability, _LEAST_PROBABILITY))


def _left_out_by_format_1(readings: Readings, fields: Sequence[Field]) -> NDArray[np.bool_]:
    """Marks the readings outside the schema's own range, and far ones that seem in another unit."""
    numbers, columns = readings.numbers, readings.columns

    def outside(ranges: Sequence[tuple[float | None, float | None]]) -> NDArray[np.bool_]:
        low, high = np.array(ranges, float)[columns].T
        return np.asarray((numbers < low) | (numbers > high))

    near: list[tuple[float | None, float | None]] = [(None, None)] * len(fields)
    for column, field in enumerate(fields):
        if field.spread:
            near[column] = field.spread.p1 / _FORMAT_1_FAR, field.spread.p99 * _FORMAT_1_FAR
    statuses = ValueCheck(fields).statuses(
        numbers.astype(np.float32), columns, readings.unit_stated
    )
    implausible = outside([(field.plausible_min, field.plausible_max) for field in fields])
    return np.asarray(implausible | (outside(near) & (statuses == ValueStatus.SUSPECT_UNIT)))
