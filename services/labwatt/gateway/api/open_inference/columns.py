"""Reads a call that has a tensor for each field."""

import math
from collections.abc import Sequence

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.core.errors import InputError, OverloadedError
from labwatt.gateway.api.open_inference import tensors
from labwatt.gateway.api.open_inference.tensors import InputTensor, TensorsByName
from labwatt.lab.field_reader import FieldReader
from labwatt.lab.headings import position_named, unit_of_value, unknown_field_refusal
from labwatt.lab.names import quoted, split_brackets
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Schema
from labwatt_client.stubs import diagnostics_pb2 as pb

UNIT = "unit"
# A value takes about a hundred bytes as a message, however few it took in its tensor.
_MOST_NAMED_VALUES = 300_000
_GAP = np.float32("nan").tobytes()


class _UnpackableError(Exception):
    """A matrix would lose something that a specimen's answer or refusal depends on."""


class ColumnReader:
    """Turns a tensor for each field into a request's specimens. Several threads may share one."""

    def __init__(self, schema: Schema) -> None:
        self._schema_hash = schema.hash
        self._readers = [FieldReader(field) for field in schema.fields]
        self._columns = schema.columns_by_key()
        # A bare number under one of these names goes into the matrix as it is.
        self._by_plain_name: dict[str, int] = {}
        for column, field in enumerate(schema.fields):
            if not (field.words or field.no_result_codes or split_brackets(field.name)[1]):
                self._by_plain_name[field.name] = column

    def fill(self, request: pb.PredictRequest, inputs: TensorsByName, ids: list[str]) -> None:
        """Adds the specimens to the request, or raises `InputError`.

        They are packed, unless a value cannot be read. Then they go by name, so that each gets the
        refusal that `Predict` would give it.
        """
        if not inputs:
            raise _uneven_error()
        columns = self._columns_of(inputs)
        first, _ = next(iter(inputs.values()))
        count = tensors.column_length(first)
        if not count or (ids and len(ids) != count):
            raise _uneven_error()
        try:
            features, units = self._matrix(inputs, columns, count)
        except _UnpackableError as error:
            if count * len(inputs) > _MOST_NAMED_VALUES:
                raise OverloadedError(
                    f"{error} Correct that, or send at most {_MOST_NAMED_VALUES:,} values a call."
                ) from None
            _add_named(request, inputs, ids or [""] * count)
            return
        request.packed.schema_hash, request.packed.features = self._schema_hash, features
        request.packed.ids.extend(ids)
        request.packed.units.update(units)

    def _columns_of(self, inputs: TensorsByName) -> list[int]:
        """Returns each tensor's column, before any contents are read."""
        name_by_column: dict[int, str] = {}
        for name in inputs:
            column = self._by_plain_name.get(name)
            if column is None:
                column = position_named(name, self._columns)
            if column is None:
                raise InputError(unknown_field_refusal(name).message)
            if column in name_by_column:
                both = f"{quoted(name_by_column[column])} and {quoted(name)}"
                raise InputError(f"The tensors {both} are the same field: send it once.")
            name_by_column[column] = name
        return list(name_by_column)

    def _matrix(
        self, inputs: TensorsByName, columns: list[int], count: int
    ) -> tuple[bytes, dict[str, str]]:
        """Returns the packed rows, and the fields' own units for those that stated one."""
        contents, units = [_GAP * count] * len(self._readers), {}
        plain_shapes = [count], [count, 1]
        for column, (name, (tensor, raw)) in zip(columns, inputs.items(), strict=True):
            is_plain = name in self._by_plain_name and not tensor.parameters
            is_float32 = raw and len(raw) == 4 * count and tensor.datatype == "FP32"
            if raw and is_plain and is_float32 and tensor.shape[:] in plain_shapes:
                contents[column] = raw
                continue
            reader = self._readers[column]
            numbers, unit_stated = _read_column(reader, tensor, raw, count)
            # A number that is too large becomes infinite, and the guard refuses it.
            with np.errstate(over="ignore"):
                contents[column] = numbers.astype("<f4").tobytes()
            if unit_stated:
                units[reader.field.name] = reader.field.unit
        by_field = np.frombuffer(b"".join(contents), "<f4").reshape(-1, count)
        return np.ascontiguousarray(by_field.T).tobytes(), units


def _read_column(
    reader: FieldReader, tensor: InputTensor, raw: bytes | None, count: int
) -> tuple[Floats, bool]:
    """Returns a tensor's values as the matrix holds them, and whether their unit was stated."""
    field, values = reader.field, _values(tensor, raw, count)
    try:
        unit = unit_of_value(tensor.name, _unit_of(tensor), field)
        if isinstance(values, list):
            texts = list(dict.fromkeys(values))
            code_of = {text: code for code, text in enumerate(texts)}
            codes = np.fromiter(map(code_of.__getitem__, values), np.intp, count)
            numbers, unit_stated = _read_each(reader, texts, unit)
        elif field.words or field.no_result_codes:
            distinct, codes = np.unique(values, return_inverse=True)
            numbers, unit_stated = _read_each(reader, distinct.tolist(), unit)
        elif unit and unit != field.unit:
            with np.errstate(over="ignore"):
                return reader.units.conversion_from(unit)(values), True
        else:
            return values, bool(unit)
    except Refusal as refusal:
        raise _UnpackableError(refusal.message) from None
    return numbers[codes], unit_stated


def _read_each(
    reader: FieldReader, values: Sequence[float | str], unit: str
) -> tuple[Floats, bool]:
    field, numbers, units_stated = reader.field, np.full(len(values), np.nan), set()
    for index, value in enumerate(values):
        if _is_gap(value):
            continue
        numbers[index], unit_stated = reader.read(value, unit)
        if not math.isnan(numbers[index]):
            units_stated.add(unit_stated and not field.words)
        elif field.required and isinstance(value, str):
            raise _UnpackableError(f"{field.name} is required, but is {quoted(value)}.")
    # A matrix states a unit for a whole column, and only if the field has one.
    if len(units_stated) > 1 or (True in units_stated and not field.unit):
        raise _UnpackableError(f"{field.name} has numbers among words, or a unit after only some.")
    return numbers, True in units_stated


def _add_named(request: pb.PredictRequest, inputs: TensorsByName, ids: list[str]) -> None:
    specimens = [request.specimens.add(id=text) for text in ids]
    for name, (tensor, raw) in inputs.items():
        unit, values = _unit_of(tensor), _values(tensor, raw, len(ids))
        for specimen, content in zip(specimens, values, strict=True):
            value = specimen.values[name]
            value.unit = unit
            if isinstance(content, str):
                value.text = content
            elif not math.isnan(content):
                value.number = content


def _values(tensor: InputTensor, raw: bytes | None, count: int) -> Floats | list[str]:
    if tensors.column_length(tensor) != count:
        raise _uneven_error()
    return (
        tensors.texts(tensor, raw) if tensor.datatype == "BYTES" else tensors.numbers(tensor, raw)
    )


def _unit_of(tensor: InputTensor) -> str:
    return tensors.text_parameters(tensor, allowed=(UNIT,)).get(UNIT, "")


def _is_gap(value: float | str) -> bool:
    return not value if isinstance(value, str) else math.isnan(value)


def _uneven_error() -> InputError:
    return InputError("Send `features`, or a tensor per field with one value per specimen.")
