"""The part of the serving benchmark that plays an LIS, and sends HL7 messages to the bridge."""

import socket
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import count, cycle, islice
from statistics import median

from labwatt.bridge import mllp
from labwatt_client import pb, predict_request

from ..h2load import PREDICT
from ..processes import Service, service
from . import tasks
from .contestants import BASELINE, labwatt_in
from .parts import with_baseline
from .stage import Measured, Stage, Turn

ONE_ORDER, MANY_ORDERS = "HL7 message of 1 order", "HL7 message of 50 orders"

_ORDERS_PER_TURN = 100
_NUMBERS = count(1)
_CONFIG = """
senders = ["LIS|LAB"]
destination = {{ host = "127.0.0.1", port = {port} }}
tasks.urine = {{ orders = ["UA"], units = {{ {units} }} }}
"""


def hl7_messages(stage: Stage) -> Iterator[Turn]:
    """Yields the loads of HL7 messages. Their cost is that of the bridge and the server."""
    specimens, _ = tasks.whole_urines(stage)
    fields = tasks.table_spec(stage, tasks.URINE).inputs.fields
    units = ", ".join(f'"{f.name}" = "{f.unit}"' for f in fields if f.kind == "number")
    first_call = predict_request(tasks.URINE, specimens[:1]).SerializeToString()
    for name, store in with_baseline(stage, tasks.URINE).items():
        for load, orders in (ONE_ORDER, 1), (MANY_ORDERS, 50):
            if not stage.wants(load, name):
                continue
            server = stage.server(name, store, PREDICT, first_call)
            inbound = stage.stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            config = stage.folder() / "lis.toml"
            config.write_text(_CONFIG.format(port=inbound.getsockname()[1], units=units))
            options = f"--server={server.address}", "--port=0", f"--queue={config.parent / 'queue'}"
            program = labwatt_in(stage.baseline if name == BASELINE else None)
            bridge = stage.stack.enter_context(service("bridge", config, *options, program=program))
            answers = _answers(inbound)
            stage.stack.callback(answers.close)
            turn = partial(_exchange, bridge, server, answers, cycle(specimens), orders)
            turn()
            yield Turn(load, name, turn)


def _answers(inbound: socket.socket) -> Generator[bytes, None, None]:
    """Yields each message that the bridge sends to the LIS, after acknowledging it."""
    inbound.settimeout(60)
    while True:
        with inbound.accept()[0] as connection:
            connection.settimeout(60)
            for message in mllp.messages(connection):
                control_id = message.split(b"|")[9].decode()
                mllp.send(connection, f"{_header('ACK')}\rMSA|AA|{control_id}\r".encode())
                yield message


def _exchange(
    bridge: Service,
    server: Service,
    answers: Iterator[bytes],
    specimens: Iterator[pb.Specimen],
    orders: int,
) -> Measured:
    """Sends each message once the one before it has all its answers."""
    messages = [
        _results(list(islice(specimens, orders))) for _ in range(_ORDERS_PER_TURN // orders)
    ]
    host, port = bridge.address.split(":")
    latencies = []
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        acknowledgements = mllp.messages(connection)
        before = bridge.cpu_seconds() + server.cpu_seconds()
        for message in messages:
            sent = time.perf_counter()
            mllp.send(connection, message)
            if b"MSA|AA" not in (acknowledgement := next(acknowledgements)):
                sys.exit(f"The bridge rejected a message: {acknowledgement!r}")
            for answer in islice(answers, orders):
                if b"probability^L||0." not in answer:
                    sys.exit(f"The bridge gave no probability: {answer!r}")
            latencies.append(time.perf_counter() - sent)
        cpu_seconds = bridge.cpu_seconds() + server.cpu_seconds() - before
    per_second, megabytes = (
        _ORDERS_PER_TURN / sum(latencies),
        bridge.megabytes() + server.megabytes(),
    )
    return Measured(cpu_seconds / _ORDERS_PER_TURN, median(latencies), per_second, megabytes)


def _now() -> str:
    return f"{datetime.now().astimezone():%Y%m%d%H%M%S%z}"


def _header(kind: str) -> str:
    return f"MSH|^~\\&|LIS|LAB|LABWATT||{_now()}||{kind}|M{next(_NUMBERS)}|P|2.5.1"


def _results(specimens: Sequence[pb.Specimen]) -> bytes:
    """Returns a message with a final order, under a new accession number, for each specimen."""
    segments = [_header("ORU^R01"), f"PID|||P{next(_NUMBERS)}^^^LAB^MR||TEST^PATIENT"]
    for position, specimen in enumerate(specimens, 1):
        number = next(_NUMBERS)
        segments.append(f"OBR|{position}|O{number}|A{number}|UA|||{_now()}{'|' * 18}F")
        for index, (name, value) in enumerate(specimen.values.items(), 1):
            kind, text = (
                ("NM", f"{value.number:g}") if value.HasField("number") else ("ST", value.text)
            )
            segments.append(f"OBX|{index}|{kind}|{name}||{text}||||||F")
    return "\r".join([*segments, ""]).encode()
