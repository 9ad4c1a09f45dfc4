"""Health and reflection, which gRPC's tools expect of every server."""

import threading
from collections.abc import Collection, Sequence
from weakref import WeakSet

from google.protobuf import descriptor_pool
from google.protobuf.descriptor import ServiceDescriptor
from google.rpc import error_details_pb2
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from labwatt.core.errors import NotFoundError
from labwatt.service.method import BatchMethod, Call, Method
from labwatt.service.rpc.rpcs import RpcCall, StreamRpc

HEALTH: ServiceDescriptor = health_pb2.DESCRIPTOR.services_by_name["Health"]
REFLECTION: ServiceDescriptor = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]


class Health:
    """Reports one status for the whole server and for each of its services."""

    def __init__(self, services: Collection[ServiceDescriptor]) -> None:
        self._names = {"", *(service.full_name for service in services)}
        self._status = health_pb2.HealthCheckResponse(status="NOT_SERVING")
        # A stream is forgotten when its RPC is over, since nothing else then refers to it.
        self._watchers = WeakSet[StreamRpc]()
        self._lock = threading.Lock()

    def methods(self) -> dict[str, Method]:
        """Returns the function that answers each of the service's RPCs, by the RPC's name."""
        return {"Check": BatchMethod(self._check), "Watch": BatchMethod(self._watch)}

    def report(self, is_serving: bool) -> None:
        """Sets the status, and tells those who watch it if it has changed."""
        status = health_pb2.HealthCheckResponse(status="SERVING" if is_serving else "NOT_SERVING")
        with self._lock:
            if status != self._status:
                self._status = status
                for stream in list(self._watchers):
                    stream.publish(status)

    def _check(self, calls: list[Call]) -> None:
        for call in calls:
            if call.request.service in self._names:
                call.respond(self._status)
            else:
                call.fail(NotFoundError("This server has no such service: check its name."))

    def _watch(self, calls: list[Call]) -> None:
        for call in calls:
            assert isinstance(call, RpcCall) and isinstance(call.rpc, StreamRpc)
            if call.request.service in self._names:
                with self._lock:
                    call.respond(self._status)
                    self._watchers.add(call.rpc)
            else:
                call.respond(health_pb2.HealthCheckResponse(status="SERVICE_UNKNOWN"))


def reflection_methods(services: Sequence[ServiceDescriptor]) -> dict[str, Method]:
    """Returns the method that describes these services, and the details of their errors."""
    # The default pool lacks Open Inference's descriptors.
    pool = descriptor_pool.DescriptorPool()
    for file in (*(service.file for service in services), error_details_pb2.DESCRIPTOR):
        for part in (*file.dependencies, file):
            pool.AddSerializedFile(part.serialized_pb)
    servicer = reflection.ReflectionServicer([service.full_name for service in services], pool)

    def describe(calls: list[Call]) -> None:
        for call in calls:
            (response,) = servicer.ServerReflectionInfo([call.request], None)
            call.respond(response)

    return {"ServerReflectionInfo": BatchMethod(describe)}
