"""Builds requests from plain Python values, and reads results safely."""

import struct
from collections.abc import Iterable, Mapping, Sequence

from labwatt_client.stubs import diagnostics_pb2 as pb

# A number or the lab's own text, either of them with a unit, or None for a missing value.
LabValue = float | str | tuple[float | str, str] | None
Specimens = Iterable[pb.Specimen] | pb.PackedSpecimens


class RefusedError(Exception):
    """`prediction_of` was given a specimen that the server refused. `refusal` says why."""

    def __init__(self, refusal: pb.Refusal) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal


def specimen(
    id: str,
    values: Mapping[str, LabValue] | None = None,
    history: Iterable[tuple[float, str, LabValue]] = (),
    spectra: Iterable[pb.Spectrum] = (),
) -> pb.Specimen:
    """Returns a specimen for `predict_request`.

    A table task takes `values` by field name. A series task takes a `history` of (hours, field,
    value). A value is a number or the laboratory's own text, either of those with a unit, as in
    `(5.4, "mmol/L")`, or None if it is missing. A spectra task takes one isolate's replicates,
    each made by `spectrum`.
    """
    return pb.Specimen(
        id=id,
        values={name: _value(value) for name, value in (values or {}).items()},
        history=[
            pb.Observation(hours=hours, field=name, value=_value(value))
            for hours, name, value in history
        ],
        spectra=spectra,
    )


def spectrum(
    masses: Iterable[float],
    intensities: Iterable[float],
    name: str = "",
    *,
    is_peak_list: bool = False,
) -> pb.Spectrum:
    """Returns a raw spectrum for `specimen`, from two lists or NumPy arrays of equal length.

    `masses` are in daltons, ascending. A result calls the spectrum `name` if it was not used.
    """
    return pb.Spectrum(
        masses=_doubles(masses),
        intensities=_doubles(intensities),
        name=name,
        is_peak_list=is_peak_list,
    )


def _doubles(numbers: Iterable[float]) -> bytes:
    # The client does not need NumPy, but an array converts itself a hundred times as fast.
    if hasattr(numbers, "astype") and hasattr(numbers, "tobytes"):
        return bytes(numbers.astype("<f8", copy=False).tobytes())
    listed = list(numbers)
    return struct.pack(f"<{len(listed)}d", *listed)


def _value(value: LabValue) -> pb.Value:
    content, unit = value if isinstance(value, tuple) else (value, "")
    if content is None:
        return pb.Value()
    if isinstance(content, str):
        return pb.Value(text=content, unit=unit)
    return pb.Value(number=content, unit=unit)


def pack(
    task: pb.Task,
    rows: Iterable[Sequence[float]],
    ids: Iterable[str] = (),
    units: Mapping[str, str] | None = None,
) -> pb.PackedSpecimens:
    """Returns rows of numbers as a packed matrix, which is cheaper to score than named values.

    Each row follows the order of `task.fields`. A word is given as its index in the field's
    `words`, and a missing value as NaN. `units` states the unit of some fields' numbers, by field
    name.
    """
    layout = struct.Struct(f"<{len(task.fields)}f")
    try:
        features = b"".join(layout.pack(*row) for row in rows)
    except struct.error as error:
        raise ValueError(f"Each row needs {len(task.fields)} numbers ({error}).") from None
    return pb.PackedSpecimens(schema_hash=task.schema_hash, features=features, ids=ids, units=units)


def predict_request(
    task: str,
    specimens: Specimens,
    constraints: pb.Constraints | None = None,
    *,
    version: str = "",
    explain: bool = False,
    request_id: str = "",
    packed_response: bool = False,
) -> pb.PredictRequest:
    """Returns a request to score these specimens.

    `constraints` guide the choice of model, and `version` picks one that is not live. `explain`
    asks for each field's contribution, and `request_id` is recorded in the audit log.
    `packed_response` asks a table task for its results as columns, in the response's `packed`.
    """
    request = pb.PredictRequest(
        task=task,
        constraints=constraints,
        version=version,
        explain=explain,
        request_id=request_id,
        packed_response=packed_response,
    )
    if isinstance(specimens, pb.PackedSpecimens):
        request.packed.CopyFrom(specimens)
    else:
        # `extend` would serialise each one and parse it again, which is slow for spectra.
        for each in specimens:
            request.specimens.add().CopyFrom(each)
    return request


def prediction_of(result: pb.Result) -> pb.Prediction:
    """Returns a result's prediction, or raises `RefusedError` if the specimen was refused.

    Use this and not `result.prediction`, which reads as probability 0 for a refused specimen.
    """
    if not result.HasField("prediction"):
        raise RefusedError(result.refusal)
    return result.prediction


def probabilities_of(response: pb.PredictResponse) -> list[float]:
    """Returns each specimen's probability in the order sent, whether or not the response is packed.

    Raises `RefusedError` if any specimen was refused. A packed response has no entry for one, so
    the list would no longer line up with the specimens.
    """
    if not response.HasField("packed"):
        return [prediction_of(result).probability for result in response.results]
    if refusals := response.packed.refusals:
        raise RefusedError(refusals[min(refusals)])
    return response.packed.probabilities[:]
