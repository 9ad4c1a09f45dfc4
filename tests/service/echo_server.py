"""The real gRPC server, with methods that do as each request says. Run it as a program.

A request's `request_id` is echoed, and its `model` in the response is the size of its batch. Its
`task` may be `hold` (no answer until a `release`, which answers newest first), `fail`, `crash`,
`panic`, `garbled` (the error's text is not valid Unicode), `cycle` (the call is left as garbage
that only the collector frees), `grow` (it blocks, and the process then seems a gigabyte larger),
`block` (the transport's thread stops until a file appears at the path in `version`) or `large`.
"""

import asyncio
import gc
import json
import sys
import threading
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from labwatt.core.errors import NotFoundError
from labwatt.service.lifecycle import run_service
from labwatt.service.listen import ServerSettings
from labwatt.service.method import BatchMethod
from labwatt.service.rpc import rpcs, transfers, transport
from labwatt.service.rpc.server import _OPTIONS, Server
from labwatt_client import pb

held, counts = [], {"received": 0, "cancelled": 0}


def echo(call, batch_size=0):
    seconds = "" if call.deadline is None else str(call.deadline - time.monotonic())
    padding = "x" * 2**18 if call.request.task == "large" else ""
    response = pb.PredictResponse(
        request_id=call.request.request_id, model=str(batch_size), version=seconds + padding
    )
    call.respond(response)


def release():
    calls, held[:] = held[:], []
    for call in reversed(calls):
        echo(call)
        call.fail(NotFoundError("Only the first answer counts."))


def hold(call):
    def cancelled():
        counts["cancelled"] += 1
        held.remove(call)
        echo(call)

    held.append(call)
    call.on_cancel(cancelled)


def answer(calls):
    counts["received"] += len(calls)
    for call in calls:
        task = call.request.task
        if task == "hold":
            hold(call)
        elif task == "fail":
            call.fail(NotFoundError("No such café: 100% gone."))
        elif task == "crash":
            raise ValueError
        elif task == "panic":
            raise SystemExit("creatinine was 4711")
        elif task == "garbled":
            call.fail(NotFoundError("No caf\udce9."))
        else:
            if task == "cycle":
                cycle = [call]
                cycle.append(cycle)
            if task == "grow":
                size_bytes = transport.resident_bytes() + 2**30
                transport.resident_bytes = partial(int, size_bytes)
                time.sleep(2 * transfers._SLOW_SECONDS)
            if task in ("block", "grow"):
                print("blocked", flush=True)
                while not Path(call.request.version).exists():
                    time.sleep(0.01)
            echo(call, len(calls))


async def wait_for_ever(*_):
    counts["received"] += 1
    try:
        await asyncio.Event().wait()
    finally:
        counts["cancelled"] += 1


async def count(*_):
    objects = sum(type(each) in (rpcs.UnaryRpc, rpcs.StreamRpc) for each in gc.get_objects())
    # This call's own RPC is left out.
    found = counts | {"held": len(held), "rpcs": objects - 1}
    return pb.GetStatusResponse(live_versions={name: str(n) for name, n in found.items()})


def release_on_each_line():
    for _ in sys.stdin:
        release()


def shorten_http_limits(settings):
    from labwatt.service.http import connections, server

    server._REVIEW_SECONDS = 0.05
    connections.MAX_CONNECTIONS = settings.pop("max_connections", connections.MAX_CONNECTIONS)


def http_routes(methods):
    from labwatt.gateway.api.diagnostics_json import DiagnosticsApi, diagnostics_routes

    api = SimpleNamespace(SERVICE=DiagnosticsApi.SERVICE, methods=lambda: methods)
    return diagnostics_routes(api)


async def serve(stop):
    settings = json.loads(sys.argv[1])
    transfers.LONGEST_SECONDS = settings.pop("longest_seconds", transfers.LONGEST_SECONDS)
    rpcs._QUICK_SECONDS = settings.pop("quick_seconds", 3600)
    transport._LATECOMER_SECONDS = settings.pop("latecomer_seconds", 3600)
    has_http = settings.pop("http", False)
    if has_http:
        shorten_http_limits(settings)
    if unread_calls := settings.pop("unread_calls", None):
        _OPTIONS["grpc.server.max_pending_requests"] = unread_calls
        _OPTIONS["grpc.server.max_pending_requests_hard_limit"] = unread_calls
    server = Server(ServerSettings(port=0, metrics_port=0, **settings), 32 * 2**20)
    methods = dict.fromkeys(["Predict", "PredictStream"], BatchMethod(answer))
    methods |= {"Detect": wait_for_ever, "GetStatus": count}
    server.add(pb.DESCRIPTOR.services_by_name["DiagnosticsService"], methods)
    if has_http:
        server.add_http(0, http_routes(methods | {"ListTasks": count}))
    threading.Thread(target=release_on_each_line, daemon=True).start()
    await server.serve(stop, lambda: True, [])


if __name__ == "__main__":
    # A leak then shows, instead of depending on when the collector runs.
    gc.disable()
    run_service("echo", serve)
