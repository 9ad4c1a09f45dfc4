"""Puts into sentences what is clearly wrong, what cannot be judged, and what a reader must know."""

from collections import Counter
from datetime import date

from labwatt.evaluation.acceptance import gap_check
from labwatt.evaluation.answers import answer_names
from labwatt.evaluation.follow_up import FollowUp
from labwatt.evaluation.monitoring import FEWEST_SPECIMENS, AlarmLimits
from labwatt.evaluation.performance import Performance
from labwatt.gateway.audit.history import CallHistory, FileRead
from labwatt.lab.names import listed, quoted
from labwatt.reports.drift import DriftReport
from labwatt.reports.review import ReviewedModel
from labwatt.reports.review_reasons import LeftOut, NoOutcome, UnusedRow
from labwatt.workflows.review.matching import Matching
from labwatt.workflows.review.period import SPECIMEN_DAYS, SPECIMEN_SECONDS, Period
from labwatt.workflows.review.specimens import Specimens

# If faults in the data cost more than this share of the specimens, the rest may not be typical.
_MOST_LOST_SHARE = 0.2
_ADVICE_BY_REASON = {
    LeftOut.NO_ID: "Answers with no specimen id are left out ({count:,}): have callers send one.",
    LeftOut.ROW_NUMBER: (
        "Answers whose ids only number the rows of several files are left out ({count:,}): give "
        "`predict` a column of accession numbers with --id."
    ),
    LeftOut.SHARED_NAME: (
        "Answers for image names that got different answers are left out ({count:,}): give each "
        "image a name of its own."
    ),
    LeftOut.OTHER_CLASSES: (
        "Answers of versions with other classes than the latest's are left out ({count:,}): review "
        "their period apart, with --until."
    ),
}


def alarms(models: list[ReviewedModel], drift: DriftReport, files: list[FileRead]) -> list[str]:
    """Returns what is clearly wrong."""
    found = []
    for model in models:
        for check in model.failed_checks:
            found.append(f"Version {model.version}, {model.name}, fails on {check}")
    if drift.is_drifting:
        found.append(f"The values sent for {listed(drift.drifting_fields)} have drifted.")
    if changed := [file for file in files if file.changed_lines]:
        found.append(
            "Lines of the audit log are not as they were written, and are left out "
            f"({sum(len(file.changed_lines) for file in changed):,}, from line "
            f"{changed[0].changed_lines[0]} of {changed[0].check.path}): "
            "run `labwatt audit --check`."
        )
    return found


def gap_alarms(performance: Performance, max_gap: float | None) -> list[str]:
    """Returns the gaps between groups that reach the site's limit, if it has set one."""
    if max_gap is None:
        return []
    return [f"The {gap}." for gap in performance.gaps if not gap_check([gap.size], max_gap).passed]


def doubts(
    specimens: Specimens,
    overall: FollowUp,
    models: list[ReviewedModel],
    matching: Matching,
    limits: AlarmLimits,
) -> list[str]:
    """Returns the reasons for which the outcomes could not have shown a fault."""
    if not overall.matched:
        return [
            "No answer has an outcome: check that the table is of this period, and that --id "
            "names the ids that were sent with the specimens."
        ]
    found = []
    if problem := _why_not_judged(specimens, overall, models, limits):
        found.append(problem)

    lost = sum(specimens.left_out[reason] for reason in _ADVICE_BY_REASON)
    total = overall.answered + lost
    lost += matching.no_outcome[NoOutcome.CONFLICT] + matching.no_outcome[NoOutcome.REUSED_ID]
    lost += matching.unused_rows[UnusedRow.DAMAGED_ID]
    if lost > _MOST_LOST_SHARE * total:
        found.append(
            f"Faults in the data leave out {min(lost, total):,} of {total:,} answers, so the rest "
            "may not be typical: see the notices."
        )
    times = specimens.rows.epoch_seconds
    if times.max() - times[overall.has_outcome].max() > SPECIMEN_SECONDS:
        found.append(
            f"No answer of the last {SPECIMEN_DAYS} days has an outcome: export the outcomes "
            "again, or end the period earlier with --until."
        )
    return found


