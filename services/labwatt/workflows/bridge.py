"""Runs the HL7 bridge against a gateway, previews messages, and manages the bridge's queue."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path

from labwatt.bridge.clock import Clock
from labwatt.bridge.config import load_config
from labwatt.bridge.database import QUEUE_FILE, Database
from labwatt.bridge.delivery_state import DeliveryState
from labwatt.bridge.outbox import LISTED_COLUMNS, Outbox
from labwatt.bridge.preview import Preview
from labwatt.bridge.service import Bridge
from labwatt.bridge.settings import BridgeSettings
from labwatt.core.errors import InputError
from labwatt.service.lifecycle import run_service
from labwatt.service.reloading import Reloading
from labwatt.service.tracing.environment import open_tracer
from labwatt.workflows.csv_text import csv_cell
from labwatt.workflows.options import ServerOptions
from labwatt_client.channel import is_local


def run_bridge(config_file: Path, settings: BridgeSettings, gateway: ServerOptions) -> None:
    """Serves MLLP until the process is told to stop."""
    config = load_config(config_file)
    secure = gateway.server_ca or gateway.client_cert or settings.insecure
    if gateway.server and not (secure or is_local(gateway.server)):
        raise InputError(
            f"Lab values would travel to {gateway.server} in the clear: "
            "add --server-ca, or accept the risk with --insecure."
        )
    files = gateway.server_ca, gateway.client_cert, gateway.client_key, gateway.token_file
    client = Reloading(files, gateway.client)

    async def serve(stop: asyncio.Event) -> None:
        with (
            open_tracer("bridge") as tracer,
            Bridge(config, settings, client.current, Clock(), tracer).running(),
        ):
            await stop.wait()

    run_service("bridge", serve)


@contextmanager
def previewing(config_file: Path, gateway: ServerOptions) -> Iterator[Preview]:
    """Opens a bridge that stores and sends nothing. It scores only if a server is named."""
    config = load_config(config_file)
    with gateway.client() if gateway.server else nullcontext() as client:
        yield Preview(config, client)


def resend_rejected(queue: Path, control_id: str | None) -> int:
    """Queues a rejected answer again, or all of them if given None, and returns how many."""
    with _outbox_in(queue) as outbox:
        return outbox.resend(control_id, Clock().now())


def answers_as_csv_rows(queue: Path, state: DeliveryState) -> list[list[str]]:
    """Returns a header, and a row for each answer in this state. A sender's text is made safe."""
    with _outbox_in(queue) as outbox:
        answers = outbox.listed(state)
    rows = [list(LISTED_COLUMNS)]
    for answer in answers:
        created = datetime.fromtimestamp(answer["created"], UTC)
        answer["created"] = created.isoformat(timespec="seconds")
        rows.append(["" if value is None else csv_cell(value) for value in answer.values()])
    return rows


@contextmanager
def _outbox_in(queue: Path) -> Iterator[Outbox]:
    if not (queue / QUEUE_FILE).exists():
        raise InputError(f"{queue} holds no queue: name the bridge's --queue.")
    with closing(Database(queue)) as database:
        yield Outbox(database)
