import numpy as np
import pytest

from labwatt.core.errors import OverloadedError
from labwatt.gateway.api.open_inference.columns import ColumnReader
from labwatt.gateway.api.open_inference.tensors import InputTensor
from labwatt.lab.schema import Field, Schema
from labwatt_client import pb


def test_a_large_call_is_packed_and_never_becomes_a_message_for_each_value():
    fields = tuple(Field(name=f"G{n}", kind="grade", words=("1", "2")) for n in range(40))
    reader, request = ColumnReader(Schema(fields=fields)), pb.PredictRequest()
    inputs = {
        field.name: (InputTensor(name=field.name, datatype="INT8", shape=[10_000]), b"\2" * 10_000)
        for field in fields
    }
    reader.fill(request, inputs, [])
    assert request.packed.features == np.ones((10_000, 40), "<f4").tobytes()

    inputs["G7"] = inputs["G7"][0], b"\3" + b"\2" * 9_999
    with pytest.raises(OverloadedError, match=r"G7 is '3'.* at most 300,000 values"):
        reader.fill(pb.PredictRequest(), inputs, [])
