"""`labwatt bridge`"""

import csv
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from labwatt.bridge.delivery_state import DeliveryState
from labwatt.bridge.queue_options import QueueOptions
from labwatt.bridge.settings import BridgeSettings
from labwatt.core.errors import InputError
from labwatt.core.formats import printable
from labwatt.workflows.options import ServerOptions

EXAMPLE = """
labwatt bridge lis.toml --check messages.hl7 --server 127.0.0.1:50051
labwatt bridge lis.toml --server 127.0.0.1:50051
labwatt bridge --status
labwatt bridge --find A1042
"""
_QUEUE_ACTIONS = ("status", "find", "resend", "withdraw", "backup", "restore", "resume")


def bridge(
    settings: BridgeSettings,
    gateway: ServerOptions,
    action: QueueOptions,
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
) -> None:
    """Score HL7 v2 results that arrive over MLLP, and send the answers to the LIS."""
    given = [name for name in _QUEUE_ACTIONS if getattr(action, name) not in (None, False)]
    actions = given + ["check"] * bool(check) + ["list"] * bool(state)
    if len(actions) > 1:
        raise InputError(f"--{actions[0]} and --{actions[1]} each do one thing: give one.")
    if (action.by or action.reason) and not (action.withdraw or action.resend):
        raise InputError("--by and --reason go with --withdraw or --resend: give one of those.")
    if action.full and not action.find:
        raise InputError("--full goes with --find: name an accession.")
    if state:
        from labwatt.workflows.bridge_queue import answers_as_csv_rows

        rows = answers_as_csv_rows(settings.folder, state)
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
    elif given:
        for line in _operate(settings.folder, action):
            print(printable(line))
    elif config is None:
        raise InputError(
            "The bridge needs its TOML file: name it, as in `labwatt bridge lis.toml`."
        )
    elif check:
        _print_preview(config, check, gateway)
    else:
        from labwatt.workflows.bridge import run_bridge

        run_bridge(config, settings, gateway)


def _operate(folder: Path, options: QueueOptions) -> list[str]:
    from labwatt.workflows import bridge_queue

    if options.find is not None:
        return bridge_queue.find(folder, options.find, options.full)
    if options.withdraw is not None:
        return [bridge_queue.withdraw(folder, options.withdraw, options.by, options.reason)]
    if options.resend is not None:
        return [bridge_queue.resend(folder, options.resend, options.by, options.reason)]
    if options.backup:
        return [bridge_queue.back_up(folder, options.backup)]
    if options.restore:
        return [bridge_queue.restore(folder, options.restore)]
    return [bridge_queue.resume(folder)] if options.resume else bridge_queue.status(folder)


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
