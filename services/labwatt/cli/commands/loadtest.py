"""`labwatt loadtest`"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from labwatt.cli.options import AsJson
from labwatt.files.options import FileOptions
from labwatt.workflows.loadtest_options import LimitOptions, LoadOptions
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import RouteOptions, ServerOptions
from labwatt_loadtest.plan import Plan

EXAMPLE = """
labwatt loadtest today.csv --task uti --server 127.0.0.1:50051
labwatt loadtest today.csv --task uti --server 127.0.0.1:50051 --rate 200 --max-error-rate 0
"""

# The statuses 1 and 2 mean that the test could not be run.
_BREACH_EXIT_STATUS = 3


def loadtest(
    file: Annotated[
        Path, typer.Argument(help="A file of specimens, or a folder of images for a detector.")
    ],
    options: LoadOptions,
    plan: Plan,
    server: ServerOptions,
    route: RouteOptions,
    limits: LimitOptions,
    file_options: FileOptions,
    as_json: AsJson = False,
) -> None:
    """Replay specimens against a server, and report its speed and its joules."""
    from labwatt.workflows.loadtest import load_test
    from labwatt_loadtest.table import print_results

    notices = Notices(verbose=True)
    test = load_test(file, options, plan, server, route, limits, file_options, notices)
    results = [run.result for run in test.runs]
    if as_json:
        figures = [result.model_dump() for result in results]
        print(json.dumps(figures if options.compare else figures[0], indent=2, ensure_ascii=False))
    else:
        print_results(results)
    if options.html:
        test.write_report(options.html)
        print(f"The report is in {options.html}", file=sys.stderr)
    if test.breaches:
        print(*test.breaches, sep="\n", file=sys.stderr)
        raise typer.Exit(_BREACH_EXIT_STATUS)
