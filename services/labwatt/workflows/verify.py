"""Checks a version's models on a site's own labelled specimens."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from labwatt.core.errors import InputError
from labwatt.core.keywords import flags_given, with_keywords
from labwatt.evaluation.acceptance import Acceptance, gap_check
from labwatt.evaluation.answers import INDETERMINATE, REFUSED, Answers
from labwatt.evaluation.grouping import Grouping
from labwatt.evaluation.paired import compare_answers
from labwatt.evaluation.performance import Performance
from labwatt.evaluation.subgroups import LEAST_GAP
from labwatt.files.options import FileOptions
from labwatt.files.provenance import Provenance
from labwatt.files.source import TableLike, as_source
from labwatt.reports.detector_verification import DetectorVerification
from labwatt.reports.verdicts import figures_of
from labwatt.reports.verification import Verification, VerifiedModel
from labwatt.workflows.inputs.adapter import InputAdapter
from labwatt.workflows.inputs.registry import adapter_for, inputs_for
from labwatt.workflows.labelled import Outcomes
from labwatt.workflows.models_to_verify import counterpart, models_to_verify, other_version
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import FieldOptions, SourceOptions, VerifyOptions
from labwatt.workflows.pages import check_page, write_page
from labwatt.workflows.tasks import describe_task
from labwatt.workflows.verify_detector import DetectorVerifier
from labwatt_client import pb, predict_request

if TYPE_CHECKING:
    from labwatt.gateway.local import LocalClient
    from labwatt_client import Client

_TWO_CLASS_FIGURES = {"sensitivity", "specificity", "ppv", "npv"}


@with_keywords
def verify(
    table: TableLike,
    options: VerifyOptions,
    source: SourceOptions,
    acceptance: Acceptance,
    files: FileOptions,
    fields: FieldOptions,
    *,
    verbose: bool = False,
) -> Verification | DetectorVerification:
    """Checks a version's models on labelled specimens that training never saw.

    `table` is a path, or a pandas or polars frame. Say where the models are with `models=` or
    `server=`. A model that misses a limit raises no error: look at `passed`, `accepted` and
    `models` in the result, and at `gaps` for the groups of patients in which a model does clearly
    worse. The page to sign is written only if `page=` names a file.
    `verbose=True` prints the notices, which are also in the result's `notices`.

    For a detector, `table` is a folder of annotated fields, and there is no `target`.
    """
    check_page(options.page)
    notices, specimens = Notices(verbose), as_source(table)
    provenance = Provenance.of("verify", [specimens], options, source, acceptance, files, fields)
    with source.connect() as client:
        task = describe_task(client, options.task, options.version, notices)
        if adapter_for(task).is_detector:
            verifier = DetectorVerifier(client, options, fields, acceptance, files, notices)
            return verifier.verify(task, specimens, source.server or str(source.models), provenance)
        _refuse_options_without_meaning(task, options, fields, acceptance)
        models = models_to_verify(task, options.only)
        site = _Site(client, inputs_for(task, specimens, files, notices), options)
        groupings = site.outcomes.details.groupings()
        if options.max_gap is not None and not groupings:
            raise InputError(
                f"--max-gap has no groups to compare, since {specimens} has no column of sex or "
                "age: name their columns with --by."
            )
        other = _other_version(client, site, options) if options.against else None
        verified = [_judge(site, model, other, groupings, options, acceptance) for model in models]

    verification = Verification(
        task=task,
        models=verified,
        against=other.task if other else None,
        ids=site.ids,
        refusals=site.refusals,
        source=source.server or str(source.models),
        provenance=provenance,
        period=site.outcomes.details.period(),
        unused_columns=site.outcomes.unused_columns,
        without_outcome=int((~site.outcomes.is_known).sum()),
        notices=notices.texts,
    )
    if options.page:
        write_page(options.page, verification.html())
    return verification


def _refuse_options_without_meaning(
    task: pb.Task, options: VerifyOptions, fields: FieldOptions, acceptance: Acceptance
) -> None:
    if not options.target:
        raise InputError("--target is missing: name the column that holds the true outcome.")
    if flags := flags_given(fields):
        raise InputError(f"{task.name} is not a detector: leave out {flags[0]}.")
    asked = _TWO_CLASS_FIGURES & acceptance.floors.keys()
    if asked and len(task.classes) > 2:
        raise InputError(f"{task.name} has many classes, so no {min(asked)}: use --min-accuracy.")


class _Site:
    """A site's labelled specimens, read for one version, with that version's answers for them."""

    def __init__(
        self, client: "Client | LocalClient", inputs: InputAdapter, options: VerifyOptions
    ) -> None:
        self.task, self.inputs = inputs.task, inputs
        self.outcomes = inputs.outcomes(options.target, options.by)
        # These two come from reading the specimens, so any model's are every model's.
        self.ids: list[str] = []
        self.refusals = Counter[tuple[str, str]]()
        self._client, self._batches = client, list(inputs.batches())
        self._answers_by_model: dict[str, Answers] = {}

    def answers_of(self, model: str) -> Answers:
        """Returns a model's answers for the specimens that have an outcome, asking only once."""
        if model not in self._answers_by_model:
            task, named = self.task, pb.Constraints(model=model, allow_trial=True)
            results: list[pb.Result] = []
            for batch in self._batches:
                request = predict_request(
                    task.name, batch.specimens, named, version=task.version, request_id="verify"
                )
                results += self._client.predict(request).results
            results = list(compress(results, self.outcomes.is_known))
            self.ids, self.refusals = [each.id for each in results], _count_refusals(results)
            self._answers_by_model[model] = _answers(results, self.outcomes, task, model)
        return self._answers_by_model[model]


