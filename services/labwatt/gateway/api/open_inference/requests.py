"""ModelInferRequest to PredictRequest."""

import math
from collections.abc import Mapping, Sequence

from labwatt.core.errors import InputError, SchemaChangedError
from labwatt.gateway.api.open_inference import tensors
from labwatt.gateway.api.open_inference.tensors import InputTensor
from labwatt.gateway.kinds.specimens import check_count
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

FEATURES = "features"
SPECIMEN_ID = "specimen_id"
_UNIT = "unit"

_CONSTRAINTS = set(pb.Constraints.DESCRIPTOR.fields_by_name) - {"model"}
_SWITCHES = {"allow_fallback", "explainable"}
# Clients add these by themselves.
_IGNORED_PARAMETERS = (
    *("priority", "timeout", "headers", "content_type"),
    *("binary_data", "sequence_", "triton_"),
)


def predict_request(infer: oip.ModelInferRequest, task: pb.Task, model: str) -> pb.PredictRequest:
    # The version is pinned to the one whose schema the tensors are read by.
    request = pb.PredictRequest(task=task.name, version=task.version, request_id=infer.id)
    if model:
        request.constraints.model = model
    _read_parameters(infer.parameters, task, request.constraints)

    inputs = _inputs(infer)
    ids = []
    if SPECIMEN_ID in inputs:
        if inputs[SPECIMEN_ID][0].datatype != "BYTES":
            raise InputError(f"{SPECIMEN_ID} is text: send it as BYTES.")
        _text_parameters(inputs[SPECIMEN_ID][0], allowed=())
        ids = [str(text) for text in _column(*inputs.pop(SPECIMEN_ID))]
    if inputs.keys() == {FEATURES}:
        tensor, raw = inputs[FEATURES]
        if tensor.shape[-1:] != [len(task.fields)] or len(tensor.shape) > 2:
            raise InputError(f"{FEATURES} must have the shape [specimens, {len(task.fields)}].")
        packed = request.packed
        packed.schema_hash, packed.features = task.schema_hash, tensors.float32_bytes(tensor, raw)
        packed.ids.extend(ids)
        if tensor.parameters:
            # The reader of packed specimens knows a field's other names, and refuses the rest.
            allowed = [f"{_UNIT}:{task.fields[0].name}"]
            allowed += [name for name in tensor.parameters if name.startswith(f"{_UNIT}:")]
            for name, unit in _text_parameters(tensor, allowed).items():
                packed.units[name.removeprefix(f"{_UNIT}:")] = unit
    else:
        _add_specimens(request, inputs, ids)
    return request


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
    """A tensor's parameters. Any other is an error, since it may be a misspelt unit."""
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


def _inputs(infer: oip.ModelInferRequest) -> dict[str, tuple[InputTensor, bytes | None]]:
    raws: list[bytes | None] = [*infer.raw_input_contents] or [None] * len(infer.inputs)
    if len(raws) != len(infer.inputs):
        raise InputError("Send raw contents for every input, or for none.")
    inputs = {tensor.name: (tensor, raw) for tensor, raw in zip(infer.inputs, raws, strict=True)}
    if len(inputs) != len(raws):
        raise InputError("Two inputs have the same name: send each once.")
    return inputs


def _column(tensor: InputTensor, raw: bytes | None) -> Sequence[float | str]:
    if tensor.shape[1:] not in ([], [1]):
        raise InputError(f"{tensor.name} must have the shape [specimens] or [specimens, 1].")
    check_count(math.prod(tensor.shape))
    return tensors.elements(tensor, raw)


def _add_specimens(
    request: pb.PredictRequest, inputs: dict[str, tuple[InputTensor, bytes | None]], ids: list[str]
) -> None:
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
