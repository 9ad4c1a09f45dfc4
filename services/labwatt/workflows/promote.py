"""Makes a version of a task live, unless that would break its callers, or makes it the shadow."""

from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from os import PathLike

from labwatt.bundle import files
from labwatt.bundle.live import Live
from labwatt.bundle.series import SeriesSpec
from labwatt.bundle.store import LIVE, Store
from labwatt.bundle.table import TableSpec
from labwatt.core.errors import BundleError, InputError, LabwattError, NotFoundError
from labwatt.core.keywords import with_keywords
from labwatt.core.paths import expand_home
from labwatt.gateway.compatibility import breaking_changes, changed_meanings
from labwatt.gateway.version import ServedVersion, ServingPlan
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import PromoteOptions
from labwatt_client import pb

_CHANGES_NAMED = 5
_NO_SHADOW = "none"


@dataclass(frozen=True, repr=False)
class Promotion:
    """What a promotion changed, or in a dry run would change."""

    task: str
    # The version that is live afterwards.
    version: str
    # The version that was live, if it could be read, and the one that was named, as the new live
    # version or as the shadow. Ending a shadow compares no versions.
    old: pb.Task | None
    new: pb.Task | None
    # The live version's models that are served, if there is a limit on them.
    only: tuple[str, ...] | None
    # The versions that this promotion took out of service.
    rolled_back: tuple[str, ...]
    # The earlier versions that still answer calls that pin them.
    superseded: tuple[str, ...]
    # The version that is the shadow afterwards, and the one that no longer is.
    shadow: str | None
    ended_shadow: str | None
    dry_run: bool
    notices: list[str]

    def __repr__(self) -> str:
        lines = ["This is a dry run, and nothing was changed. Otherwise:"] if self.dry_run else []
        limit = f", with only {', '.join(self.only)}" if self.only else ""
        lines.append(f"Version {self.version} of {self.task} {self._is} live{limit}.")
        for version in self.rolled_back:
            answers = "answer" if self.dry_run else "now answers"
            lines.append(
                f"Version {version} {self._is} rolled back, and {answers} only in a trial."
            )
        if self.ended_shadow:
            lines.append(f"The shadow of version {self.ended_shadow} {self._is} ended.")
        if self.shadow:
            lines.append(
                f"Version {self.shadow} {self._is} the shadow, whose answers reach only the "
                "audit log."
            )
        if self.superseded:
            versions = ", ".join(f"version {version}" for version in self.superseded)
            lines.append(f"Superseded, but still answering calls that pin them: {versions}.")
        return "\n".join(lines)

    @property
    def _is(self) -> str:
        return "would be" if self.dry_run else "is"


class BreakingPromotionError(InputError):
    """A promotion that needs `force`. It holds both versions, so that they can be compared."""

    def __init__(self, message: str, old: pb.Task | None, new: pb.Task) -> None:
        super().__init__(message)
        self.old, self.new = old, new


@with_keywords
def promote(
    models: str | PathLike[str],
    task: str,
    version: str | int,
    options: PromoteOptions,
    *,
    verbose: bool = False,
) -> Promotion:
    """Makes a version of a task live in the store `models`. Servers follow within seconds.

    `version` is a number, or "previous" to roll back. If the change would break present callers,
    nothing is changed and `InputError` says why. With `shadow=True` the version only scores the
    live one's calls for the audit log, and the version "none" ends that. `dry_run=True` makes the
    same checks and changes nothing. `verbose=True` prints the notices, which are also in the
    result's `notices`.
    """
    store, notices = Store(expand_home(models)), Notices(verbose)
    # Taking the lock may create its file, and a dry run writes nothing that needs it.
    with nullcontext() if options.dry_run else store.promotion_lock(task):
        before, is_lost = _read_promotions(store, task, notices)
        change = _shadowed if options.shadow else _promoted
        after = change(store, task, before, str(version), options.only)
        after = _retired(store, task, after, options.retire)
        old = new = None
        named = after.shadow_version if options.shadow else after.version
        if named:
            wanted = ServingPlan.under(after, store, store.bundle_id(task, named))
            candidate = ServedVersion(store, wanted)
            live = _open_live(store, task, notices) if before.version else None
            old, new = live.description if live else None, candidate.description
            check = _check_shadow if options.shadow else _check_successor
            for sentence in new.gaps:
                notices.add(f"GAP in the training of version {named}: {sentence}")
            check(old, new, _changes(live, candidate), options.force, notices)
        if is_lost:
            _keep_damaged_record(store, task, options.dry_run, notices)
        if not options.dry_run:
            store.set_live(task, after)
    has_same_shadow = before.shadow_version == after.shadow_version
    return Promotion(
        task,
        after.version,
        old,
        new,
        only=after.only_models.get(after.version),
        rolled_back=tuple(each for each in after.rolled_back if each not in before.rolled_back),
        superseded=after.superseded,
        shadow=after.shadow_version,
        ended_shadow=None if has_same_shadow else before.shadow_version,
        dry_run=options.dry_run,
        notices=notices.texts,
    )


def _read_promotions(store: Store, task: str, notices: Notices) -> tuple[Live, bool]:
    """Returns the task's record and whether it is lost, in which case every limit is unknown."""
    try:
        return store.promotions(task), False
    except files.LaterFormatError:
        raise
    except (BundleError, NotFoundError) as error:
        notices.add(str(error))
        return Live(version="", unknown_limits=tuple(store.versions(task))), True


