"""Runs the command that was asked for, and turns a user's mistake into one sentence."""

import importlib
import inspect
import io
import keyword
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from labwatt.cli.tuning import tune_process
from labwatt.core.errors import InputError, LabwattError
from labwatt.core.formats import printable

# The commands in the order of use, under the headings of the help. Each is the function of its own
# name in the module of that name in `commands`. The summaries are here so that the help imports
# none of them.
_SUMMARIES_BY_HEADING = {
    "Start here": {
        "demo": "See a model's whole life on built-in data.",
    },
    "Train": {
        "train": "Train models on a table of labelled specimens.",
        "train-series": "Train early-warning models on timed observations.",
        "train-spectra": "Train models on raw MALDI-TOF spectra.",
        "train-detector": "Train a microscopy detector on boxed images.",
        "import": "Serve a model that you trained elsewhere.",
        "models": "List the models in a store, with their accuracy and cost.",
    },
    "Put into service": {
        "verify": "Check a version on your own labelled specimens.",
        "profile": "Measure what the models cost on this machine.",
        "promote": "Make a version live, or roll back.",
        "serve": "Serve every task in a store over gRPC and HTTP.",
    },
    "Get answers": {
        "predict": "Score a file of specimens, or a folder of spectra.",
        "detect": "Box and count objects in microscope images.",
        "bridge": "Answer a laboratory information system over HL7 v2.",
    },
    "Watch over it": {
        "status": "Show whether a server is ready, and what it serves.",
        "review": "See how past answers turned out, and whether inputs drifted.",
        "audit": "Find and reproduce past answers, or check the audit log.",
        "loadtest": "Measure a server's speed and energy under load.",
    },
    "Run the services apart": {
        "gateway": "Run the gateway alone, in front of separate backends.",
        "backend": "Run one backend alone, for a gateway to call.",
        "meter": "Read this machine's energy meters for other services.",
    },
}
# Every option of these can also be set as LABWATT_* in the environment.
SERVICES = {"serve", "gateway", "backend", "meter", "bridge"}


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


def _with_bare_switches(parameters: list[Any]) -> list[Any]:
    """Keeps the help from showing `--explain <bool>`, which reads as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("labwatt"))
        raise typer.Exit


def _labwatt(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release.")
    ] = False,
) -> None:
    """Diagnostic models from a laboratory's own data, served for the least energy."""


def build_app(arguments: list[str]) -> typer.Typer:
    """Returns the command line, in which only the command that `arguments` name is imported."""
    app = typer.Typer(
        cls=_Group,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog="For a command's options and an example, run: labwatt COMMAND -h",
    )
    app.callback()(_labwatt)
    asked = next((argument for argument in arguments if not argument.startswith("-")), None)
    for heading, summaries in _SUMMARIES_BY_HEADING.items():
        for name, summary in summaries.items():
            if name == asked:
                _add_command(app, name, heading, summary)
            else:
                app.command(name, help=summary, rich_help_panel=heading)(lambda: None)
    return app


def _add_command(app: typer.Typer, name: str, heading: str, summary: str) -> None:
    from labwatt.cli.settings import with_settings

    function_name = name.replace("-", "_") + ("_" if keyword.iskeyword(name) else "")
    module = importlib.import_module(f"labwatt.cli.commands.{function_name}")
    examples = getattr(module, "EXAMPLE", "").strip().splitlines()
    function = getattr(module, function_name)
    # The terminal wraps each paragraph, so the docstring's own line breaks must go.
    paragraphs = inspect.cleandoc(function.__doc__).split("\n\n")
    app.command(
        name,
        cls=_Command,
        help="\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs),
        short_help=summary,
        epilog="\n".join(["Example:", *examples]),
        rich_help_panel=heading,
        context_settings={"auto_envvar_prefix": "LABWATT"} if name in SERVICES else {},
    )(with_settings(function))


def main() -> None:
    """Runs `labwatt` with the process's arguments, and exits with the command's status."""
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whatever the locale, a result must not fail over an accent in its id.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            build_app(sys.argv[1:])(prog_name="labwatt")
        finally:
            _flush_output()
    except BrokenPipeError:
        # The reader has left, as `head` does, and nobody needs to be told.
        sys.exit(1)
    except OSError as error:
        sys.exit(_sentence(InputError.from_os_error(error)))
    except Exception as error:
        # This loads gRPC, which a command that succeeds may never need.
        from labwatt_client import CallError

        if not isinstance(error, LabwattError | CallError):
            raise
        sys.exit(_sentence(error))


def _flush_output() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        # Python flushes again as it exits, and would report the failure with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _sentence(error: Exception) -> str:
    return f"labwatt: {printable(str(error))}"
