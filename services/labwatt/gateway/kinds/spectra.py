"""Spectra tasks: an isolate's MALDI-TOF spectra in, one class out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labwatt.backends.runtime import Output
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.spectra import SpectraSpec
from labwatt.core.errors import InputError, OverloadedError, drop_traceback
from labwatt.gateway.kinds.kind import Conclusion, Reading, TaskKind, TaskRequest
from labwatt.gateway.kinds.specimens import MAX_ID_CHARACTERS, predict_request
from labwatt.gateway.kinds.table_results import TableConclusion
from labwatt.lab.guard.findings import FieldsByRow, Findings
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.spectra.isolate import CheckedIsolate, Replicate, as_replicate
from labwatt.spectra.spectrum import Spectrum, unreadable
from labwatt_client.stubs import diagnostics_pb2 as pb

MAX_SPECTRA_PER_CALL = 256
_MAX_FAULT_CHARACTERS = 1000
_SECONDS_PER_SPECTRUM = 2.5e-3
_DOUBLE = np.dtype("<f8")


@dataclass(slots=True, kw_only=True)
class _SpectraReading(Reading):
    # A sentence for each replicate that an answer does not rest on, by the specimen's position.
    dropped_spectra: dict[int, list[str]]


@dataclass(slots=True)
class _SpectraConclusion(Conclusion):
    """A table's results, to which the dropped replicates are added."""

    reading: _SpectraReading
    of_rows: TableConclusion

    def to_response(self) -> pb.PredictResponse:
        response = self.of_rows.to_response()
        for position, sentences in self.reading.dropped_spectra.items():
            if self.labels[position] is not None:
                response.results[position].prediction.dropped_spectra.extend(sentences)
        return response


class SpectraKind(TaskKind):
    """Preprocesses and checks each replicate, and gives a model the mean of the sound ones."""

    def __init__(self, spec: SpectraSpec) -> None:
        self._spec = spec
        self._columns = np.array(spec.columns)
        self._column_names = spec.column_names()

    def describe(self) -> pb.Task:
        return pb.Task(classes=self._spec.target.classes)

    def reading_seconds(self, request: TaskRequest) -> float:
        return _SECONDS_PER_SPECTRUM * sum(len(each.spectra) for each in _specimens_of(request))

    def read(self, request: TaskRequest) -> Reading:
        specimens = _specimens_of(request)
        findings, rows, sentences, numbers = Findings(), [], {}, {}
        for position, specimen in enumerate(specimens):
            checked = self._spec.guard.check([_replicate(each) for each in specimen.spectra])
            if checked.refusal:
                findings.refusals[position] = checked.refusal
                continue
            rows.append(checked.row(self._spec.features)[self._columns])
            if checked.dropped:
                sentences[position] = _dropped_sentences(specimen, checked)
                # A spectrum's name may identify a patient, so the audit log gets only its number.
                numbers[position] = [_numbered(each) for each in checked.dropped]
        findings.dropped = FieldsByRow(numbers)
        return _SpectraReading(
            ids=[specimen.id for specimen in specimens],
            fingerprints=[_fingerprint(specimen) for specimen in specimens],
            tensors={"features": np.array(rows)} if rows else {},
            model_rows=len(rows),
            findings=findings,
            explain=predict_request(request).explain,
            dropped_spectra=sentences,
        )

    def conclude(self, reading: Reading, output: Output, model: ModelCard) -> Conclusion:
        assert isinstance(reading, _SpectraReading)
        classes = self._spec.target.classes
        of_rows = TableConclusion.of(reading, output, model, classes, self._column_names)
        return _SpectraConclusion(reading, of_rows.cutoff, of_rows.labels, of_rows.scores, of_rows)


def _specimens_of(request: TaskRequest) -> Sequence[pb.Specimen]:
    """Returns a request's specimens, or raises if it has other inputs or too many spectra."""
    request = predict_request(request)
    specimens = request.specimens
    has_other_inputs = any(each.values or each.history for each in specimens)
    if not specimens or request.HasField("packed") or has_other_inputs:
        raise InputError(f"{request.task} takes spectra: send `specimens`, each with `spectra`.")
    if (count := sum(len(each.spectra) for each in specimens)) > MAX_SPECTRA_PER_CALL:
        raise OverloadedError(
            f"A call may hold {MAX_SPECTRA_PER_CALL} spectra, not {count:,}: send several calls."
        )
    return specimens


def _replicate(sent: pb.Spectrum) -> Replicate:
    if sent.fault:
        return Refusal(RefusalCode.UNREADABLE_SPECTRUM, "", sent.fault[:_MAX_FAULT_CHARACTERS])
    masses, intensities = sent.masses, sent.intensities
    if len(masses) % _DOUBLE.itemsize or len(intensities) % _DOUBLE.itemsize:
        return unreadable("is not whole numbers of 8 bytes", "send little-endian float64")
    try:
        arrays = np.frombuffer(masses, _DOUBLE), np.frombuffer(intensities, _DOUBLE)
        return as_replicate(Spectrum.of(*arrays, sent.is_peak_list))
    except Refusal as refusal:
        drop_traceback(refusal)
        return refusal


def _dropped_sentences(specimen: pb.Specimen, checked: CheckedIsolate) -> list[str]:
    sentences = []
    for position, refusal in checked.dropped.items():
        name = specimen.spectra[position].name[:MAX_ID_CHARACTERS] or _numbered(position)
        sentences.append(f"{name}: {refusal.message}")
    return sentences


def _numbered(position: int) -> str:
    return f"spectrum {position + 1}"


def _fingerprint(specimen: pb.Specimen) -> bytes:
    """Covers every replicate's arrays, dropped or not, but neither their names nor their order."""
    digests = []
    for sent in specimen.spectra:
        digest = hashlib.sha256(bytes([sent.is_peak_list, bool(sent.fault)]))
        digest.update(sent.masses)
        digest.update(sent.intensities)
        digests.append(digest.digest())
    return b"".join(sorted(digests))
