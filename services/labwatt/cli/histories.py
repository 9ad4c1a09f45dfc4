"""Stays, as specimens for `Predict`."""

import math
from collections.abc import Iterable, Iterator
from functools import cache

from labwatt.files.stays.reader import Stay
from labwatt.series.history import MAX_HOURS_PER_CALL, MAX_OBSERVATIONS
from labwatt_client import pb


def history_specimens(stays: Iterable[Stay]) -> Iterator[pb.Specimen]:
    message_of = cache(_value)
    for stay in stays:
        specimen = pb.Specimen(id=stay.id)
        for hours, (name, value, unit) in zip(stay.hours, stay.values, strict=True):
            specimen.history.add(hours=hours, field=name, value=message_of(value, unit))
        yield specimen


def history_batches(stays: Iterable[Stay], size: int) -> Iterator[list[pb.Specimen]]:
    """At most `size` stays at a time, and no more than one call may hold."""
    batch: list[pb.Specimen] = []
    hours = observations = 0
    for specimen in history_specimens(stays):
        own_hours = math.ceil(max([1, *(observation.hours for observation in specimen.history)]))
        hours += own_hours
        observations += len(specimen.history)
        full = len(batch) == size or hours > MAX_HOURS_PER_CALL or observations > MAX_OBSERVATIONS
        if batch and full:
            yield batch
            batch, hours, observations = [], own_hours, len(specimen.history)
        batch.append(specimen)
    yield batch


def _value(value: float | str | None, unit: str) -> pb.Value:
    if isinstance(value, str):
        return pb.Value(text=value, unit=unit)
    return pb.Value() if value is None else pb.Value(number=value, unit=unit)