def _promoted(
    store: Store, task: str, live: Live, version: str, only: tuple[str, ...] | None
) -> Live:
    if version == _NO_SHADOW:
        raise InputError(f"`{_NO_SHADOW}` is for ending a shadow: add --shadow, or name a version.")
    number = _number_of(store, task, live, version)
    return _limited(task, live.promoting(number, undo=version == "previous"), number, only)


def _shadowed(
    store: Store, task: str, live: Live, version: str, only: tuple[str, ...] | None
) -> Live:
    if not live.version:
        raise InputError(f"{task} has no live version whose calls to shadow: promote one first.")
    if version == _NO_SHADOW:
        if only is not None:
            raise InputError("--only limits the version that is named: leave it out.")
        return live.shadowing(None)
    number = _number_of(store, task, live, version)
    if number == live.version:
        raise InputError(f"Version {number} is live, so it cannot be the shadow: name another.")
    return _limited(task, live.shadowing(number), number, only)


def _number_of(store: Store, task: str, live: Live, version: str) -> str:
    """Returns the number of the version that the user named, or raises if there is none."""
    if version == "previous":
        if not live.previous_version:
            raise InputError(
                f"{task} has no previous version, or it was retired: name one by its number."
            )
        version = live.previous_version
    return store.bundle_id(task, version).version


def _limited(task: str, live: Live, version: str, only: tuple[str, ...] | None) -> Live:
    if only is None:
        if version in live.unknown_limits:
            raise InputError(
                f"Any --only limit of version {version} was lost with {task}'s {LIVE}: restore "
                "that file, or state the limit again with --only M,N or --only all."
            )
        return live
    if only == ("all",):
        return live.limiting(version, None)
    if not only:
        raise InputError("--only names no model: list some, as in --only lr,xgb.")
    return live.limiting(version, tuple(dict.fromkeys(only)))


def _retired(store: Store, task: str, live: Live, versions: tuple[str, ...]) -> Live:
    for version in versions:
        store.bundle_id(task, version)  # This raises unless the version exists.
        if version == live.version:
            raise InputError(f"Version {version} cannot be both live and retired: promote another.")
    return live.retiring(versions)


def _open_live(store: Store, task: str, notices: Notices) -> ServedVersion | None:
    """Returns None if the live version is damaged, since promoting is how it is replaced."""
    try:
        return ServedVersion(store, ServingPlan.read(store, task))
    except LabwattError as error:
        notices.add(f"There is nothing to compare with. {error}")
        return None


def _keep_damaged_record(store: Store, task: str, dry_run: bool, notices: Notices) -> None:
    path = store.root / task / LIVE
    if path.exists():
        kept = path.with_name(f"{LIVE}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%SZ}")
        if not dry_run:
            path.rename(kept)
        notices.add(f"The damaged file {'would be' if dry_run else 'is'} kept as {kept}.")


def _check_successor(
    old: pb.Task | None, new: pb.Task, changes: str, force: bool, notices: Notices
) -> None:
    """Raises if calls that are answered today would fail after the promotion, unless forced."""
    if gone := _lost_models(old, new):
        notices.add(f"A call that names one of these will fail: {gone}.")
    _check_default(old, new, force, notices)
    if changes and not force:
        raise BreakingPromotionError(
            f"Version {new.version} would break present callers ({changes}): "
            "change them first, then add --force.",
            old,
            new,
        )


def _check_shadow(
    old: pb.Task | None, new: pb.Task, changes: str, force: bool, notices: Notices
) -> None:
    """Raises if the version could score none of the live one's calls. It cannot break a caller."""
    if old and old.kind != new.kind:
        raise InputError(
            f"Version {new.version} is of the kind {new.kind} and the live one of the kind "
            f"{old.kind}, so it cannot score the same calls: try it with `labwatt verify`."
        )
    if gone := _lost_models(old, new):
        notices.add(f"A call that names one of these will not be shadowed: {gone}.")
    _check_default(old, new, force, notices)
    if changes:
        notices.add(
            f"Promoting version {new.version} would break present callers ({changes}). As a "
            "shadow it gets their values by name, and `labwatt status` counts any that do not map."
        )


def _check_default(old: pb.Task | None, new: pb.Task, force: bool, notices: Notices) -> None:
    if new.default_model:
        return
    if not force:
        raise BreakingPromotionError(
            f"{_no_default(new)}: train a better version, or add --force to serve only calls "
            "that name a model.",
            old,
            new,
        )
    notices.add(f"{_no_default(new)}, so only calls that name one are answered.")


def _lost_models(old: pb.Task | None, new: pb.Task) -> str:
    """Names the models that the old version serves and the new one does not."""
    kept = {model.name for model in new.models}
    return ", ".join(model.name for model in old.models if model.name not in kept) if old else ""


def _changes(old: ServedVersion | None, new: ServedVersion) -> str:
    """Names the first few changes that would break the old version's callers."""
    if old is None:
        return ""
    changes = list(breaking_changes(old.description, new.description))
    before, after = old.bundle.manifest.spec, new.bundle.manifest.spec
    if isinstance(before, TableSpec | SeriesSpec) and isinstance(after, TableSpec | SeriesSpec):
        changes += changed_meanings(before.inputs, after.inputs)
    if len(changes) > _CHANGES_NAMED:
        changes[_CHANGES_NAMED:] = [f"and {len(changes) - _CHANGES_NAMED} more"]
    return "; ".join(changes)


def _no_default(task: pb.Task) -> str:
    return (
        f"No served model of version {task.version} meets the task's floor "
        f"({task.ranking_figure} {task.floor:.3f}, and clearly better than chance)"
    )
