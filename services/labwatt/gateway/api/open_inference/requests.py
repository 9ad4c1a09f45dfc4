"""Translates a ModelInferRequest into the PredictRequest that the pipeline takes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

from labwatt.bundle.table import TableSpec
from labwatt.core.errors import InputError, SchemaChangedError
from labwatt.gateway.api.open_inference import tensors
from labwatt.gateway.api.open_inference.columns import UNIT, ColumnReader
from labwatt.gateway.api.open_inference.tensors import InputTensor, TensorsByName
from labwatt.gateway.version import ServedVersion
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

FEATURES = "features"
SPECIMEN_ID = "specimen_id"
# Up to this many tensors beyond the task's fields are looked at, so that an error can name one.
_SPARE_TENSORS = 32
# A version's reader is made when a call first needs it, and goes when the version does.
_COLUMN_READERS: WeakKeyDictionary[ServedVersion, ColumnReader] = WeakKeyDictionary()

_CONSTRAINTS = set(pb.Constraints.DESCRIPTOR.fields_by_name) - {"model", "purpose"}
_SWITCHES = {"allow_fallback", "explainable"}
_PURPOSES = {"verification": pb.PURPOSE_VERIFICATION, "load_test": pb.PURPOSE_LOAD_TEST}
# Clients add these by themselves.
_IGNORED_PARAMETERS = (
    *("priority", "timeout", "headers", "content_type"),
    *("binary_data", "sequence_", "triton_"),
)


def predict_request(
    infer: oip.ModelInferRequest, served: ServedVersion, model: str
) -> pb.PredictRequest:
    """Translates the tensors and parameters of a call, or raises `InputError`."""
    task = served.description
    # The request is pinned to the version by whose schema the tensors are read.
    request = pb.PredictRequest(task=task.name, version=task.version, request_id=infer.id)
    if model:
        request.constraints.model = model
    read_parameters(infer.parameters, task, request.constraints)

    inputs = inputs_by_name(infer, len(task.fields))
    ids = specimen_ids(*inputs.pop(SPECIMEN_ID)) if SPECIMEN_ID in inputs else []
    if _is_matrix(inputs, served):
        _pack(request.packed, *inputs[FEATURES], task)
        request.packed.ids.extend(ids)
    else:
        _reject_misplaced_matrix(inputs, served)
        _column_reader(served).fill(request, inputs, ids)
    return request


def specimen_ids(tensor: InputTensor, raw: bytes | None) -> list[str]:
    """Returns the ids that a tensor holds, or raises `InputError`."""
    if tensor.datatype != "BYTES":
        raise InputError(f"{SPECIMEN_ID} is text: send it as BYTES.")
    tensors.text_parameters(tensor, allowed=())
    tensors.column_length(tensor)
    return tensors.texts(tensor, raw)


def _is_matrix(inputs: TensorsByName, served: ServedVersion) -> bool:
    """Says whether the inputs are the matrix of all fields. Otherwise each tensor is one field."""
    if len(inputs) != 1 or FEATURES not in inputs:
        return False
    shape, width = inputs[FEATURES][0].shape, len(served.description.fields)
    if len(shape) == 2 and shape[1] == width:
        return True
    is_one_row = shape == [width]
    if not served.kind.has_field(FEATURES) or len(shape) > 2:
        if is_one_row:
            return True
        raise InputError(f"{FEATURES} must have the shape [specimens, {width}].")
    if is_one_row and width > 1:
        raise InputError(
            f"The task has a field named {FEATURES}, so this could be one specimen or {width}: "
            f"give the shape [1, {width}] or [{width}, 1]."
        )
    return is_one_row


def _reject_misplaced_matrix(inputs: TensorsByName, served: ServedVersion) -> None:
    """Raises `InputError` if what should be a tensor for each field looks like the matrix.

    Nothing is guessed, because a matrix that was made for another model may have other columns.
    """
    width, has_field = len(served.description.fields), served.kind.has_field
    if FEATURES in inputs and not has_field(FEATURES):
        other = next(name for name in inputs if name != FEATURES)
        raise InputError(
            f"{FEATURES} holds every field, so it cannot come with {other[:64]!r}: send either it "
            f"or a tensor per field. The specimens' ids go in {SPECIMEN_ID}."
        )
    for name, (tensor, _) in inputs.items():
        if tensors.is_column(tensor) and (len(inputs) > 1 or has_field(name)):
            continue
        problem = "has several values for each specimen" if has_field(name) else "is no field"
        raise InputError(
            f"The tensor {name[:64]!r} {problem}: send a matrix alone, named {FEATURES!r}, with "
            f"the shape [specimens, {width}], or else a tensor per field under the field's name."
        )


def _pack(
    packed: pb.PackedSpecimens, tensor: InputTensor, raw: bytes | None, task: pb.Task
) -> None:
    packed.schema_hash, packed.features = task.schema_hash, tensors.float32_bytes(tensor, raw)
    if tensor.parameters:
        # The reader of packed specimens knows a field's other names, and refuses the rest.
        allowed = [f"{UNIT}:{task.fields[0].name}"]
        allowed += [name for name in tensor.parameters if name.startswith(f"{UNIT}:")]
        for name, unit in tensors.text_parameters(tensor, allowed).items():
            packed.units[name.removeprefix(f"{UNIT}:")] = unit


def read_parameters(
    parameters: Mapping[str, oip.InferParameter],
    task: pb.Task,
    constraints: pb.Constraints,
    others: Sequence[str] = (),
) -> None:
    """Fills in the constraints, and checks any schema hash. It passes over those in `others`."""
    for name in parameters:
        if name in _SWITCHES:
            value = tensors.parameter_value(parameters[name])
            if not isinstance(value, int):
                raise _wrong_type(name)
            setattr(constraints, name, bool(value))
        elif name in _CONSTRAINTS:
            setattr(constraints, name, number_parameter(name, parameters[name]))
        elif name == "purpose":
            if parameters[name].string_param not in _PURPOSES:
                raise InputError(
                    f"The parameter purpose is the text {' or '.join(_PURPOSES)}: "
                    "leave it out of a call for a patient's care."
                )
            constraints.purpose = _PURPOSES[parameters[name].string_param]
        elif name == "schema_hash":
            if parameters[name].string_param != task.schema_hash:
                raise SchemaChangedError(
                    "schema_hash is of another schema: call ListTasks, and check the inputs."
                )
        elif name not in others and not name.startswith(_IGNORED_PARAMETERS):
            # A misspelt floor must not be passed over.
            known = ", ".join(sorted([*_CONSTRAINTS, *others, "purpose"]))
            raise InputError(f"There is no parameter {name[:64]!r}: use {known} or schema_hash.")


def number_parameter(name: str, parameter: oip.InferParameter) -> float:
    """Returns a parameter's number. It may be text, since KServe's gRPC client has no doubles."""
    value = tensors.parameter_value(parameter)
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError):
            return float(value)
    raise _wrong_type(name)


def _wrong_type(name: str) -> InputError:
    return InputError(f"The parameter {name} has a value of the wrong type.")


def inputs_by_name(infer: oip.ModelInferRequest, field_count: int) -> TensorsByName:
    """Returns a call's tensors unread, or raises if they are far more than the task's fields."""
    sent, raw_contents = infer.inputs, infer.raw_input_contents
    if len(sent) > field_count + _SPARE_TENSORS:
        raise InputError(
            f"There are {len(sent):,} input tensors, but the task has {field_count:,} fields: "
            "send only those, which ListTasks names."
        )
    if len(raw_contents) not in (0, len(sent)):
        raise InputError("Send raw contents for every input, or for none.")
    raws: Sequence[bytes | None] = raw_contents[:] or [None] * len(sent)
    inputs = {tensor.name: (tensor, raw) for tensor, raw in zip(sent[:], raws, strict=True)}
    if len(inputs) != len(raws):
        raise InputError("Two inputs have the same name: send each once.")
    return inputs


def _column_reader(served: ServedVersion) -> ColumnReader:
    if served not in _COLUMN_READERS:
        spec = served.bundle.manifest.spec
        assert isinstance(spec, TableSpec)
        _COLUMN_READERS[served] = ColumnReader(spec.inputs)
    return _COLUMN_READERS[served]
