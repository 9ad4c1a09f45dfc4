"""Series tasks: a patient's history in, the risk hour by hour out."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labwatt.backends.runtime import Output
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Tensors
from labwatt.bundle.series import SeriesSpec
from labwatt.core.errors import InputError, OverloadedError
from labwatt.gateway.kinds.kind import Conclusion, Reading, TaskRequest
from labwatt.gateway.kinds.specimens import describe_field, named_value, predict_request
from labwatt.lab.guard.table import Findings
from labwatt.lab.refusal import Refusal
from labwatt.series.features import HOURS, FeatureMaker
from labwatt.series.history import MAX_HOURS_PER_CALL
from labwatt.series.reader import Chart, HistoryReader, Readings, check_size
from labwatt.series.smoothing import smoothed
from labwatt.service.refusals import refusal_message
from labwatt_client.stubs import diagnostics_pb2 as pb

# In an explanation: what smoothing added to the last hour's log-odds.
EARLIER_HOURS = "(earlier hours)"
_SECONDS_PER_HISTORY = 5e-3
_SECONDS_PER_OBSERVATION = 2e-6
_LEAST_PROBABILITY = 1e-12


@dataclass(slots=True, kw_only=True)
class _SeriesReading(Reading):
    # By position, of the specimens that were not refused.
    charts: dict[int, Chart]


class SeriesKind:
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
        if not specimens or request.HasField("packed") or any(each.values for each in specimens):
            raise InputError(
                f"{request.task} takes timed observations: send `specimens`, each with a `history`."
            )
        findings, charts, fingerprints, hours = Findings(), {}, [], 0
        for position, specimen in enumerate(specimens):
            readings = None
            try:
                readings = readings_of(specimen, self._reader)
                chart = charts[position] = self._reader.chart(readings)
            except Refusal as refusal:
                findings.refusals[position] = refusal
                fingerprints.append(_fingerprint(specimen, readings))
                continue
            if (hours := hours + chart.history.last_hour) > MAX_HOURS_PER_CALL:
                raise OverloadedError(
                    f"A call may hold {MAX_HOURS_PER_CALL:,} hours of history: send several calls."
                )
            whole = _fingerprint(specimen, readings) if chart.dropped else chart.history.to_bytes()
            fingerprints.append(whole)
            if chart.missing:
                findings.missing[position] = chart.missing
            is_long = chart.history.last_hour > self._spec.longest_hours
            if extreme := [*chart.extreme, HOURS] if is_long else chart.extreme:
                findings.extreme[position] = extreme
            if chart.dropped:
                findings.dropped[position] = chart.dropped
        rows = [self._maker.hourly(chart.history) for chart in charts.values()]
        return _SeriesReading(
            ids=[specimen.id for specimen in specimens],
            fingerprints=fingerprints,
            tensors={"features": np.concatenate(rows)} if rows else {},
            model_rows=hours / self._spec.typical_hours,
            findings=findings,
            explain=request.explain,
            charts=charts,
        )

    def conclude(
        self, request: TaskRequest, reading: Reading, output: Output, model: ModelCard
    ) -> Conclusion:
        assert isinstance(reading, _SeriesReading) and model.cutoff is not None
        response = pb.PredictResponse()
        labels: list[str | None] = [None] * len(reading.ids)
        scores: list[float | None] = [None] * len(reading.ids)
        end = 0
        for position, specimen_id in enumerate(reading.ids):
            if refusal := reading.findings.refusals.get(position):
                response.results.add(id=specimen_id, refusal=refusal_message(refusal))
                continue
            chart = reading.charts[position]
            start, end = end, end + chart.history.last_hour
            prediction = response.results.add(id=specimen_id).prediction
            self._fill(
                prediction, chart, output.tensors["probabilities"][start:end, 1], model.cutoff
            )
            prediction.extreme_fields.extend(reading.findings.extreme.get(position, ()))
            if reading.explain:
                self._explain(prediction, output.tensors, end - 1)
            labels[position], scores[position] = prediction.label, prediction.probability
        return Conclusion(response, model.cutoff, labels, scores)

    def _fill(
        self, prediction: pb.Prediction, chart: Chart, risks: NDArray[np.float32], cutoff: float
    ) -> None:
        averages = smoothed(risks, self._spec.smoothing_weight).tolist()
        for hour, (risk, average) in enumerate(zip(risks.tolist(), averages, strict=True), 1):
            prediction.hourly_risks.add(
                hours=hour, probability=risk, smoothed_probability=average, alarm=average >= cutoff
            )
        prediction.probability, prediction.cutoff = averages[-1], cutoff
        prediction.label = self._spec.target.classes[averages[-1] >= cutoff]
        prediction.missing_fields.extend(chart.missing)
        prediction.dropped_fields.extend(chart.dropped)

    def _explain(self, prediction: pb.Prediction, tensors: Tensors, row: int) -> None:
        parts = tensors["contributions"][row, 0] @ self._shares
        explanation = prediction.explanation
        explanation.baseline = tensors["baseline"][0].item()
        explanation.contributions.update(zip(self._explained, parts.tolist(), strict=True))
        now = prediction.hourly_risks[-1]
        smoothing = _log_odds(now.smoothed_probability) - _log_odds(now.probability)
        explanation.contributions[EARLIER_HOURS] = smoothing


def readings_of(specimen: pb.Specimen, reader: HistoryReader) -> Readings:
    """A specimen's history as numbers. Raises `Refusal`."""
    check_size(len(specimen.history))
    history = list(specimen.history)
    values = [named_value(each.field, each.value) for each in history]
    return reader.convert([each.hours for each in history], values)


def _fingerprint(specimen: pb.Specimen, readings: Readings | None) -> bytes:
    """Of all that was sent, whatever the checks left out."""
    if readings is None:
        return specimen.SerializeToString(deterministic=True)
    return readings.history().to_bytes()


def _log_odds(probability: float) -> float:
    return math.log(max(probability, _LEAST_PROBABILITY) / max(1 - probability, _LEAST_PROBABILITY))
