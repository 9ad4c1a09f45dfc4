"""`labwatt demo`"""

import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from labwatt.core.errors import InputError

EXAMPLE = """
labwatt demo
labwatt demo --examples tutorial
"""
_USUAL_PORT = 50051


def demo(
    keep_serving: Annotated[
        bool, typer.Option("--keep-serving", help="Serve on afterwards, until Ctrl-C.")
    ] = False,
    port: Annotated[
        int | None,
        typer.Option(help=f"The gRPC port: by default any, or {_USUAL_PORT} with --keep-serving."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Keep the data, models and reports in this new folder.")
    ] = None,
    train_only: Annotated[bool, typer.Option("--train-only", help="Stop after training.")] = False,
    examples: Annotated[
        Path | None, typer.Option(help="Only write the tutorial's files, into this new folder.")
    ] = None,
) -> None:
    """Train, import, serve, call, shadow and review on built-in data, then exit."""
    from labwatt.cli.demo.tables import write_tutorial_files
    from labwatt.cli.demo.tour import Tour

    if examples:
        if out or keep_serving or train_only or port is not None:
            raise InputError("--examples only writes files: leave out the other options.")
        _make_empty_folder(examples, "--examples")
        for path in write_tutorial_files(examples):
            print(path)
        return
    if train_only and (keep_serving or not out):
        raise InputError("--train-only leaves models in a folder: give it --out and nothing else.")
    if out:
        _make_empty_folder(out, "--out")
    # SIGTERM becomes an ordinary exit, so that the server is stopped and the folder removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0 if keep_serving else 1))
    with ExitStack() as stack:
        folder = out or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="labwatt-")))
        tour = Tour(folder)
        tour.train()
        if train_only:
            return
        usual_port = _USUAL_PORT if keep_serving else 0
        address, server = stack.enter_context(tour.serving(usual_port if port is None else port))
        tour.call(address)
        tour.update(address)
        tour.load(address)
        if out or keep_serving:
            print(f"\nThe data, the models and their reports are in {folder}")
        else:
            print("\nTo keep the models and read their reports, run `labwatt demo --out FOLDER`.")
        if keep_serving:
            print(f"Still serving on {address}. Ctrl-C stops it.", flush=True)
            with suppress(KeyboardInterrupt):
                server.wait()


def _make_empty_folder(folder: Path, option: str) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty: give {option} a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
