"""DiagnosticsService over HTTP: its own messages, as JSON."""

from functools import partial

from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from labwatt.gateway.api.diagnostics import DiagnosticsApi
from labwatt.service.http.json_body import parse_object
from labwatt.service.http.json_messages import fill_message, message_json
from labwatt.service.http.route import Exchange, HttpReply, HttpRoute
from labwatt.service.method import Method

# A POST has its request in the body, and a GET has it in the URL's parameters.
PATHS = {
    "Predict": ("POST", "/v1/predict"),
    "Detect": ("POST", "/v1/detect"),
    "ListTasks": ("GET", "/v1/tasks"),
    "GetStatus": ("GET", "/v1/status"),
}


def diagnostics_routes(api: DiagnosticsApi) -> list[HttpRoute]:
    """Returns a route for each RPC that is not a stream."""
    methods, routes = api.methods(), []
    for name, (verb, path) in PATHS.items():
        rpc = api.SERVICE.methods_by_name[name]
        routes.append(HttpRoute(verb, path, partial(_answer, verb, rpc, methods[name])))
    return routes


async def _answer(
    verb: str, rpc: MethodDescriptor, method: Method, exchange: Exchange
) -> HttpReply:
    request = message_factory.GetMessageClass(rpc.input_type)()
    if verb == "GET":
        fill_message(request, exchange.query(*rpc.input_type.fields_by_name))
    else:
        exchange.query()
        await exchange.work(_read_body, request, exchange.body)
    response = await exchange.call(method, rpc.name, request)
    return HttpReply(await exchange.work(message_json, response, reply_bytes=response.ByteSize()))


def _read_body(request: Message, body: bytes) -> None:
    fill_message(request, parse_object(body))
