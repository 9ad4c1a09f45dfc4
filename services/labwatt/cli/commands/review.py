"""`labwatt review`"""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labwatt.cli.options import AsJson
from labwatt.cli.tables import print_gaps, print_table
from labwatt.core import formats
from labwatt.core.keywords import keywords_of
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.monitoring import AlarmLimits
from labwatt.files.options import SheetOptions
from labwatt.gateway.audit.settings import LogOptions
from labwatt.workflows.review.options import ReviewOptions

if TYPE_CHECKING:
    from labwatt.evaluation.follow_up import FollowUp
    from labwatt.reports.review import Review, ShadowComparison

EXAMPLE = """
labwatt review cultures.csv --task uti --target Culture --models models --since 2026-07-01
"""
# These differ from 1 and 2, which mean that the review could not be run.
_EXIT_STATUS_BY_VERDICT = {"passed": 0, "alarm": 3, "inconclusive": 4}
_HEADINGS = {
    "auroc": "AUROC",
    "rule_out_sensitivity": "rule-out sensitivity",
    "rule_in_specificity": "rule-in specificity",
    "positive_rate": "positive",
    "refusal_rate": "refused",
    "indeterminate_rate": "indeterminate",
}


def review(
    options: ReviewOptions,
    audit: LogOptions,
    limits: AlarmLimits,
    files: SheetOptions,
    outcomes: Annotated[
        Path | None, typer.Argument(help="Each specimen's id and outcome, if any are known yet.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """See how the answers in the audit log turned out, and whether the inputs have drifted.

    Exits 3 if something is clearly wrong, and 4 if too little is known to judge. The page is
    review-TASK.html, unless --page names another file.
    """
    from labwatt.workflows.review.run import review

    page = options.page or Path(f"review-{options.task}.html")
    keywords = keywords_of(options, audit, limits, files) | {"page": page}
    result = review(outcomes, verbose=True, **keywords)
    if as_json:
        print(json.dumps(result.summary() | {"page": str(page)}, indent=2))
    else:
        _print_review(result)
        print(f"The page is {page}")
    raise typer.Exit(_EXIT_STATUS_BY_VERDICT[result.verdict])


def _print_review(review: "Review") -> None:
    print(f"{review.answered:,} specimens were answered, and {review.matched:,} have an outcome.")
    if review.answered:
        _print_figures(review)
    _print_reasons("Answers not counted", review.left_out)
    _print_reasons("Specimens with no outcome", review.no_outcome)
    _print_reasons("Rows of outcomes not used", review.unused_rows)
    for shadow in review.shadows:
        _print_shadow(shadow)
    print(*review.drift.lines(), sep="\n")
    print_gaps(review.gaps)
    print(f"Verdict: {review.verdict}.")
    for finding in review.findings:
        print(f"  {formats.printable(finding)}")


def _print_figures(review: "Review") -> None:
    names, rows = review.main_figures, []

    def add(label: str, figures: dict[str, Figure], answered: str = "", matched: str = "") -> None:
        rows.append([label, answered, matched, *(_shown(name, figures) for name in names)])

    def add_counted(label: str, each: "FollowUp") -> None:
        add(label, each.figures, formats.count(each.answered), formats.count(each.matched))
        if each.corrected_figures:
            add("  corrected", each.corrected_figures)

    if len(review.models) > 1:
        add_counted("all", review.overall)
    for model in review.models:
        add_counted(model.title, model.follow_up)
        if model.bundle_figures:
            add("  in the bundle", model.bundle_figures)
    if len(review.months) > 1:
        for name, month in review.months.items():
            add_counted(name, month)
    print_table(["", "answered", "matched", *(_HEADINGS.get(name, name) for name in names)], rows)


def _shown(name: str, figures: dict[str, Figure]) -> str:
    if name not in figures:
        return "-"
    return formats.percent(figures[name].value) if name.endswith("_rate") else str(figures[name])


def _print_reasons(heading: str, counts: Counter[str]) -> None:
    if counts:
        reasons = "; ".join(f"{reason}, {count:,}" for reason, count in counts.most_common())
        print(formats.printable(f"{heading}: {reasons}."))


def _print_shadow(shadow: "ShadowComparison") -> None:
    missed = f" It did not score {shadow.not_scored:,} more." if shadow.not_scored else ""
    print(
        f"The shadow version {shadow.version} would change {shadow.changes.total():,} of "
        f"{shadow.specimens:,} answers of version {shadow.live_version}, {shadow.days}.{missed}"
    )
    if shadow.paired is None:
        return
    rows = []
    for name, each in shadow.paired.changes.items():
        values = f"{each.old:.3f}", f"{each.new:.3f}", formats.p_value(each.p_value)
        rows.append([_HEADINGS.get(name, name), *values, shadow.paired.verdict(name)])
    print_table([f"{shadow.paired.specimens:,} with an outcome", "live", "shadow", "p", ""], rows)
    if shadow.is_uneven:
        print("The live answer decided which specimens got an outcome, which tilts these figures.")
