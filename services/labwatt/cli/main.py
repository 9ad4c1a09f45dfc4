"""Finds the commands, and turns a user's mistake into one sentence."""

import importlib
import io
import pkgutil
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from labwatt.cli import commands
from labwatt.cli.settings import with_settings
from labwatt.core.errors import LabwattError
from labwatt.core.formats import printable
from labwatt_client import CallError

# Every option of these can also be set as LABWATT_* in the environment.
SERVICES = {"serve", "gateway", "backend", "meter", "bridge"}


def _print_version(asked: bool) -> None:
    if asked:
        print(version("labwatt"))
        raise typer.Exit


def _labwatt(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release.")
    ] = False,
) -> None:
    """Diagnostic models from a laboratory's own data, served for the least energy."""


def build_app(arguments: list[str]) -> typer.Typer:
    """Imports only the command that was asked for, so that each starts quickly."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_labwatt)
    modules = {m.name.replace("_", "-"): m.name for m in pkgutil.iter_modules(commands.__path__)}
    for name in [name for name in arguments[:1] if name in modules] or modules:
        module = importlib.import_module(f"{commands.__name__}.{modules[name]}")
        app.command(
            name,
            context_settings={"auto_envvar_prefix": "LABWATT"} if name in SERVICES else {},
            epilog=getattr(module, "EXAMPLE", None),
            rich_help_panel="Services" if name in SERVICES else None,
        )(with_settings(getattr(module, modules[name])))
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whatever the locale: a result must not fail over an accent in its id.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        build_app(sys.argv[1:])(prog_name="labwatt")
    except (LabwattError, CallError) as error:
        sys.exit(f"labwatt: {printable(str(error))}")
    except OSError as error:
        if error.filename is None:
            raise
        path = printable(str(error.filename))
        sys.exit(f"labwatt: Cannot use {path} ({error.strerror}): check the path.")
