"""The results of a table task, and their two forms in a PredictResponse."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from labwatt.backends.runtime import Output
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Tensors
from labwatt.gateway.kinds.kind import Conclusion, Reading, Rows
from labwatt.lab.guard.findings import Findings
from labwatt.lab.refusal import Refusal
from labwatt.service.refusals import refusal_message
from labwatt_client.stubs import diagnostics_pb2 as pb

T = TypeVar("T")

_ALREADY_RUN: Tensors = {}


@lru_cache(maxsize=4096)
def _as_missing(name: str) -> bytes:
    return pb.Prediction(missing_fields=[name]).SerializeToString()


@lru_cache(maxsize=4096)
def _as_extreme(name: str) -> bytes:
    return pb.Prediction(extreme_fields=[name]).SerializeToString()


def _serialised_names(findings: Findings) -> dict[int, bytes]:
    """Returns the missing and extreme fields of each row that has any, as part of a Prediction."""
    names = findings.missing.encoded(_as_missing)
    for position, extreme in findings.extreme.encoded(_as_extreme).items():
        names[position] = names.get(position, b"") + extreme
    return names


@dataclass(slots=True)
class TableConclusion(Conclusion):
    """The results of a table call."""

    classes: Sequence[str]
    field_names: Sequence[str]
    # The model's outputs, with a row for each specimen that has a label.
    outputs: Tensors
    # Where this call's rows begin, if it shares the outputs with others.
    first_row: int = 0

    @classmethod
    def of(
        cls,
        reading: Reading,
        output: Output,
        model: ModelCard,
        classes: Sequence[str],
        field_names: Sequence[str],
    ) -> "TableConclusion":
        """Labels a model's output, which has a row for each specimen that was not refused."""
        cutoff = model.cutoff
        labels: Sequence[str | None] = ()
        scores: Sequence[float | None] = ()
        if output.tensors:
            labels, scores = _classify(output.tensors["probabilities"], classes, cutoff)
        if refused := reading.findings.refusals:
            labels, scores = _with_gaps(labels, refused), _with_gaps(scores, refused)
        conclusion = cls(reading, cutoff, labels, scores, classes, field_names, output.tensors)
        if model.rule_out_cutoff is not None:
            conclusion.withhold_grey_zone(model.rule_out_cutoff)
        return conclusion

    def withhold_grey_zone(self, rule_out_cutoff: float) -> None:
        """Turns each answer from this probability up to the cutoff into an indeterminate refusal.

        Such a specimen loses its label and its row of the outputs, and keeps only its score.
        """
        assert self.cutoff is not None
        labels, refusals, is_kept = list(self.labels), self.reading.findings.refusals, []
        for position, score in enumerate(self.scores):
            if score is None:
                continue
            is_grey = rule_out_cutoff <= score < self.cutoff
            is_kept.append(not is_grey)
            if is_grey:
                labels[position] = None
                refusals[position] = Refusal.indeterminate(score, rule_out_cutoff, self.cutoff)
        if not all(is_kept):
            self.labels = labels
            # An explainer's baseline is the one output that has no row for each specimen.
            self.outputs = {
                name: tensor if name == "baseline" else tensor[is_kept]
                for name, tensor in self.outputs.items()
            }

    def split(self, calls: Sequence[Rows]) -> list["TableConclusion"]:
        fingerprints, findings = self.reading.fingerprints, self.reading.findings
        is_ordinary = findings.is_empty
        parts, stop, first_row = [], 0, 0
        for rows in calls:
            start, stop = stop, stop + len(rows.ids)
            found = findings if is_ordinary else findings.part(start, stop)
            scores = self.scores[start:stop]
            scored = len(scores) - scores.count(None) if found.refusals else len(scores)
            part = TableConclusion(
                Reading(rows.ids, fingerprints[start:stop], _ALREADY_RUN, scored, found),
                self.cutoff,
                self.labels[start:stop],
                scores,
                self.classes,
                self.field_names,
                self.outputs,
                first_row,
            )
            parts.append(part)
            first_row += stop - start - len(found.refusals)
        return parts

    def to_response(self) -> pb.PredictResponse:
        response = pb.PredictResponse()
        reading, findings, cutoff = self.reading, self.reading.findings, self.cutoff
        # Parsing a row's names takes a fraction of the time that adding them one by one does.
        names = {} if findings.is_empty else _serialised_names(findings)
        add_result = response.results.add
        rows = zip(reading.ids, self.labels, self.scores, strict=True)
        for position, (specimen_id, label, score) in enumerate(rows):
            if label is None or score is None:
                add_result(id=specimen_id, refusal=refusal_message(findings.refusals[position]))
                continue
            prediction = add_result(id=specimen_id).prediction
            prediction.label, prediction.probability = label, score
            if cutoff is not None:
                prediction.cutoff = cutoff
            if position in names:
                prediction.MergeFromString(names[position])
        if cutoff is None:
            by_class = self._probabilities().tolist()
            for prediction, row in zip(self._predictions(response), by_class, strict=True):
                prediction.class_probabilities.update(zip(self.classes, row, strict=True))
        if reading.explain and self.outputs:
            explained = zip(self._predictions(response), *self._explanations(), strict=True)
            for prediction, baseline, contributions in explained:
                by_field = zip(self.field_names, contributions.tolist(), strict=True)
                prediction.explanation.baseline = baseline
                prediction.explanation.contributions.update(by_field)
        return response

    def to_packed_response(self) -> pb.PredictResponse:
        reading, findings = self.reading, self.reading.findings
        response = pb.PredictResponse()
        packed = response.packed
        is_scored = [label is not None for label in self.labels] if findings.refusals else None

        def scored(column: Sequence[Any]) -> Sequence[Any]:
            return list(compress(column, is_scored)) if is_scored else column

        packed.positions.extend(scored(range(len(self.labels))))
        packed.labels.extend(scored(self.labels))
        packed.probabilities.extend(scored(self.scores))
        if any(reading.ids):
            packed.ids.extend(scored(reading.ids))
        if self.cutoff is None:
            packed.class_probabilities = self._probabilities().astype("<f4").tobytes()
        else:
            packed.cutoff = self.cutoff
        if reading.explain and self.outputs:
            baselines, contributions = self._explanations()
            packed.baselines.extend(baselines)
            packed.contributions = contributions.astype("<f4").tobytes()
        for position, refusal in findings.refusals.items():
            packed.refusals[position].CopyFrom(refusal_message(refusal))
        if not findings.is_empty:
            packed.missing_fields.update(findings.missing.texts())
            packed.extreme_fields.update(findings.extreme.texts())
        return response

    def _probabilities(self) -> NDArray[np.float32]:
        """Returns each class's probability for each of this call's specimens that has a label."""
        if not self.outputs:
            return np.empty((0, len(self.classes)), np.float32)
        scored = len(self.labels) - len(self.reading.findings.refusals)
        return self.outputs["probabilities"][self.first_row : self.first_row + scored]

    def _explanations(self) -> tuple[list[float], NDArray[np.float32]]:
        """Returns each scored specimen's baseline, and its fields' contributions.

        With two classes they explain the positive class, and with more the specimen's label.
        """
        probabilities = self._probabilities()
        rows = np.arange(len(probabilities))
        explained = probabilities.argmax(axis=1) if self.cutoff is None else np.zeros_like(rows)
        baselines = self.outputs["baseline"][explained].tolist()
        return baselines, self.outputs["contributions"][rows, explained]

    def _predictions(self, response: pb.PredictResponse) -> Iterator[pb.Prediction]:
        for label, result in zip(self.labels, response.results, strict=True):
            if label is not None:
                yield result.prediction


def _classify(
    probabilities: NDArray[np.float32], classes: Sequence[str], cutoff: float | None
) -> tuple[list[str], list[float]]:
    """Returns each row's label and score. With no cutoff, the likeliest class is the label."""
    if cutoff is None:
        rows = probabilities.tolist()
        scores = list(map(max, rows))
        return [classes[index] for index in map(list.index, rows, scores)], scores
    # These are Python floats, because NumPy would round the cutoff to float32 to compare it.
    scores = probabilities[:, 1].tolist()
    return [classes[score >= cutoff] for score in scores], scores


def _with_gaps(scored: Sequence[T], refused: Iterable[int]) -> list[T | None]:
    """Returns the scored specimens' entries, with None put in at the refused positions."""
    entries: list[T | None] = list(scored)
    for position in sorted(refused):
        entries.insert(position, None)
    return entries