def _why_not_judged(
    specimens: Specimens, overall: FollowUp, models: list[ReviewedModel], limits: AlarmLimits
) -> str | None:
    needed = ("sensitivity", "specificity") if overall.class_count == 2 else ("accuracy",)
    if overall.is_blind or any(model.is_blind for model in models):
        return (
            f"Some answers get no outcomes, so {' and '.join(needed)} cannot be known: "
            "confirm a random sample of every answer."
        )
    if min(map(overall.specimens_behind, needed)) < FEWEST_SPECIMENS:
        sizes = zip(specimens.question.classes, overall.confusion.sum(axis=1), strict=True)
        counted = ", ".join(f"{size:,} {quoted(name)}" for name, size in sizes)
        of_each = " of each class" if overall.class_count == 2 else ""
        return (
            f"The outcomes are too few ({counted}), since it takes {FEWEST_SPECIMENS}{of_each}: "
            "review a longer period, with a table that lists every outcome."
        )
    checked = {check.figure for model in models for check in model.checks}
    if unchecked := sorted(limits.floors.keys() - checked):
        return f"These answers cannot be held to --min-{unchecked[0]}: leave that limit out."
    if not limits.floors and checked.isdisjoint(needed):
        return (
            "No model has both enough outcomes and figures in the store to compare them with: "
            f"review a longer period, or set a limit such as --min-{needed[0]}."
        )
    return None


def files_of_period(history: CallHistory, period: Period) -> list[FileRead]:
    """Returns the files that were being written in the period. Others' faults do not bear on it."""
    start, end = period.epoch_seconds
    return [
        file
        for file in history.files
        if file.last_epoch_seconds >= start and file.first_epoch_seconds <= end
    ]


def about_the_log(history: CallHistory, files: list[FileRead]) -> list[str]:
    """Returns notices of what could not be read, and of what could not be checked."""
    notices = []
    if torn := [file for file in files if file.torn_lines]:
        notices.append(
            "Lines of the audit log are cut short or unreadable, and are left out "
            f"({sum(len(file.torn_lines) for file in torn):,}, from line {torn[0].torn_lines[0]} "
            f"of {torn[0].check.path})."
        )
    if packed := history.packed_files():
        notices.append(
            f"These files are not read: {listed((path.name for path in packed), 3)}. Unpack them "
            "if they are of this period."
        )
    if unchained := sum(not file.check.is_chained for file in files):
        notices.append(
            f"Audit files of the first release ({unchained:,}) have no chain, so a change to them "
            "would not show."
        )
    if keys := sorted({key for file in files for key in file.check.missing_keys}):
        notices.append(
            f"The audit log's seals are not checked: give the keys {listed(keys)} with "
            "--audit-key-file."
        )
    return notices


def about_request_ids(tests: dict[str, Counter[date]]) -> list[str]:
    """Returns a notice for each request id that marks a test, since a caller may use it unaware."""
    notices = []
    for request_id, by_day in tests.items():
        days = f"on {min(by_day)}"
        if len(by_day) > 1:
            days = f"on {len(by_day):,} days from {min(by_day)} to {max(by_day)}"
        notices.append(
            f"Answers with the request id {quoted(request_id)} are left out as those of `labwatt "
            f"{request_id}` ({by_day.total():,}, {days}): a caller for patients must not send it."
        )
    return notices


def about_the_answers(
    left_out: Counter[str], overall: FollowUp, classes: tuple[str, ...], models: list[ReviewedModel]
) -> list[str]:
    """Returns notices of answers that a fault leaves out, and of figures that may mislead."""
    notices = []
    for reason, advice in _ADVICE_BY_REASON.items():
        if left_out[reason]:
            notices.append(advice.format(count=left_out[reason]))
    if count := left_out[LeftOut.SILENT_TRIAL]:
        notices.append(
            f"Answers of a silent trial are left out ({count:,}): count them with --silent-trial."
        )
    for version in dict.fromkeys(model.version for model in models if not model.is_in_store):
        notices.append(
            f"The store no longer has the version {version} that answered, so its answers are "
            "counted but not compared with its bundle."
        )
    if overall.is_uneven:
        names = answer_names(classes)
        shares = {names[answer]: each.value for answer, each in overall.followed_shares.items()}
        least, *_, most = sorted(shares, key=shares.__getitem__)
        advice = "the corrected figures" if overall.corrected_figures else "the predictive values"
        notices.append(
            f"Follow-up is uneven: {shares[most]:.0%} of the answers {quoted(most)} have an "
            f"outcome, but {shares[least]:.0%} of the answers {quoted(least)}. That biases the "
            f"figures as counted, so go by {advice}."
        )
    return notices
