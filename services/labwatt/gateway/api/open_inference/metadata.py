"""Describes a task in the protocol's terms, and in those of Triton's extensions."""

import orjson

from labwatt.core.errors import NotFoundError
from labwatt.gateway.api.open_inference.images import IMAGE, IMAGE_OUTPUTS, USUAL_IMAGE_OUTPUTS
from labwatt.gateway.api.open_inference.names import BY_FIELD
from labwatt.gateway.api.open_inference.requests import FEATURES
from labwatt.gateway.api.open_inference.responses import TABLE_OUTPUTS, USUAL_OUTPUTS
from labwatt.gateway.kinds.specimens import MAX_SPECIMENS
from labwatt.gateway.metrics import Totals
from labwatt.gateway.version import ServedVersion
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

# The kinds of task whose specimens are tensors.
KINDS = ("table", "image")
_PLATFORM = "labwatt"
_CONFIG_TYPES = {"FP32": oip.TYPE_FP32, "BYTES": oip.TYPE_STRING}


def require_tensors(served: ServedVersion) -> None:
    """Raises `NotFoundError` unless the task can be called with tensors."""
    if served.description.kind not in KINDS:
        raise NotFoundError(
            f"{served.id.task} is not a table or image task: call Predict or /v1/predict for it."
        )


def model_metadata(name: str, task: pb.Task) -> oip.ModelMetadataResponse:
    """Lists the tensors of an ordinary call.

    Tools send every input that is listed, so the matrix and the fields' tensors are never listed
    together. They also ask for every output, so `refusal` is left out: a caller who asks for it
    gets NaN, or no boxes, in place of an error, and either would read as negative.
    """
    metadata = oip.ModelMetadataResponse(name=name, versions=[task.version], platform=_PLATFORM)
    known, usual = TABLE_OUTPUTS, USUAL_OUTPUTS
    if task.kind == "image":
        known, usual = IMAGE_OUTPUTS, USUAL_IMAGE_OUTPUTS
        metadata.inputs.add(name=IMAGE, datatype="BYTES", shape=[1])
    elif name.endswith(BY_FIELD):
        for field in task.fields:
            datatype = "BYTES" if field.words else "FP32"
            metadata.inputs.add(name=field.name, datatype=datatype, shape=[-1, 1])
    else:
        metadata.inputs.add(name=FEATURES, datatype="FP32", shape=[-1, len(task.fields)])
    for output in usual:
        datatype, shape = known[output]
        metadata.outputs.add(name=output, datatype=datatype, shape=shape)
    return metadata


def model_config(name: str, task: pb.Task) -> oip.ModelConfig:
    """Lists the metadata's tensors in Triton's form, and describes the task in the parameters."""
    metadata = model_metadata(name, task)
    config = oip.ModelConfig(name=name, platform=_PLATFORM)
    if task.kind == "table":
        config.max_batch_size = MAX_SPECIMENS
    # Triton leaves the specimens' dimension out of the tensors of a model that takes batches.
    first = 1 if config.max_batch_size else 0
    for described, listed in (config.input, metadata.inputs), (config.output, metadata.outputs):
        for tensor in listed:
            data_type = _CONFIG_TYPES[tensor.datatype]
            described.add(name=tensor.name, data_type=data_type, dims=tensor.shape[first:])
    for key, value in _properties(task).items():
        config.parameters[key].string_value = value
    return config


def model_statistics(name: str, version: str, totals: Totals) -> oip.ModelStatistics:
    """Puts the gateway's counters in the form that perf_analyzer reads."""

    def duration(seconds: float) -> oip.StatisticDuration:
        return oip.StatisticDuration(count=totals.calls, ns=round(seconds * 1e9))

    read_seconds, run_seconds, conclude_seconds = totals.stage_seconds
    stages = oip.InferStatistics(
        success=duration(sum(totals.stage_seconds)),
        fail=oip.StatisticDuration(count=totals.failures),
        # perf_analyzer finds the version by this count. Waiting is part of the other stages.
        queue=duration(0),
        compute_input=duration(read_seconds),
        compute_infer=duration(run_seconds),
        compute_output=duration(conclude_seconds),
    )
    return oip.ModelStatistics(
        name=name,
        version=version,
        inference_count=totals.specimens,
        execution_count=totals.groups,
        inference_stats=stages,
    )


def _properties(task: pb.Task) -> dict[str, str]:
    """Returns what the tensors cannot say. Each value has to be text, so a list is JSON."""
    lists: dict[str, object] = {
        "classes": task.classes[:],
        "models": [model.name for model in task.models],
        "optional_outputs": ["refusal"],
    }
    properties = {}
    if task.kind == "table":
        lists["fields"] = list(map(_describe_field, task.fields))
        properties["schema_hash"] = task.schema_hash
    for key, value in lists.items():
        properties[key] = orjson.dumps(value).decode()
    return properties


def _describe_field(field: pb.Field) -> dict[str, object]:
    return {
        "name": field.name,
        "unit": field.unit,
        "words": field.words[:],
        "required": field.required,
    }
