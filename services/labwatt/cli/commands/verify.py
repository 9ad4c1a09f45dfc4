"""`labwatt verify`"""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labwatt.cli.options import AsJson
from labwatt.cli.tables import print_table
from labwatt.core.keywords import keywords_of
from labwatt.evaluation.acceptance import Acceptance
from labwatt.files.options import FileOptions
from labwatt.workflows.options import SourceOptions, VerifyOptions
from labwatt.workflows.pages import check_page, write_page

if TYPE_CHECKING:
    from labwatt.reports.verification import Verification

EXAMPLE = """
labwatt verify october.csv --task uti --target Culture --models models --min-sensitivity 0.8
"""
# This differs from 1 and 2, which mean that the verification could not be run.
_FAILED_EXIT_STATUS = 3


def verify(
    file: Annotated[Path, typer.Argument(help="Labelled specimens that training never saw.")],
    options: VerifyOptions,
    source: SourceOptions,
    acceptance: Acceptance,
    files: FileOptions,
    as_json: AsJson = False,
) -> None:
    """Check a version's models on your own specimens. Exits 3 if any misses your limits.

    The page to sign is verify-TASK-VERSION.html, unless --page names another file.
    """
    from labwatt.workflows.verify import verify

    verification = verify(file, verbose=True, **keywords_of(options, source, acceptance, files))
    page = options.page
    if page is None:
        page = Path(f"verify-{options.task}-{verification.task.version}.html")
        check_page(page)
        write_page(page, verification.html())
    if as_json:
        print(json.dumps(verification.summary() | {"page": str(page)}, indent=2))
    else:
        _print_figures(verification)
        _print_advice(verification, source.models)
        print(f"The page to sign is {page}")
    if not verification.passed:
        raise typer.Exit(_FAILED_EXIT_STATUS)


def _print_figures(verification: "Verification") -> None:
    is_binary = len(verification.task.classes) == 2
    shares = ["sensitivity", "specificity"] if is_binary else ["accuracy"]
    rows = []
    for each in verification.models:
        row = [each.name, str(each.figures.get("auroc", "-"))]
        row.append(f"{each.bundle_figures['auroc'].value:.3f}")
        row += [f"{each.figures[name].value:.3f}" for name in (*shares, "refusal_rate")]
        row.append("meets" if each.passed else "FAILS")
        rows.append(row)
    left_out = verification.without_outcome
    others = f"; {left_out:,} more have no outcome" if left_out else ""
    print(f"{verification.specimens:,} specimens{others}.")
    print_table(["model", "AUROC here (95%)", "in bundle", *shares, "refused", ""], rows)


def _print_advice(verification: "Verification", store: Path | None) -> None:
    for each in verification.models:
        for check in each.failed_checks:
            print(f"{each.name} fails {check}")
    if verification.accepted and not verification.passed:
        task, only = verification.task, ",".join(verification.accepted)
        # A server does not say where its store is.
        words = ["labwatt", "promote", str(store or "DIR"), task.name, task.version, "--only", only]
        print(f"To serve only those that meet the limits:\n  {shlex.join(words)}")
