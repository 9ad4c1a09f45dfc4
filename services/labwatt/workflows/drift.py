"""Finds how the values sent to a task have drifted from training's, for `review`."""

from collections import Counter
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

from labwatt.bundle.bundle import BundleId
from labwatt.bundle.store import Store
from labwatt.core.errors import LabwattError
from labwatt.evaluation.drift.episodes import find_episodes
from labwatt.evaluation.drift.rule import WINDOW_DAYS, DailyShares
from labwatt.evaluation.drift.shares import WatchList
from labwatt.gateway.drift.counter import FEWEST_SAVED
from labwatt.gateway.drift.files import VersionCounts, count_files, read_counts
from labwatt.gateway.kinds.registry import kind_for
from labwatt.lab.names import listed
from labwatt.lab.schema import Field
from labwatt.reports.drift import DriftReport, VersionDrift

_LOOK_BACK = timedelta(WINDOW_DAYS[-1] - 1)


def find_drift(
    store: Store,
    task: str,
    audit_folder: Path,
    since: date | None = None,
    until: date | None = None,
) -> DriftReport:
    """Judges each version of a task by the counts that gateways kept beside the audit log.

    The period is of days in UTC, and includes both ends. Counts that are absent or cannot be used
    are no error: the report's notices say so.
    """
    if not _is_watched(store, task):
        notice = "Drift is not judged: only a table task has counts, and this has series or images."
        return DriftReport([], [notice], Counter(), is_watched=False)
    # The weeks before the period are read too, so that each day is judged as the alerts judged it.
    since = max(since or date.min, date.min + _LOOK_BACK)
    try:
        # Replicas' folders may have been gathered below this one. A copied file counts once.
        path_by_name = {}
        below = sorted(each.parent for each in audit_folder.glob("*/**/drift") if each.is_dir())
        for folder in (*below, audit_folder):
            for path in count_files(folder, task, since - _LOOK_BACK, until or date.max):
                path_by_name[path.name] = path
    except OSError as error:
        problem = f"{error.filename} cannot be read ({error.strerror}): check its permissions."
        return DriftReport([], [problem], Counter())
    counts_by_bundle, notices = _add_up(store, sorted(path_by_name.values()))
    versions, specimens_by_day = [], Counter[date]()
    for bundle, counts in counts_by_bundle.items():
        specimens_by_day.update(counts.specimens_by_day)
        specimens = {day: n for day, n in counts.specimens_by_day.items() if day >= since}
        if specimens:
            daily = DailyShares.of(WatchList(counts.fields), counts.counts_by_day)
            episodes = find_episodes(daily, since)
            versions.append(VersionDrift(bundle.version, counts.fields, specimens, daily, episodes))
            if thin := counts.thinly_counted():
                notices.append(
                    f"Most values of {listed(thin, 5)} were not counted for version "
                    f"{bundle.version}, so their drift may not show. A process counts a field "
                    f"once it has {FEWEST_SAVED} values: use a server, and restart it less often."
                )
    if not versions and not notices:
        notices.append("No values were counted in this period, so drift is not judged.")
    versions.sort(key=lambda each: int(each.version))
    return DriftReport(versions, notices, specimens_by_day)


def _is_watched(store: Store, task: str) -> bool:
    """Returns False if the live version is known to be of a kind that has no counts."""
    with suppress(LabwattError):
        live = store.bundle(task, store.live(task).version)
        return bool(kind_for(live.manifest.spec).drift_fields)
    return True


def _add_up(store: Store, paths: list[Path]) -> tuple[dict[BundleId, VersionCounts], list[str]]:
    """Returns each version's counts, and notices of the files that could not be used."""
    by_bundle: dict[BundleId, VersionCounts] = {}
    unusable = []
    for path in paths:
        counted = read_counts(path)
        if counted is None:
            unusable.append(path.name)
            continue
        if counted.bundle not in by_bundle:
            by_bundle[counted.bundle] = VersionCounts(_fields_of(store, counted.bundle))
        counts = by_bundle[counted.bundle]
        if counts.fields and not counts.add(counted):
            unusable.append(path.name)
    notices = []
    if unusable:
        notices.append(
            f"The counts in {listed(unusable, 3)} are left out, because they are unreadable, "
            "damaged or from a later release: restore them, or upgrade labwatt."
        )
    for bundle, counts in by_bundle.items():
        if not counts.fields:
            notices.append(
                f"Drift cannot be judged for version {bundle.version}, because the store lacks "
                "the bundle that answered: copy it back, or name its store with --models."
            )
    return by_bundle, notices


def _fields_of(store: Store, wanted: BundleId) -> tuple[Field, ...]:
    """Returns the fields of the very bundle that was counted for, or none if it is gone."""
    try:
        bundle = store.bundle(wanted.task, wanted.version)
    except LabwattError:
        return ()
    return kind_for(bundle.manifest.spec).drift_fields if bundle.id == wanted else ()
