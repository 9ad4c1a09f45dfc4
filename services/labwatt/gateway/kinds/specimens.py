"""What the kinds that `Predict` serves have in common."""

from collections.abc import Sequence

from labwatt.core.errors import InputError, OverloadedError
from labwatt.gateway.kinds.kind import TaskRequest
from labwatt.lab.guard.limits import ANY_NUMBER, limits_of
from labwatt.lab.reader import NamedValue
from labwatt.lab.schema import Field, Schema
from labwatt_client.stubs import diagnostics_pb2 as pb

MAX_SPECIMENS = 10_000
MAX_ID_CHARACTERS = 256


def predict_request(request: TaskRequest) -> pb.PredictRequest:
    """Returns the request if it is a Predict call within the limit of specimens, or raises."""
    if not isinstance(request, pb.PredictRequest):
        raise InputError(f"{request.task} takes no images: call Predict.")
    check_count(len(request.specimens))
    return request


def check_count(specimens: int) -> None:
    """Raises `OverloadedError` if one call may not hold this many specimens."""
    if specimens > MAX_SPECIMENS:
        raise OverloadedError(
            f"A call may hold {MAX_SPECIMENS:,} specimens, not {specimens:,}: send several calls."
        )


def check_ids(ids: Sequence[str]) -> None:
    """Raises `InputError` if a specimen's id is too long to be echoed and audited."""
    if any(ids) and max(map(len, ids)) > MAX_ID_CHARACTERS:
        raise InputError(f"Keep each specimen's id to {MAX_ID_CHARACTERS} characters.")


def named_value(name: str, value: pb.Value) -> NamedValue:
    """Returns a value as the readers take it: its name, its number or text, and its unit."""
    # Presence is asked last because it is slow, and only a zero needs it.
    content = value.number or value.text or (0.0 if value.HasField("number") else None)
    return name, content, value.unit


def describe_field(field: Field) -> pb.Field:
    """Describes a field for ListTasks, with the range of numbers that the guard accepts."""
    described = pb.Field(**field.model_dump(include=set(pb.Field.DESCRIPTOR.fields_by_name)))
    if field.kind == "number":
        low, high = limits_of(field).accepted
        if low > ANY_NUMBER.low:
            described.plausible_min = low
        if high < ANY_NUMBER.high:
            described.plausible_max = high
    return described


def fingerprint_as_sent(specimen: pb.Specimen) -> bytes:
    """Returns the fingerprint of a specimen that cannot be read, which is its message."""
    return specimen.SerializeToString(deterministic=True)


def first_as_sent(request: TaskRequest) -> bytes | None:
    """Returns `fingerprint_as_sent` of the request's first specimen, if it names any."""
    specimens = predict_request(request).specimens
    return fingerprint_as_sent(specimens[0]) if specimens else None


def with_format_1_checks(schema: Schema) -> Schema:
    """Returns the schema without the checks that came after audit format 1."""
    fields = tuple(field.model_copy(update={"spread": None}) for field in schema.fields)
    changes = {"fields": fields, "max_missing_influence": 1.0, "check_likeness": False}
    return schema.model_copy(update=changes)
