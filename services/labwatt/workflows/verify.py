"""Checks a version's models on a site's own labelled specimens."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from labwatt.core.errors import InputError
from labwatt.core.keywords import with_keywords
from labwatt.evaluation.acceptance import Acceptance
from labwatt.evaluation.answers import INDETERMINATE, REFUSED, Answers
from labwatt.evaluation.clusters import allowing_for_patients
from labwatt.files.options import FileOptions
from labwatt.files.source import TableLike, TableSource, as_source, checksum_of
from labwatt.reports.verification import Verification, VerifiedModel, figures_of
from labwatt.workflows.inputs.registry import inputs_for
from labwatt.workflows.labelled import Outcomes
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import SourceOptions, VerifyOptions
from labwatt.workflows.pages import check_page, write_page
from labwatt.workflows.tasks import describe_task
from labwatt_client import pb, predict_request

_TWO_CLASS_FIGURES = {"sensitivity", "specificity", "ppv", "npv"}


@with_keywords
def verify(
    table: TableLike,
    options: VerifyOptions,
    source: SourceOptions,
    acceptance: Acceptance,
    files: FileOptions,
    *,
    verbose: bool = False,
) -> Verification:
    """Checks a version's models on labelled specimens that training never saw.

    `table` is a path, or a pandas or polars frame. Say where the models are with `models=` or
    `server=`. A model that misses a limit raises no error: look at `passed`, `accepted` and
    `models` in the result. The page to sign is written only if `page=` names a file.
    `verbose=True` prints the notices, which are also in the result's `notices`.
    """
    check_page(options.page)
    notices, specimens = Notices(verbose), as_source(table)
    with source.connect() as client:
        task = describe_task(client, options.task, options.version, notices)
        _refuse_limits_without_meaning(task, acceptance)
        models = _models_to_verify(task, options.only)
        inputs = inputs_for(task, specimens, files, notices)
        outcomes = inputs.outcomes(options.target)
        batches = list(inputs.batches())
        verified = []
        for model in models:
            named = pb.Constraints(model=model.name, allow_trial=True)
            results: list[pb.Result] = []
            for batch in batches:
                request = predict_request(
                    task.name, batch.specimens, named, version=task.version, request_id="verify"
                )
                results += client.predict(request).results
            results = list(compress(results, outcomes.is_known))
            verified.append(_judge(task, model, results, outcomes, acceptance))

    verification = Verification(
        task=task,
        models=verified,
        # Refusals come from reading the specimens, so the last model's are every model's.
        refusals=_count_refusals(results),
        source=source.server or str(source.models),
        sha256_by_file=_checksums(specimens, files.outcomes),
        without_outcome=int((~outcomes.is_known).sum()),
        notices=notices.texts,
    )
    if options.page:
        write_page(options.page, verification.html())
    return verification


def _refuse_limits_without_meaning(task: pb.Task, acceptance: Acceptance) -> None:
    asked = _TWO_CLASS_FIGURES & acceptance.floors.keys()
    if asked and len(task.classes) > 2:
        raise InputError(f"{task.name} has many classes, so no {min(asked)}: use --min-accuracy.")


def _models_to_verify(task: pb.Task, only: Sequence[str]) -> list[pb.Model]:
    """Returns the named models, or else the routable ones, with the default model first."""
    by_name = {model.name: model for model in task.models}
    names = only or [model.name for model in task.models if model.meets_floor]
    if not names or not by_name.keys() >= set(names):
        problem = "--only names a model that is not served" if names else "No model is routable"
        raise InputError(f"{problem}: give --only some of {', '.join(by_name)}.")
    models = [by_name[name] for name in dict.fromkeys(names)]
    return sorted(models, key=lambda model: model.name != task.default_model)


def _judge(
    task: pb.Task,
    model: pb.Model,
    results: Sequence[pb.Result],
    outcomes: Outcomes,
    acceptance: Acceptance,
) -> VerifiedModel:
    answers = _answers(results, outcomes, task.classes)
    figures = allowing_for_patients(answers.figures(), answers, outcomes.patients)
    checks = acceptance.checks(
        figures,
        figures_of(model),
        task.floor,
        is_cross_validated="cross-validation" in task.evaluation,
    )
    return VerifiedModel(model, answers, figures, checks)


def _answers(results: Sequence[pb.Result], outcomes: Outcomes, classes: Sequence[str]) -> Answers:
    probabilities = np.full((len(results), len(classes)), np.nan)
    called = np.full(len(results), REFUSED)
    index_by_class = {name: index for index, name in enumerate(classes)}
    for row, result in enumerate(results):
        if result.refusal.code == pb.REFUSAL_CODE_INDETERMINATE:
            called[row] = INDETERMINATE
            probabilities[row] = [1 - result.refusal.probability, result.refusal.probability]
        if not result.HasField("prediction"):
            continue
        prediction = result.prediction
        called[row] = index_by_class[prediction.label]
        if len(classes) > 2:
            probabilities[row] = [prediction.class_probabilities[name] for name in classes]
        else:
            probabilities[row] = [1 - prediction.probability, prediction.probability]
    return Answers(outcomes.truth[outcomes.is_known], probabilities, called)


def _count_refusals(results: Sequence[pb.Result]) -> Counter[tuple[str, str]]:
    counts = Counter[tuple[str, str]]()
    for result in results:
        if result.HasField("refusal") and result.refusal.code != pb.REFUSAL_CODE_INDETERMINATE:
            code = pb.RefusalCode.Name(result.refusal.code).removeprefix("REFUSAL_CODE_")
            counts[result.refusal.field, code.replace("_", " ").lower()] += 1
    return counts


def _checksums(*sources: TableSource | None) -> dict[str, str]:
    checksums = {}
    for source in filter(None, sources):
        # A folder has no checksum, and a pipe cannot be read again for one.
        if not isinstance(source, Path) or source.is_file():
            checksums[source.name] = checksum_of(source)
    return checksums
