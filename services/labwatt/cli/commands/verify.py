"""`labwatt verify`"""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labwatt.cli.options import AsJson
from labwatt.cli.tables import change_cells, print_gaps, print_table
from labwatt.core.formats import printable
from labwatt.core.keywords import keywords_of
from labwatt.evaluation.acceptance import Acceptance
from labwatt.files.options import FileOptions
from labwatt.workflows.options import FieldOptions, SourceOptions, VerifyOptions
from labwatt.workflows.pages import check_page, write_page

if TYPE_CHECKING:
    from labwatt.reports.verdicts import VersionVerdict
    from labwatt.reports.verification import Verification

EXAMPLE = """
labwatt verify october.csv --task uti --target Culture --models models --min-sensitivity 0.8
labwatt verify october.csv --task uti --target Culture --models models --version 2 --against 1
labwatt verify new-smears --task tb --models models --max-false-positives 3
"""
# This differs from 1 and 2, which mean that the verification could not be run.
_FAILED_EXIT_STATUS = 3


def verify(
    file: Annotated[
        Path,
        typer.Argument(
            help="Labelled specimens, or a folder of boxed fields, that training never saw."
        ),
    ],
    options: VerifyOptions,
    source: SourceOptions,
    acceptance: Acceptance,
    files: FileOptions,
    fields: FieldOptions,
    as_json: AsJson = False,
) -> None:
    """Check a version's models on your own specimens. Exits 3 if any misses your limits.

    The page to sign is verify-TASK-VERSION.html, unless --page names another file.
    """
    from labwatt.cli.detector_verification import print_detector_verification
    from labwatt.reports.detector_verification import DetectorVerification
    from labwatt.workflows.verify import verify

    keywords = keywords_of(options, source, acceptance, files, fields)
    verification = verify(file, verbose=True, **keywords)
    gaps = [] if isinstance(verification, DetectorVerification) else verification.gaps
    page = options.page
    if page is None:
        page = Path(f"verify-{options.task}-{verification.task.version}.html")
        check_page(page)
        write_page(page, verification.html())
    if as_json:
        print(json.dumps(verification.summary() | {"page": str(page)}, indent=2))
        print_gaps(gaps, sys.stderr)
    else:
        if isinstance(verification, DetectorVerification):
            print_detector_verification(verification)
        else:
            _print_figures(verification)
            _print_comparisons(verification)
        _print_advice(verification, source.models)
        print_gaps(gaps)
        if gaps and options.max_gap is None:
            print("A gap fails the verification only if you set a limit, such as --max-gap 0.1.")
        for sentence in verification.task.gaps:
            print(f"GAP in training: {printable(sentence)}")
        print(f"The page to sign is {page}")
    if not verification.passed:
        raise typer.Exit(_FAILED_EXIT_STATUS)


def _print_figures(verification: "Verification") -> None:
    is_binary = len(verification.task.classes) == 2
    shares = ["sensitivity", "specificity"] if is_binary else ["accuracy"]
    has_zone = verification.has_zone
    rows = []
    for each in verification.models:
        row = [each.name, str(each.figures.get("auroc", "-"))]
        row.append(f"{each.bundle_figures['auroc'].value:.3f}")
        row += [f"{each.figures[name].value:.3f}" for name in (*shares, "refusal_rate")]
        if has_zone:
            in_zone = each.figures.get("indeterminate_rate")
            row.append(f"{in_zone.value if in_zone else 0:.3f}")
        verdict = "meets" if each.passed else "FAILS"
        row.append(f"{verdict}, with a GAP" if each.performance.gaps else verdict)
        rows.append(row)
    left_out = verification.without_outcome
    others = f"; {left_out:,} more have no outcome" if left_out else ""
    print(f"{verification.specimens:,} specimens{others}.")
    unlabelled = ["refused", "indeterminate"] if has_zone else ["refused"]
    print_table(["model", "AUROC here (95%)", "in bundle", *shares, *unlabelled, ""], rows)
    for each in verification.models:
        if each.answers.has_zone:
            print(
                f"{each.name} rules out at a sensitivity of "
                f"{each.figures['rule_out_sensitivity']}, and rules in at a specificity of "
                f"{each.figures['rule_in_specificity']}."
            )
    if has_zone:
        print("In the table, an indeterminate answer is not a right one.")
    for sentence in verification.missed_class_warnings:
        print(printable(sentence))


def _print_comparisons(verification: "Verification") -> None:
    for each in verification.models:
        if verification.against is None or each.comparison is None:
            continue
        paired = each.comparison
        rows = [
            change_cells(name, change, paired.verdict(name))
            for name, change in paired.changes.items()
        ]
        old, new = verification.against.version, verification.task.version
        print(
            f"{each.name} against {each.compared_with} of version {old}: "
            f"{len(paired.changed_rows):,} of {paired.specimens:,} answers change."
        )
        print_table(["", f"version {old}", f"version {new}", "change (95%)", "p", ""], rows)


def _print_advice(verification: "VersionVerdict[Any]", store: Path | None) -> None:
    for each in verification.models:
        for check in each.failed_checks:
            print(f"{each.name} fails {check}")
    if verification.accepted and not verification.passed:
        task, only = verification.task, ",".join(verification.accepted)
        # A server does not say where its store is.
        words = ["labwatt", "promote", str(store or "DIR"), task.name, task.version, "--only", only]
        print(f"To serve only those that meet the limits:\n  {shlex.join(words)}")
