"""Asks a server how it is."""

import grpc

from labwatt.workflows.options import ServerOptions
from labwatt_client import CallError, pb


def server_status(server: ServerOptions) -> tuple[pb.GetStatusResponse, list[pb.Task]]:
    """Returns the server's account of itself, and the tasks that the caller may use."""
    with server.client() as client:
        try:
            return client.status(), client.tasks()
        except CallError as error:
            # A server that cannot tell who may call answers nothing, but its error says why.
            if error.from_server and error.code == grpc.StatusCode.UNAVAILABLE:
                return pb.GetStatusResponse(ready=False, problems=[str(error)]), []
            raise
