"""How every training ends: its models are profiled, reported on, and stored as a new version."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from labwatt.bundle.bundle import Bundle
from labwatt.bundle.draft import Draft
from labwatt.core.errors import InputError
from labwatt.files.provenance import Provenance
from labwatt.training.findings import TrainingFindings
from labwatt.training.job import TrainingJob
from labwatt.training.profiling import Profiling, measure

AnyFindings = TypeVar("AnyFindings", bound=TrainingFindings)


@dataclass(frozen=True)
class PendingVersion:
    """A version that is about to be stored, with what every report says of it."""

    draft: Draft
    # Unlike the draft's profile, this also covers the models that are not saved.
    profiling: Profiling
    notices: Sequence[str]
    quick: bool
    provenance: Provenance

    @property
    def sha256_by_model(self) -> dict[str, str]:
        """The checksum of each model's graph, which the version's manifest also gives."""
        models = self.draft.models
        return {model.card.name: hashlib.sha256(model.graph).hexdigest() for model in models}


def publish(
    job: TrainingJob,
    findings: AnyFindings,
    render_report: Callable[[AnyFindings, PendingVersion], str],
) -> Bundle:
    """Adds the findings' models to the job's store, and returns the new version.

    The version appears whole or not at all.
    """
    quick = job.options.quick
    every_model = [*findings.models, *findings.unsaved_models]
    profiling = measure(every_model, findings.spec, job.energy, job, quick=quick)
    costs = {model.card.name: profiling.profile.costs[model.card.name] for model in findings.models}
    draft = Draft(
        task=job.options.task,
        spec=findings.spec,
        models=findings.models,
        profile=profiling.profile.model_copy(update={"costs": costs}),
        floor=findings.floor,
        evaluation=findings.evaluation,
    )
    draft = replace(draft, gaps=findings.gaps(draft.default_model))
    for warning in findings.warnings(draft.default_model):
        job.notice(warning, in_report=False)

    job.step("Writing the report")
    pending = PendingVersion(draft, profiling, job.report_notices, quick, job.provenance)
    report = render_report(findings, pending)
    try:
        return job.store.add(draft, report, findings.attachments)
    except OSError as error:
        raise InputError(
            f"The new version cannot be written to {job.store.root} ({error.strerror}): "
            "make room there or choose another --out, and train again."
        ) from error
