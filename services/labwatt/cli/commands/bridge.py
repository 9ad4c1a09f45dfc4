"""`labwatt bridge`"""

import csv
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from labwatt.bridge.delivery_state import DeliveryState
from labwatt.bridge.settings import BridgeSettings
from labwatt.core.errors import InputError
from labwatt.core.formats import printable
from labwatt.workflows.options import ServerOptions

EXAMPLE = """
labwatt bridge lis.toml --check messages.hl7 --server 127.0.0.1:50051
labwatt bridge lis.toml --server 127.0.0.1:50051
labwatt bridge --list rejected
"""


def bridge(
    settings: BridgeSettings,
    gateway: ServerOptions,
    config: Annotated[
        Path | None, typer.Argument(help="The TOML file that maps orders to tasks.")
    ] = None,
    check: Annotated[
        Path | None,
        typer.Option(help="Show what this file's messages would produce, and what is unmapped."),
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
    from labwatt.workflows.bridge import answers_as_csv_rows, resend_rejected, run_bridge

    if sum(map(bool, (check, state, resend))) > 1:
        raise InputError("--check, --list and --resend each do one thing: give one.")
    if state:
        rows = answers_as_csv_rows(settings.folder, state)
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
    elif resend:
        count = resend_rejected(settings.folder, None if resend == "all" else resend)
        print(f"Queued {count:,} again.")
    elif config is None:
        raise InputError(
            "The bridge needs its TOML file: name it, as in `labwatt bridge lis.toml`."
        )
    elif check:
        _print_preview(config, check, gateway)
    else:
        run_bridge(config, settings, gateway)


def _print_preview(config: Path, file: Path, gateway: ServerOptions) -> None:
    from labwatt.workflows.bridge import previewing

    logging.disable()  # What the service would log is printed instead.
    with previewing(config, gateway) as preview:
        for line in preview.lines(file.read_bytes()):
            print(printable(line))
    if not gateway.server:
        print("To see the answers and what is unmapped, add --server.", file=sys.stderr)
    if preview.rejected:
        raise InputError(
            f"{preview.rejected} of the messages would be rejected: see `Rejected` above."
        )
