"""Translates a ModelInferRequest into the PredictRequest that the pipeline takes."""

import math
from collections.abc import Mapping, Sequence

from labwatt.core.errors import InputError, SchemaChangedError
from labwatt.gateway.api.open_inference import tensors
from labwatt.gateway.api.open_inference.tensors import InputTensor
from labwatt.gateway.kinds.specimens import check_count
from labwatt.gateway.version import ServedVersion
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

FEATURES = "features"
SPECIMEN_ID = "specimen_id"
_UNIT = "unit"

# Each input tensor by its name, with its raw contents if they were sent so.
_Inputs = dict[str, tuple[InputTensor, bytes | None]]

_CONSTRAINTS = set(pb.Constraints.DESCRIPTOR.fields_by_name) - {"model"}
_SWITCHES = {"allow_fallback", "explainable"}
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
    _read_parameters(infer.parameters, task, request.constraints)

    inputs = _inputs(infer)
    ids = _ids(*inputs.pop(SPECIMEN_ID)) if SPECIMEN_ID in inputs else []
    if _is_matrix(inputs, served):
        _pack(request.packed, *inputs[FEATURES], task)
        request.packed.ids.extend(ids)
    else:
        _reject_misplaced_matrix(inputs, served)
        _add_specimens(request, inputs, ids)
    return request


def _ids(tensor: InputTensor, raw: bytes | None) -> list[str]:
    if tensor.datatype != "BYTES":
        raise InputError(f"{SPECIMEN_ID} is text: send it as BYTES.")
    _text_parameters(tensor, allowed=())
    return [str(text) for text in _column(tensor, raw)]


def _is_matrix(inputs: _Inputs, served: ServedVersion) -> bool:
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


def _reject_misplaced_matrix(inputs: _Inputs, served: ServedVersion) -> None:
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
        if _is_column(tensor) and (len(inputs) > 1 or has_field(name)):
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
        allowed = [f"{_UNIT}:{task.fields[0].name}"]
        allowed += [name for name in tensor.parameters if name.startswith(f"{_UNIT}:")]
        for name, unit in _text_parameters(tensor, allowed).items():
            packed.units[name.removeprefix(f"{_UNIT}:")] = unit


def _read_parameters(
    parameters: Mapping[str, oip.InferParameter], task: pb.Task, constraints: pb.Constraints
) -> None:
    """Fills in the constraints, and checks the schema hash if there is one."""
    for name in parameters:
        if name in _CONSTRAINTS:
            parameter = parameters[name]
            try:
                value = getattr(parameter, str(parameter.WhichOneof("parameter_choice")))
                setattr(constraints, name, value if name in _SWITCHES else float(value))
            except (AttributeError, TypeError, ValueError):
                raise InputError(f"The parameter {name} has a value of the wrong type.") from None
        elif name == "schema_hash":
            if parameters[name].string_param != task.schema_hash:
                raise SchemaChangedError(
                    "schema_hash is of another schema: call ListTasks, and check the inputs."
                )
        elif not name.startswith(_IGNORED_PARAMETERS):
            # A misspelt floor must not be passed over.
            known = ", ".join(sorted(_CONSTRAINTS))
            raise InputError(f"There is no parameter {name[:64]!r}: use {known} or schema_hash.")


def _text_parameters(tensor: InputTensor, allowed: Sequence[str]) -> dict[str, str]:
    """Returns a tensor's parameters. One that is not allowed may be a misspelt unit, and raises."""
    texts = {}
    for name in tensor.parameters:
        if name.startswith("binary_data"):
            continue
        if name not in allowed:
            fix = f"state a unit as {allowed[0]!r}" if allowed else "leave it out"
            raise InputError(
                f"The tensor {tensor.name[:64]!r} takes no parameter {name[:64]!r}: {fix}."
            )
        if not tensor.parameters[name].HasField("string_param"):
            raise InputError(
                f"The parameter {name!r} of {tensor.name[:64]!r} is text: send a string."
            )
        texts[name] = tensor.parameters[name].string_param
    return texts


def _inputs(infer: oip.ModelInferRequest) -> _Inputs:
    raws: list[bytes | None] = [*infer.raw_input_contents] or [None] * len(infer.inputs)
    if len(raws) != len(infer.inputs):
        raise InputError("Send raw contents for every input, or for none.")
    inputs = {tensor.name: (tensor, raw) for tensor, raw in zip(infer.inputs, raws, strict=True)}
    if len(inputs) != len(raws):
        raise InputError("Two inputs have the same name: send each once.")
    return inputs


def _is_column(tensor: InputTensor) -> bool:
    return tensor.shape[1:] in ([], [1])


def _column(tensor: InputTensor, raw: bytes | None) -> Sequence[float | str]:
    if not _is_column(tensor):
        raise InputError(f"{tensor.name} must have the shape [specimens] or [specimens, 1].")
    check_count(math.prod(tensor.shape))
    return tensors.elements(tensor, raw)


def _add_specimens(request: pb.PredictRequest, inputs: _Inputs, ids: list[str]) -> None:
    columns = {name: _column(tensor, raw) for name, (tensor, raw) in inputs.items()}
    counts = {len(column) for column in columns.values()}
    if len(counts) != 1 or (ids and counts != {len(ids)}):
        raise InputError(f"Send `{FEATURES}`, or a tensor per field with one value per specimen.")
    specimens = [request.specimens.add(id=text) for text in ids or [""] * counts.pop()]
    for name, column in columns.items():
        unit = _text_parameters(inputs[name][0], allowed=(_UNIT,)).get(_UNIT, "")
        for specimen, content in zip(specimens, column, strict=True):
            value = specimen.values[name]
            value.unit = unit
            if isinstance(content, str):
                value.text = content
            elif not math.isnan(content):
                value.number = content
