"""Sets each model's answers beside its bundle, and checks them against the limits."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from labwatt.bundle.bundle import Bundle
from labwatt.bundle.store import Store
from labwatt.core.arrays import Flags, Floats
from labwatt.core.errors import BundleError, NotFoundError
from labwatt.evaluation.acceptance import Check
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.follow_up import FollowUp
from labwatt.evaluation.monitoring import FEWEST_SPECIMENS, AlarmLimits
from labwatt.gateway.audit.history import Answerer
from labwatt.reports.review import ReviewedModel
from labwatt.workflows.review.logged import PeriodLog
from labwatt.workflows.review.period import DAY_SECONDS
from labwatt.workflows.review.specimens import Specimens

_RECENT_DAYS = 30


def bundle_that_answered(store: Store, task: str, answerer: Answerer) -> Bundle | None:
    """Returns None if the version is gone or damaged, or was trained again under its number."""
    with suppress(NotFoundError, BundleError):
        bundle = store.bundle(task, answerer.version)
        if bundle.id.sha256 == answerer.bundle_sha256:
            return bundle
    return None


def latest_bundle(store: Store, task: str, log: PeriodLog) -> Bundle:
    """Returns the bundle whose classes the review counts in: the last to answer, if it is there."""
    last_seconds = np.full(len(log.replies), -np.inf)
    np.maximum.at(last_seconds, log.care.reply_codes, log.care.epoch_seconds)
    latest_first = [log.replies[code] for code in np.argsort(-last_seconds)]
    for answerer in dict.fromkeys(each.answerer for each in latest_first if not each.is_shadow):
        if bundle := bundle_that_answered(store, task, answerer):
            return bundle
    versions = store.versions(task)
    if not versions:
        raise NotFoundError(f"{store.root} has no version of {task}: restore one.")
    return store.bundle(task, versions[-1])


def review_models(
    specimens: Specimens, overall: FollowUp, store: Store, task: str, limits: AlarmLimits
) -> list[ReviewedModel]:
    """Returns each model that gave a last answer, from the oldest version."""
    rows, replies = specimens.rows, specimens.log.replies
    codes_by_model: dict[Answerer, list[int]] = {}
    for code in np.unique(rows.reply_codes).tolist():
        # A detector's caller may choose the threshold, which makes it no other model.
        codes_by_model.setdefault(replies[code].answerer._replace(cutoff=None), []).append(code)

    models = []
    for answerer, codes in codes_by_model.items():
        own = np.isin(rows.reply_codes, codes)
        follow_up, bundle = overall.take(own), bundle_that_answered(store, task, answerer)
        standard = _Standard(bundle if specimens.question.is_comparable else None, answerer, limits)
        checks = standard.checks(follow_up)
        recent = follow_up.take(_recent(follow_up.has_outcome, rows.epoch_seconds[own]))
        failed = {check.figure for check in checks if not check.passed}
        recent_checks = [
            replace(check, figure=f"{check.figure} in its last {_RECENT_DAYS} days with outcomes")
            for check in standard.checks(recent)
            if check.figure not in failed
        ]
        models.append(
            ReviewedModel(
                answerer.version,
                answerer.model,
                follow_up,
                is_in_store=bundle is not None,
                bundle_figures=standard.figures,
                checks=checks,
                recent_checks=recent_checks,
                is_blind=follow_up.is_blind or recent.is_blind,
            )
        )
    versions = specimens.log.versions_of(rows)
    return sorted(models, key=lambda model: (versions.index(model.version), model.name))


def _recent(has_outcome: Flags, epoch_seconds: Floats) -> Flags:
    """Returns the answers from a month before the last that has an outcome, or else the last."""
    last = epoch_seconds[has_outcome].max() if has_outcome.any() else epoch_seconds.max()
    return np.asarray(epoch_seconds > last - _RECENT_DAYS * DAY_SECONDS)


class _Standard:
    """What one model is held to: the site's limits, and its bundle's figures and floor."""

    def __init__(self, bundle: Bundle | None, answerer: Answerer, limits: AlarmLimits) -> None:
        self._limits = limits
        self.figures: dict[str, Figure] = {}
        self._auroc_floor: float | None = None
        self._is_cross_validated = False
        if bundle and answerer.model in bundle.cards:
            self.figures = bundle.cards[answerer.model].figures
            self._auroc_floor = bundle.manifest.floor.min_value
            self._is_cross_validated = "cross-validation" in bundle.manifest.evaluation

    def checks(self, follow_up: FollowUp) -> list[Check]:
        figures = {}
        for name, figure in follow_up.fair_figures.items():
            if follow_up.specimens_behind(name) >= FEWEST_SPECIMENS:
                figures[name] = figure
        return self._limits.alarms(
            figures, self.figures, self._auroc_floor, is_cross_validated=self._is_cross_validated
        )
