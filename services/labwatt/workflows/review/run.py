"""Reviews how a task's answers turned out."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np

from labwatt.bundle.live import Standing
from labwatt.bundle.store import Store
from labwatt.core.errors import BundleError, InputError, NotFoundError
from labwatt.core.keywords import with_keywords
from labwatt.evaluation.grouping import Grouping
from labwatt.evaluation.monitoring import AlarmLimits
from labwatt.evaluation.performance import Performance
from labwatt.evaluation.subgroups import LEAST_GAP
from labwatt.files.dataset import NO_OUTCOME
from labwatt.files.options import SheetOptions
from labwatt.files.provenance import Provenance
from labwatt.files.sheet import Sheet
from labwatt.files.source import TableLike, TableSource, as_source
from labwatt.gateway.audit.history import CallHistory
from labwatt.gateway.audit.settings import LogOptions
from labwatt.gateway.purpose import Purpose
from labwatt.lab.names import listed
from labwatt.reports.drift import DriftReport
from labwatt.reports.review import Review, ReviewSources, ReviewVerdict
from labwatt.reports.review_reasons import LeftOut
from labwatt.workflows.drift import find_drift
from labwatt.workflows.notices import Notices
from labwatt.workflows.pages import check_page, write_page
from labwatt.workflows.review import findings
from labwatt.workflows.review.coverage import coverage_doubt, coverage_notice, scored_by_day
from labwatt.workflows.review.ids import release_memory
from labwatt.workflows.review.logged import gather
from labwatt.workflows.review.matching import Matching, match_outcomes
from labwatt.workflows.review.models import latest_bundle, review_models
from labwatt.workflows.review.options import ReviewOptions
from labwatt.workflows.review.outcomes import open_outcomes, read_outcomes
from labwatt.workflows.review.period import Period
from labwatt.workflows.review.question import question_of
from labwatt.workflows.review.shadows import compare_shadows
from labwatt.workflows.review.specimens import Specimens, last_answers


@with_keywords
def review(
    outcomes: TableLike | None = None,
    *,
    options: ReviewOptions,
    audit: LogOptions,
    limits: AlarmLimits,
    files: SheetOptions,
    verbose: bool = False,
) -> Review:
    """Joins the answers in the audit log to the outcomes that came later.

    `outcomes` is a path, or a pandas or polars frame, with each specimen's id and outcome. Without
    it, only drift, refusals and shadow versions are reviewed. A bad finding raises no error: look
    at `verdict`, `findings` and `figures` in the result. The page is written only if `page=` names
    a file. `verbose=True` prints the notices, which are also in the result's `notices`.
    """
    check_page(options.page)
    if (outcomes is None) != (options.target is None):
        raise InputError("A table of outcomes and --target go together: give both, or neither.")
    if outcomes is None and (limits.floors or options.by or options.max_gap is not None):
        raise InputError("Limits and groups need outcomes: give a table of them, and --target.")
    source = None if outcomes is None else as_source(outcomes)
    result = _review(source, options, audit, limits, files, Notices(verbose))
    if options.page:
        write_page(options.page, result.html())
    return result


def _review(
    source: TableSource | None,
    options: ReviewOptions,
    audit: LogOptions,
    limits: AlarmLimits,
    sheet_options: SheetOptions,
    notices: Notices,
) -> Review:
    task, store, target = options.task, Store(options.models), options.target or ""
    period = Period.of(options.since, options.until, options.timezone)
    # The store and the table are opened first, so that a mistake shows before a long log is read.
    unpromoted, shadow_version = _standings(store, task)
    sheet = open_outcomes(source, sheet_options, target) if source else None

    records = options, audit, limits, sheet_options
    provenance = Provenance.of("review", [source] if source else [], *records)

    history = CallHistory(audit.folder, audit.audit_key_file or ())
    log = gather(history.calls(task), period, unpromoted)
    scored = scored_by_day(log)
    question = question_of(latest_bundle(store, task, log).manifest, target)
    specimens = last_answers(log, question, options.silent_trial)
    log, rows = specimens.log, specimens.rows
    release_memory()

    matching, groupings = _outcomes(specimens, sheet, options, sheet_options.id, notices)
    release_memory()
    overall = specimens.follow_up(rows, matching.truth)
    least_gap = LEAST_GAP if options.max_gap is None else min(LEAST_GAP, options.max_gap)
    performance = Performance(
        overall.matched_answers(), question.classes, None, groupings, least_gap
    )
    models = review_models(specimens, overall, store, task, limits)
    shadows = compare_shadows(specimens, overall, period, notices)
    if shadow_version and shadow_version not in log.versions_of(log.shadow):
        notices.add(
            f"The shadow version {shadow_version} has no answers in this period: if it should "
            "have, see in `labwatt status` whether they still wait, or were dropped."
        )
    drift = find_drift(store, task, audit.folder, period.since, period.until)
    if uncounted := coverage_notice(drift, scored):
        drift = replace(drift, problems=[*drift.problems, uncounted])

    files = findings.files_of_period(history, period)
    for notice in findings.about_the_log(history, files):
        notices.add(notice)
    for notice in findings.about_the_answers(specimens.left_out, overall, question.classes, models):
        notices.add(notice)
    for notice in findings.about_request_ids(log.tests_by_request_id):
        notices.add(notice)
    alarms = findings.alarms(models, drift, files)
    alarms += findings.gap_alarms(performance, options.max_gap)
    doubts = []
    if not overall.answered:
        doubts.append(
            f"{audit.folder} has no answer of {task} to count in this period: check --audit-dir, "
            "the period, and what is left out."
        )
    elif sheet:
        doubts = findings.doubts(specimens, overall, models, matching, limits)
    elif doubt := coverage_doubt(drift, scored):
        doubts = [doubt]
    verdict, grounds = _verdict(alarms, doubts, performance, drift)

    month_names, month_of = period.months_of(rows.epoch_seconds)
    return Review(
        task=task,
        classes=question.classes,
        verdict=verdict,
        findings=grounds,
        overall=overall,
        performance=performance,
        months={name: overall.take(month_of == index) for index, name in enumerate(month_names)},
        versions={
            version: overall.take(log.is_of_version(rows, version))
            for version in log.versions_of(rows)
        },
        models=models,
        shadows=shadows,
        drift=drift,
        left_out=_left_out(specimens),
        no_outcome=matching.no_outcome,
        unused_rows=matching.unused_rows,
        sources=ReviewSources(
            store=str(store.root),
            audit_folder=str(audit.folder),
            audit_files=len(history.files),
            provenance=provenance,
            since=period.since,
            until=period.until,
            timezone=period.zone_name,
        ),
        notices=notices.texts,
    )


def _outcomes(
    specimens: Specimens,
    sheet: Sheet | None,
    options: ReviewOptions,
    named_id: str | None,
    notices: Notices,
) -> tuple[Matching, list[Grouping]]:
    """Returns each specimen's outcome, and the groups of those that have one."""
    if sheet is None:
        unknown = np.full(len(specimens.rows), NO_OUTCOME)
        return Matching(unknown, np.zeros(0, int), Counter(), Counter()), []
    table = read_outcomes(sheet, options, named_id, specimens.question.id_heading)
    if options.max_gap is not None and not table.groups:
        raise InputError(
            f"--max-gap needs groups, and {sheet.name} has no sex or age: name a column with --by."
        )
    for notice in filter(None, [*sheet.notices, specimens.question.remark]):
        notices.add(notice)
    release_memory()
    matching = match_outcomes(specimens, table, notices)
    return matching, table.groupings(matching.used_rows) if len(matching.used_rows) else []


