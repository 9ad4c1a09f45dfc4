"""`live.json`: which version of a task is live, and what became of those that were."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from labwatt.core.errors import LabwattError
from labwatt.core.record import Record

VERSION_PATTERN = r"[1-9][0-9]{0,8}"

Version = Annotated[str, Field(pattern=f"^{VERSION_PATTERN}$")]
ModelNames = Annotated[tuple[str, ...], Field(min_length=1)]


class NotInServiceError(LabwattError):
    """A call pinned a version that answers only in a trial, and did not ask for one."""


class Standing(StrEnum):
    """What promotions have made of a version."""

    LIVE = "live"
    SUPERSEDED = "superseded"
    ROLLED_BACK = "rolled back"
    NOT_PROMOTED = "not promoted"

    @property
    def is_trial_only(self) -> bool:
        """Whether the version answers only calls that ask for a trial."""
        return self in (Standing.ROLLED_BACK, Standing.NOT_PROMOTED)


class Live(Record):
    """A task's promotions. A version that is named nowhere here has not been promoted."""

    format_version: Literal[1, 2] = 2
    # The version that answers callers who pin none. It is empty until one goes live.
    version: Version | Literal[""]
    # The version that was live before, which `promote previous` returns to.
    previous_version: Version | None = None
    # The version that also scores the live one's calls, for the audit log alone.
    shadow_version: Version | None = None
    # These were live and then replaced. They still answer callers who pin them.
    superseded: tuple[Version, ...] = ()
    # These were live and then taken out of service.
    rolled_back: tuple[Version, ...] = ()
    # The only models that may answer, for each limited version. A limit outlasts promotions.
    only_models: dict[Version, ModelNames] = Field(default_factory=dict)
    # These may have had a limit in an earlier `live.json` that was damaged or deleted.
    unknown_limits: tuple[Version, ...] = ()

    def standing_of(self, version: str) -> Standing:
        """Says what became of a version."""
        if version == self.version:
            return Standing.LIVE
        if version in self.rolled_back:
            return Standing.ROLLED_BACK
        return Standing.SUPERSEDED if version in self.superseded else Standing.NOT_PROMOTED

    @property
    def highest_number(self) -> int:
        """The highest version number that this record says anything about, or 0."""
        named = [self.version, self.shadow_version, *self.superseded, *self.rolled_back]
        named += self.only_models
        return max(int(version or 0) for version in named)

    def promoting(self, version: str, undo: bool = False) -> "Live":
        """Returns the record with `version` live.

        The version that was live is superseded, or with `undo` rolled back. Going back to an
        older version also rolls back every newer one that was in service. A shadow goes on, unless
        it is the version that goes live.
        """
        if version == self.version:
            return self
        in_service = {self.version, *self.superseded} - {"", version}
        withdrawn = {other for other in in_service if int(other) > int(version)}
        if undo:
            withdrawn.add(self.version)
        return self._with(
            version=version,
            previous_version=self.version or None,
            shadow_version=None if self.shadow_version == version else self.shadow_version,
            superseded=_in_order(in_service - withdrawn),
            rolled_back=_in_order({*self.rolled_back, *withdrawn} - {version}),
        )

    def retiring(self, versions: Iterable[str]) -> "Live":
        """Returns the record with those of `versions` that are superseded rolled back.

        None of them stays the previous version, so that a rollback cannot make it live again,
        and none stays the shadow.
        """
        named = set(versions)
        retired = named.intersection(self.superseded)
        return self._with(
            previous_version=None if self.previous_version in named else self.previous_version,
            shadow_version=None if self.shadow_version in named else self.shadow_version,
            superseded=_in_order(set(self.superseded) - retired),
            rolled_back=_in_order({*self.rolled_back, *retired}),
        )

    def shadowing(self, version: str | None) -> "Live":
        """Returns the record with `version` as the task's one shadow, or with None no shadow."""
        return self._with(shadow_version=version)

    def limiting(self, version: str, models: tuple[str, ...] | None) -> "Live":
        """Returns the record with `version` limited to `models`, or with None to no limit."""
        limits = {other: names for other, names in self.only_models.items() if other != version}
        if models is not None:
            limits[version] = models
        unknown_limits = _in_order(set(self.unknown_limits) - {version})
        return self._with(only_models=limits, unknown_limits=unknown_limits)

    def migrated(self, stored_versions: Iterable[str]) -> "Live":
        """Returns a record of format 1 in format 2.

        Format 1 names only the live version and the previous one. A version newer than the older
        of the two was either skipped or rolled back. Any other may have been live and may still
        be pinned by a caller, so it counts as superseded.
        """
        if not (self.version and self.previous_version):
            return self._with()
        live, previous = int(self.version), int(self.previous_version)
        older = {version for version in stored_versions if int(version) <= min(live, previous)}
        return self._with(
            superseded=_in_order(older - {self.version}),
            rolled_back=(self.previous_version,) if previous > live else (),
        )

    def _with(self, **changes: object) -> "Live":
        return Live.model_validate(dict(self) | changes | {"format_version": 2})


def _in_order(versions: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(versions, key=int))
