"""The store of versions: `<task>/<version>/`, `<task>/live.json` and `<task>/profiles/`."""

import os
import re
import shutil
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from labwatt.bundle import files
from labwatt.bundle.bundle import Bundle, BundleId
from labwatt.bundle.draft import VERSION_MARK, Draft
from labwatt.bundle.live import VERSION_PATTERN
from labwatt.bundle.live import Live as Live
from labwatt.bundle.manifest import NAME_PATTERN
from labwatt.bundle.profile import Profile
from labwatt.core.errors import BundleError, InputError, LabwattError, NotFoundError

LIVE = "live.json"
_PROMOTION_LOCK = ".promotion.lock"


class Store:
    """A folder of tasks, each with its versions. Services only read it."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def require_folder(self) -> None:
        """Raises `InputError` unless the store's folder exists. It may be empty."""
        if not self.root.is_dir():
            raise InputError(f"{self.root} is not a folder: name the one that `train --out` wrote.")

    def require_a_whole_task(self) -> None:
        """Raises unless some task's live version is undamaged, so that there is one to serve."""
        problem: LabwattError = InputError(
            f"{self.root} holds no task: add one with `labwatt train`."
        )
        for task in self.tasks():
            try:
                self.bundle(task, self.live(task).version).verify()
            except LabwattError as error:
                problem = error
            else:
                return
        raise problem

    def tasks(self) -> list[str]:
        """Names the store's tasks, in alphabetical order."""
        self.require_folder()
        return [task for task in _folders(self.root, NAME_PATTERN) if _holds_task(self.root / task)]

    def versions(self, task: str) -> list[str]:
        """Lists a task's versions, oldest first."""
        return sorted(_folders(self._task_folder(task), VERSION_PATTERN), key=int)

    def bundle(self, task: str, version: str) -> Bundle:
        """Opens a version, or raises `NotFoundError` or `BundleError`."""
        return Bundle(self._version_folder(task, version))

    def bundle_id(self, task: str, version: str) -> BundleId:
        """Returns a version's id, which is cheaper than opening it."""
        return BundleId.of(self._version_folder(task, version))

    def promotions(self, task: str) -> Live:
        """Reads the task's `live.json`, in today's format, whether or not a version is live."""
        path = self._task_folder(task) / LIVE
        if not path.exists():
            raise NotFoundError(f"{path} is missing: restore it, or run `labwatt promote`.")
        live = files.parse(Live, files.read(path), path)
        return live.migrated(self.versions(task)) if live.format_version == 1 else live

    def live(self, task: str) -> Live:
        """Like `promotions`, but raises `NotFoundError` unless a version is live."""
        live = self.promotions(task)
        if not live.version:
            raise NotFoundError(
                f"{task} has no live version, since none was clearly better than chance: "
                "train a better one, or name a version to try it."
            )
        return live

    def promotion_lock(self, task: str) -> AbstractContextManager[None]:
        """Returns the lock to hold from reading `live.json` until writing it back."""
        return files.locked(self._task_folder(task) / _PROMOTION_LOCK)

    def set_live(self, task: str, live: Live) -> None:
        """Replaces the task's `live.json`."""
        files.replace(self._task_folder(task) / LIVE, live)

    def profile(self, bundle: Bundle) -> Profile:
        """Returns the profile that routing uses: the site's, or else training's."""
        return self.site_profile(bundle.id) or bundle.training_profile()

    def site_profile(self, bundle: BundleId) -> Profile | None:
        """Returns the profile that `labwatt profile` last wrote for a version, if any."""
        path = self._profile_path(bundle)
        return files.parse(Profile, files.read(path), path) if path.exists() else None

    def set_profile(self, bundle: Bundle, profile: Profile) -> None:
        """Stores this site's profile of a version, which then replaces training's for routing."""
        files.replace(self._profile_path(bundle.id), profile)

    def check_can_add(self, task: str) -> None:
        """Raises `InputError` unless `add` could succeed, so that training can fail early."""
        if not re.fullmatch(NAME_PATTERN, task):
            raise InputError(
                f"{task!r} cannot name a task: use up to 64 letters, digits, '-' and '_'."
            )
        folder = (self.root / task).absolute()
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{nearest} is not a folder that you can write: choose another --out.")

    def add(
        self, draft: Draft, report_html: str, attachments: dict[str, bytes] | None = None
    ) -> Bundle:
        """Adds the next version by one rename.

        A task's first version that has a default model, and so beats chance, is live at once.
        """
        self.check_can_add(draft.task)
        folder = self.root / draft.task
        staged = files.staging_path(self.root)
        beats_chance = draft.default_model is not None

        def stage_as(number: int) -> None:
            shutil.rmtree(staged / "1", ignore_errors=True)
            report = report_html.replace(VERSION_MARK, str(number))
            for name, content in draft.files(report, attachments or {}).items():
                files.write(staged / "1" / name, content)

        try:
            number = self._highest_number(draft.task) + 1 if folder.is_dir() else 1
            stage_as(number)
            files.replace(staged / LIVE, Live(version="1" if beats_chance else ""))
            if number == 1 and _rename_if_free(staged, folder):
                return Bundle(folder / "1")
            while not _rename_if_free(staged / "1", folder / str(number)):
                number += 1
                stage_as(number)
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        if beats_chance:
            self._promote_if_none_is_live(draft.task, str(number))
        return Bundle(folder / str(number))

    def _highest_number(self, task: str) -> int:
        """Counts deleted versions that were promoted, so that none passes on its standing."""
        numbers = [int(version) for version in _folders(self.root / task, VERSION_PATTERN)]
        with suppress(BundleError, NotFoundError):
            numbers.append(self.promotions(task).highest_number)
        return max(numbers, default=0)

    def _promote_if_none_is_live(self, task: str, version: str) -> None:
        # A damaged or missing `live.json` is left for `promote` to deal with.
        with self.promotion_lock(task), suppress(BundleError, NotFoundError):
            promotions = self.promotions(task)
            if not promotions.version:
                self.set_live(task, promotions.promoting(version))

    def _task_folder(self, task: str) -> Path:
        if re.fullmatch(NAME_PATTERN, task) and _holds_task(self.root / task):
            return self.root / task
        raise no_such_task(task, self.tasks())

    def _version_folder(self, task: str, version: str) -> Path:
        folder = self._task_folder(task) / version
        if re.fullmatch(VERSION_PATTERN, version) and folder.is_dir():
            return folder
        versions = ", ".join(self.versions(task))
        raise NotFoundError(f"{task} has no version {version[:64]!r}: choose from {versions}.")

    def _profile_path(self, bundle: BundleId) -> Path:
        return self.root / bundle.task / "profiles" / f"{bundle.version}-{bundle.sha256[:12]}.json"


def no_such_task(task: str, tasks: list[str]) -> NotFoundError:
    """Returns the error for an unknown task, which lists those that there are."""
    fix = f"choose from {', '.join(tasks)}" if tasks else "none has been trained"
    return NotFoundError(f"There is no task {task[:64]!r}: {fix}.")


def _folders(parent: Path, pattern: str) -> list[str]:
    return sorted(p.name for p in parent.iterdir() if re.fullmatch(pattern, p.name) and p.is_dir())


def _holds_task(folder: Path) -> bool:
    return folder.is_dir() and ((folder / LIVE).exists() or bool(_folders(folder, VERSION_PATTERN)))


def _rename_if_free(source: Path, destination: Path) -> bool:
    """Renames a folder, or returns False if another training has just taken the name."""
    try:
        source.rename(destination)
    except OSError:
        if not destination.exists():
            raise
        return False
    return True
