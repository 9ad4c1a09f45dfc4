"""`labwatt verify`"""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from labwatt.cli.files import check_page, sha256_of
from labwatt.cli.labelled import Labelled, answers_of, read_labelled
from labwatt.cli.options import AsJson, SourceOptions, comma_separated
from labwatt.cli.tables import print_table
from labwatt.core.errors import InputError
from labwatt.evaluation.acceptance import Acceptance
from labwatt.evaluation.clusters import allowing_for_patients
from labwatt.files.options import FileOptions
from labwatt.reports.verification import Verification, Verified, figures_of
from labwatt_client import pb, predict_request

# Unlike 1 and 2, which mean that the verification could not be run.
_FAILED_EXIT_STATUS = 3
_TWO_CLASS_FIGURES = {"sensitivity", "specificity", "ppv", "npv"}


def verify(
    file: Annotated[Path, typer.Argument(help="Labelled specimens that training never saw.")],
    task: Annotated[str, typer.Option(help="The task to verify.")],
    target: Annotated[str, typer.Option(help="The column that holds the true outcome.")],
    source: SourceOptions,
    acceptance: Acceptance,
    files: FileOptions,
    version: Annotated[str, typer.Option(help="This version instead of the live one.")] = "",
    only: Annotated[str | None, typer.Option(help="These models, not all routable: M,N.")] = None,
    page: Annotated[
        Path | None, typer.Option(help="The page to sign (default verify-TASK-VERSION.html).")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a version's models on your own specimens. Exits 3 if any misses your limits."""
    with source.connect() as client:
        described = client.task(task, version)
        page = page or Path(f"verify-{task}-{described.version}.html")
        check_page(page)
        if len(described.classes) > 2 and (asked := _TWO_CLASS_FIGURES & acceptance.floors.keys()):
            raise InputError(f"{task} has many classes, so no {min(asked)}: use --min-accuracy.")
        models = _models_to_verify(described, only)
        labelled = read_labelled(file, described, target, files)
        verified = []
        for model in models:
            results: list[pb.Result] = []
            for batch in labelled.batches:
                named = pb.Constraints(model=model.name, allow_trial=True)
                request = predict_request(
                    task, batch, named, version=described.version, request_id="verify"
                )
                results += client.predict(request).results
            answers = answers_of(results, labelled, described.classes)
            figures = allowing_for_patients(answers.figures(), answers, labelled.patients)
            checks = acceptance.checks(
                figures,
                figures_of(model),
                described.floor,
                is_cross_validated="cross-validation" in described.evaluation,
            )
            verified.append(Verified(model, answers, figures, checks))

    verification = Verification(
        described,
        verified,
        _refusals(results, labelled),
        source.server or str(source.models),
        {
            path.name: sha256_of(path)
            for path in (file, files.outcomes)
            if isinstance(path, Path) and path.is_file()
        },
        int((~labelled.has_outcome).sum()),
    )
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(verification.html(), "utf-8")
    (_print_json if as_json else _print)(verification, page)
    if len(verification.accepted) < len(verified):
        raise typer.Exit(_FAILED_EXIT_STATUS)


def _models_to_verify(task: pb.Task, only: str | None) -> list[pb.Model]:
    by_name = {model.name: model for model in task.models}
    names = comma_separated(only) or [model.name for model in task.models if model.meets_floor]
    if not names or not by_name.keys() >= set(names):
        problem = "--only names a model that is not served" if names else "No model is routable"
        raise InputError(f"{problem}: give --only some of {', '.join(by_name)}.")
    return [by_name[n] for n in sorted(dict.fromkeys(names), key=task.default_model.__ne__)]


def _refusals(results: Sequence[pb.Result], labelled: Labelled) -> Counter[tuple[str, str]]:
    """They come from reading the specimens, so every model has the same."""
    return Counter(
        (result.refusal.field, _in_words(result.refusal.code))
        for result, counted in zip(results, labelled.has_outcome, strict=True)
        if counted and result.HasField("refusal")
    )


def _in_words(code: pb.RefusalCode.ValueType) -> str:
    return pb.RefusalCode.Name(code).removeprefix("REFUSAL_CODE_").replace("_", " ").lower()


def _print(verification: Verification, page: Path) -> None:
    task = verification.task
    shares = ["sensitivity", "specificity"] if len(task.classes) == 2 else ["accuracy"]
    rows = [
        [
            each.model.name,
            str(each.figures.get("auroc", "-")),
            f"{each.bundle_figures['auroc'].value:.3f}",
            *(f"{each.figures[name].value:.3f}" for name in (*shares, "refusal_rate")),
            "meets" if each.passed else "FAILS",
        ]
        for each in verification.models
    ]
    left_out = verification.without_outcome
    print(f"{verification.specimens:,} specimens; {left_out:,} more have no outcome.")
    print_table(["model", "AUROC here (95%)", "in bundle", *shares, "refused", ""], rows)
    for each in verification.models:
        for check in each.checks:
            if not check.passed:
                print(f"{each.model.name} fails {check}")
    if 0 < len(accepted := verification.accepted) < len(verification.models):
        promote = f"labwatt promote DIR {task.name} {task.version} --only {','.join(accepted)}"
        print(f"To serve only those that meet the limits:\n  {promote}")
    print(f"The page to sign is {page}")


def _print_json(verification: Verification, page: Path) -> None:
    models = [
        {
            "model": each.model.name,
            "passed": each.passed,
            "failed_checks": [str(check) for check in each.checks if not check.passed],
            "figures": {name: dict(figure) for name, figure in each.figures.items()},
            "bundle_figures": {name: dict(figure) for name, figure in each.bundle_figures.items()},
        }
        for each in verification.models
    ]
    task = verification.task
    summary = {
        "task": task.name,
        "version": task.version,
        "specimens": verification.specimens,
        "without_outcome": verification.without_outcome,
        "page": str(page),
        "models": models,
    }
    print(json.dumps(summary, indent=2))
