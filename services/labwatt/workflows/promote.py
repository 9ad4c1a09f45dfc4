"""Makes a version of a task live, unless that would break the task's callers."""

from dataclasses import dataclass
from datetime import UTC, datetime
from os import PathLike

from labwatt.bundle import files
from labwatt.bundle.live import Live
from labwatt.bundle.store import LIVE, Store
from labwatt.core.errors import BundleError, InputError, LabwattError, NotFoundError
from labwatt.core.keywords import with_keywords
from labwatt.core.paths import expand_home
from labwatt.gateway.compatibility import breaking_changes
from labwatt.gateway.version import ServedVersion, ServingPlan
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import PromoteOptions
from labwatt_client import pb

_CHANGES_NAMED = 5


@dataclass(frozen=True, repr=False)
class Promotion:
    """What a promotion changed."""

    # The version that was live, if it could be read, and the one that is live now.
    old: pb.Task | None
    new: pb.Task
    # The models that are served, if there is a limit on them.
    only: tuple[str, ...] | None
    # The versions that this promotion took out of service.
    rolled_back: tuple[str, ...]
    # The earlier versions that still answer calls that pin them.
    superseded: tuple[str, ...]
    notices: list[str]

    @property
    def version(self) -> str:
        """The version that is live now."""
        return self.new.version

    def __repr__(self) -> str:
        limit = f", with only {', '.join(self.only)}" if self.only else ""
        lines = [f"Version {self.version} of {self.new.name} is live{limit}."]
        for version in self.rolled_back:
            lines.append(f"Version {version} is rolled back, and now answers only in a trial.")
        if self.superseded:
            versions = ", ".join(self.superseded)
            lines.append(f"Superseded, and still answering calls that pin them: {versions}.")
        return "\n".join(lines)


class BreakingPromotionError(InputError):
    """A promotion that needs `force`. It holds both versions, so that they can be compared."""

    old: pb.Task | None
    new: pb.Task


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
    nothing is changed and `InputError` says why. `verbose=True` prints the notices, which are
    also in the result's `notices`.
    """
    store, notices = Store(expand_home(models)), Notices(verbose)
    with store.promotion_lock(task):
        before, is_lost = _read_promotions(store, task, notices)
        after = _promoted(store, task, before, str(version), options.only)
        after = _retired(store, task, after, options.retire)
        wanted = ServingPlan.under(after, store, store.bundle_id(task, after.version))
        new = ServedVersion(store, wanted).description
        old = _describe_live(store, task, notices) if before.version else None
        _note_lost_models(old, new, notices)
        breakage = _breakage(old, new)
        if breakage and not options.force:
            error = BreakingPromotionError(breakage)
            error.old, error.new = old, new
            raise error
        if is_lost:
            _keep_damaged_record(store, task, notices)
        store.set_live(task, after)
    if not new.default_model:
        notices.add(f"{_no_default(new)}, so only calls that name one are answered.")
    return Promotion(
        old,
        new,
        only=after.only_models.get(after.version),
        rolled_back=tuple(each for each in after.rolled_back if each not in before.rolled_back),
        superseded=after.superseded,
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
    undo = version == "previous"
    if undo:
        if not live.previous_version:
            raise InputError(
                f"{task} has no previous version, or it was retired: name one by its number."
            )
        version = live.previous_version
    store.bundle_id(task, version)  # This raises unless the version exists.
    live = live.promoting(version, undo)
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


def _describe_live(store: Store, task: str, notices: Notices) -> pb.Task | None:
    """Returns None if the live version is damaged, since promoting is how it is replaced."""
    try:
        return ServedVersion(store, ServingPlan.read(store, task)).description
    except LabwattError as error:
        notices.add(f"There is nothing to compare with. {error}")
        return None


def _keep_damaged_record(store: Store, task: str, notices: Notices) -> None:
    path = store.root / task / LIVE
    if path.exists():
        kept = path.with_name(f"{LIVE}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%SZ}")
        path.rename(kept)
        notices.add(f"The damaged file is kept as {kept}.")


def _note_lost_models(old: pb.Task | None, new: pb.Task, notices: Notices) -> None:
    if old is None:
        return
    kept = {model.name for model in new.models}
    gone = [model.name for model in old.models if model.name not in kept]
    if gone:
        notices.add(f"A call that names one of these will fail: {', '.join(gone)}.")


def _breakage(old: pb.Task | None, new: pb.Task) -> str | None:
    """Says why calls that are answered today would fail after the promotion, if any would."""
    if not new.default_model:
        return (
            f"{_no_default(new)}: train a better version, or add --force to serve only calls "
            "that name a model."
        )
    changes = list(breaking_changes(old, new)) if old else []
    if not changes:
        return None
    if len(changes) > _CHANGES_NAMED:
        changes[_CHANGES_NAMED:] = [f"and {len(changes) - _CHANGES_NAMED} more"]
    return (
        f"Version {new.version} would break present callers ({'; '.join(changes)}): "
        "change them first, then add --force."
    )


def _no_default(task: pb.Task) -> str:
    return (
        f"No served model of version {task.version} meets the task's floor "
        f"({task.ranking_figure} {task.floor:.3f}, and clearly better than chance)"
    )