def _other_version(client: "Client | LocalClient", site: _Site, options: VerifyOptions) -> _Site:
    """Reads the same specimens for the version that `--against` names, whose fields may differ."""
    task = other_version(client, site.task, options.against)
    if task.kind == site.task.kind and len(task.classes) == len(site.task.classes):
        own, notices = site.inputs, Notices()
        other = _Site(client, inputs_for(task, own.source, own.options, notices), options)
        for text in notices.texts:
            if text not in own.notices.texts:
                own.notices.add(f"For version {task.version}: {text}")
        if np.array_equal(other.outcomes.truth, site.outcomes.truth):
            return other
    raise InputError(
        f"Versions {site.task.version} and {task.version} of {task.name} do not answer the same "
        "question, so they cannot be compared: verify each without --against."
    )


def _judge(
    site: _Site,
    model: pb.Model,
    other: _Site | None,
    groupings: Sequence[Grouping],
    options: VerifyOptions,
    acceptance: Acceptance,
) -> VerifiedModel:
    task, patients, answers = site.task, site.outcomes.patients, site.answers_of(model.name)
    least_gap = LEAST_GAP if options.max_gap is None else min(LEAST_GAP, options.max_gap)
    performance = Performance(answers, task.classes, patients, groupings, least_gap)
    checks = acceptance.checks(
        performance.figures,
        figures_of(model),
        task.floor,
        is_cross_validated="cross-validation" in task.evaluation,
    )
    if options.max_gap is not None:
        checks.append(gap_check([gap.size for gap in performance.gaps], options.max_gap))
    if other is None:
        return VerifiedModel(model=model, performance=performance, checks=checks)
    compared_with = counterpart(model, task, other.task)
    comparison = compare_answers(other.answers_of(compared_with), answers, patients)
    changes = {name: each.change for name, each in comparison.changes.items()}
    checks += acceptance.paired_checks(changes, other.task.version)
    return VerifiedModel(
        model=model,
        performance=performance,
        checks=checks,
        comparison=comparison,
        compared_with=compared_with,
    )


def _answers(
    results: Sequence[pb.Result], outcomes: Outcomes, task: pb.Task, model_name: str
) -> Answers:
    classes, model = task.classes, next(each for each in task.models if each.name == model_name)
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
    zoned = model.HasField("rule_out_cutoff") and model.rule_out_cutoff < model.cutoff
    return Answers(outcomes.truth[outcomes.is_known], probabilities, called, zoned)


def _count_refusals(results: Sequence[pb.Result]) -> Counter[tuple[str, str]]:
    counts = Counter[tuple[str, str]]()
    for result in results:
        if result.HasField("refusal") and result.refusal.code != pb.REFUSAL_CODE_INDETERMINATE:
            code = pb.RefusalCode.Name(result.refusal.code).removeprefix("REFUSAL_CODE_")
            counts[result.refusal.field, code.replace("_", " ").lower()] += 1
    return counts