def _standings(store: Store, task: str) -> tuple[set[str], str | None]:
    """Returns the versions that have never been live, and the present shadow if there is one.

    Raises if the store lacks the task.
    """
    versions = store.versions(task)
    with suppress(NotFoundError, BundleError):
        live = store.promotions(task)
        unpromoted = {each for each in versions if live.standing_of(each) is Standing.NOT_PROMOTED}
        return unpromoted, live.shadow_version
    return set(), None


def _left_out(specimens: Specimens) -> Counter[str]:
    """Counts each of the task's answers in the log that is not a specimen's last for care."""
    log = specimens.log
    others = {Purpose.SHADOW.value: len(log.shadow), "outside the period": log.answers_outside}
    others[LeftOut.REFUSED_BY_CALLER] = log.refused_by_callers
    return specimens.left_out + log.other_purposes + Counter(others)


def _verdict(
    alarms: list[str], doubts: list[str], performance: Performance, drift: DriftReport
) -> tuple[ReviewVerdict, list[str]]:
    if alarms:
        return ReviewVerdict.ALARM, alarms + doubts
    if doubts:
        return ReviewVerdict.INCONCLUSIVE, doubts
    grounds = ["No figure is clearly worse than its limit or the bundle's."]
    if not len(performance.answers.truth):
        grounds = ["No outcomes were given, so accuracy is not judged."]
    if drift.drifted_fields:
        grounds.append(f"The values sent for {listed(drift.drifted_fields)} drifted for a time.")
    elif not any(version.is_judged for version in drift.versions):
        grounds.append("Drift is not judged.")
    if performance.gaps:
        grounds.append("There is a gap between groups, which only a --max-gap makes an alarm.")
    return ReviewVerdict.PASSED, grounds
