"""`labwatt bridge`"""

import asyncio
import csv
import logging
import sys
import time
from contextlib import closing, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from labwatt.bridge.clock import Clock
from labwatt.bridge.config import Config, load_config
from labwatt.bridge.database import QUEUE_FILE, Database
from labwatt.bridge.outbox import LISTED_COLUMNS, DeliveryState, Outbox
from labwatt.bridge.preview import Preview
from labwatt.bridge.service import Bridge, BridgeSettings
from labwatt.core.errors import InputError
from labwatt.core.formats import printable
from labwatt.service.lifecycle import run_service
from labwatt.service.reloading import Reloading
from labwatt.workflows.csv_text import csv_cell
from labwatt.workflows.options import ServerOptions
from labwatt_client.channel import is_local


def bridge(
    settings: BridgeSettings,
    gateway: ServerOptions,
    config: Annotated[
        Path | None, typer.Argument(help="The TOML file that maps orders to tasks.")
    ] = None,
    check: Annotated[
        Path | None, typer.Option(help="Show what this file's messages would produce, and exit.")
    ] = None,
    state: Annotated[
        DeliveryState | None,
        typer.Option("--list", help="Print the answers in this state, as CSV."),
    ] = None,
    resend: Annotated[
        str | None, typer.Option(help="Queue a rejected answer again: its control id, or `all`.")
    ] = None,
) -> None:
    """Score HL7 v2 results that arrive over MLLP, and send the answers to the LIS."""
    if sum(map(bool, (check, state, resend))) > 1:
        raise InputError("--check, --list and --resend each do one thing: give one.")
    if state or resend:
        _manage(settings.folder, state, resend)
    elif config is None:
        raise InputError(
            "The bridge needs its TOML file: name it, as in `labwatt bridge lis.toml`."
        )
    elif check:
        _check(load_config(config), check, gateway)
    else:
        _serve(load_config(config), settings, gateway)


def _serve(config: Config, settings: BridgeSettings, gateway: ServerOptions) -> None:
    secure = gateway.server_ca or gateway.client_cert or settings.insecure
    if gateway.server and not (secure or is_local(gateway.server)):
        raise InputError(
            f"Lab values would travel to {gateway.server} in the clear: "
            "add --server-ca, or accept the risk with --insecure."
        )
    files = gateway.server_ca, gateway.client_cert, gateway.client_key, gateway.token_file
    client = Reloading(files, gateway.client)

    async def run(stop: asyncio.Event) -> None:
        with Bridge(config, settings, client.current, Clock()).running():
            await stop.wait()

    run_service("bridge", run)


def _check(config: Config, file: Path, gateway: ServerOptions) -> None:
    logging.disable()  # What the service would log is printed instead.
    with gateway.client() if gateway.server else nullcontext() as client:
        preview = Preview(config, client)
        for line in preview.lines(file.read_bytes()):
            print(printable(line))
    if not gateway.server:
        print("To see the answers too, add --server.", file=sys.stderr)
    if preview.rejected:
        raise InputError(f"{preview.rejected} of the messages would be rejected: see MSA above.")


def _manage(folder: Path, state: DeliveryState | None, resend: str | None) -> None:
    if not (folder / QUEUE_FILE).exists():
        raise InputError(f"{folder} holds no queue: name the bridge's --queue.")
    with closing(Database(folder)) as database:
        outbox = Outbox(database)
        if resend:
            count = outbox.resend(None if resend == "all" else resend, time.time())
            print(f"Queued {count:,} again.")
        if state:
            _list(outbox, state)


def _list(outbox: Outbox, state: DeliveryState) -> None:
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(LISTED_COLUMNS)
    for row in outbox.listed(state):
        row["created"] = datetime.fromtimestamp(row["created"], UTC).isoformat("T", "seconds")
        table.writerow(map(_cell, row.values()))


def _cell(value: str | float | None) -> str:
    """A sender's text must not control the terminal, split its row, or run in a spreadsheet."""
    if value is None:
        return ""
    return csv_cell(printable(value) if isinstance(value, str) else value)
