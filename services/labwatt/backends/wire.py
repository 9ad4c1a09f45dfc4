"""Converts jobs and their results to and from the messages of backend.proto."""

import time

import numpy as np

from labwatt.backends.backend import Job, JobResult
from labwatt.backends.runtime import Output
from labwatt.bundle.bundle import BundleId
from labwatt.bundle.model import Tensors
from labwatt.energy.charge import Charge
from labwatt.service.failures import error_from, failure_code, presentable
from labwatt.service.refusals import refusal_from, refusal_message
from labwatt_client.stubs import backend_pb2
from labwatt_client.stubs import diagnostics_pb2 as pb


def write_bundle(message: backend_pb2.BundleId, bundle: BundleId) -> None:
    """Fills in the message that names a version."""
    message.task, message.version, message.sha256 = bundle


def read_bundle(message: backend_pb2.BundleId) -> BundleId:
    """Returns the version that a message names."""
    return BundleId(message.task, message.version, message.sha256)


def write_job(message: backend_pb2.Job, job: Job) -> None:
    """Fills in a job's message. Clocks differ, so the deadline travels as the time that is left."""
    write_bundle(message.bundle, job.bundle)
    _write_tensors(message, job.tensors)
    message.model, message.explain = job.model, job.explain
    message.expected_seconds = job.expected_seconds
    if job.traceparents:
        message.traceparents.extend(job.traceparents)
    if job.deadline is not None:
        message.timeout_seconds = job.deadline - time.monotonic()


def read_job(message: backend_pb2.Job) -> Job:
    """Returns the job in a message, with its deadline on this machine's clock."""
    has_deadline = message.HasField("timeout_seconds")
    return Job(
        read_bundle(message.bundle),
        message.model,
        _read_tensors(message),
        message.explain,
        message.expected_seconds,
        time.monotonic() + message.timeout_seconds if has_deadline else None,
    )


def write_result(
    message: backend_pb2.JobResult, output: Output, charge: Charge, cpu_seconds: float
) -> None:
    """Fills in the result of a job that succeeded, whose model ran for `cpu_seconds`."""
    message.cpu_seconds, message.device_seconds = cpu_seconds, output.device_seconds
    _write_tensors(message, output.tensors)
    message.device = output.device
    for position, refusal in output.refusals.items():
        message.refusals[position].CopyFrom(refusal_message(refusal))
    write_receipt(message.receipt, charge)


def write_failure(message: backend_pb2.JobResult, error: Exception) -> None:
    """Fills in the result of a job that failed, without the text of any bug."""
    message.error_reason = failure_code(error).reason
    message.error_message = str(presentable(error))


def read_result(message: backend_pb2.JobResult) -> JobResult:
    """Returns a job's result, or raises its error if it failed."""
    if message.error_reason:
        raise error_from(message.error_reason, message.error_message)
    refusals = {row: refusal_from(message.refusals[row]) for row in message.refusals}
    receipt = message.receipt
    charge = Charge(
        receipt.joules, receipt.model_joules, receipt.cpu_seconds, receipt.energy_source
    )
    output = Output(_read_tensors(message), message.device, refusals)
    return JobResult(output, 0.0, charge, message.cpu_seconds, message.device_seconds)


def write_receipt(receipt: pb.Receipt, charge: Charge) -> None:
    """Copies a charge into a response's receipt."""
    receipt.joules = charge.joules
    receipt.model_joules = charge.model_joules
    receipt.cpu_seconds = charge.cpu_seconds
    receipt.energy_source = charge.source


def _write_tensors(message: backend_pb2.Job | backend_pb2.JobResult, tensors: Tensors) -> None:
    for name, array in tensors.items():
        message.tensors.add(
            name=name, dtype=array.dtype.str, shape=array.shape, data=array.tobytes()
        )


def _read_tensors(message: backend_pb2.Job | backend_pb2.JobResult) -> Tensors:
    return {t.name: np.frombuffer(t.data, t.dtype).reshape(t.shape[:]) for t in message.tensors}
