"""What the kinds that `Predict` serves have in common."""

from labwatt.core.errors import InputError, OverloadedError
from labwatt.gateway.kinds.kind import TaskRequest
from labwatt.lab.guard.limits import ANY_NUMBER, limits_of
from labwatt.lab.reader import NamedValue
from labwatt.lab.schema import Field
from labwatt_client.stubs import diagnostics_pb2 as pb

MAX_SPECIMENS = 10_000


def predict_request(request: TaskRequest) -> pb.PredictRequest:
    if not isinstance(request, pb.PredictRequest):
        raise InputError(f"{request.task} takes lab values, not images: call Predict.")
    check_count(len(request.specimens))
    return request


def check_count(specimens: int) -> None:
    if specimens > MAX_SPECIMENS:
        raise OverloadedError(
            f"A call may hold {MAX_SPECIMENS:,} specimens, not {specimens:,}: send several calls."
        )


def named_value(name: str, value: pb.Value) -> NamedValue:
    # Presence is asked last because it is slow, and only a zero needs it.
    content = value.number or value.text or (0.0 if value.HasField("number") else None)
    return name, content, value.unit


def describe_field(field: Field) -> pb.Field:
    """A field as ListTasks shows it, with the range of numbers that the guard accepts."""
    described = pb.Field(**field.model_dump(include=set(pb.Field.DESCRIPTOR.fields_by_name)))
    if field.kind == "number":
        low, high = limits_of(field).accepted
        if low > ANY_NUMBER.low:
            described.plausible_min = low
        if high < ANY_NUMBER.high:
            described.plausible_max = high
    return described
