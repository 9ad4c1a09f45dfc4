"""Follows the site's value mapping file, and checks it against each version that answers."""

import asyncio
import logging
from collections.abc import Iterable
from pathlib import Path

from labwatt.bundle.bundle import BundleId
from labwatt.bundle.table import TableSpec
from labwatt.core.errors import InputError, UnavailableError
from labwatt.gateway.version import ServedVersion
from labwatt.lab.mapping.entries import MappingFile, ValueMapping, load_mapping
from labwatt.lab.mapping.mapper import Mapper

log = logging.getLogger(__name__)


class SiteMapping:
    """The mapping that is in force. Only the event loop may use it."""

    def __init__(self, path: Path | None) -> None:
        """Raises `InputError` if there is a file that cannot be used."""
        self._path = path
        self._file = _load(path) if path else MappingFile(format_version=1)
        # While the file is unusable nothing is scored, since its edit may have been a correction.
        self._problem = ""
        self._mappers: dict[str, tuple[BundleId, MappingFile, Mapper]] = {}

    async def refresh(self) -> None:
        """Reads the file again, and uses it from now on if it has changed."""
        if self._path is None:
            return
        try:
            file = await asyncio.to_thread(_load, self._path)
        except InputError as error:
            if self._problem != str(error):
                log.error("FHIR calls fail until the mapping loads", extra={"problem": str(error)})
            self._problem = str(error)
            return
        if self._problem or file != self._file:
            log.info("Loaded the value mapping", extra={"path": str(self._path)})
            self._file, self._problem = file, ""

    async def problems(self, versions: Iterable[ServedVersion]) -> list[str]:
        """Returns a sentence for each reason why the mapping makes FHIR calls to these fail."""
        if self._problem:
            return [f"FHIR calls fail until the mapping loads. {self._problem}"]
        problems = []
        for version in versions:
            if version.id.task in self._file.tasks:
                try:
                    await self.mapper_for(version)
                except (InputError, UnavailableError) as error:
                    problems.append(f"FHIR calls to {version.id.task} fail. {error}")
        return problems

    async def mapper_for(self, version: ServedVersion) -> Mapper:
        """Returns a version's mapper, or raises `UnavailableError` if the mapping cannot serve."""
        task, spec, file = version.id.task, version.bundle.manifest.spec, self._file
        if not isinstance(spec, TableSpec):
            raise InputError(f"{task} does not take a table, so FHIR cannot feed it.")
        if self._problem:
            raise UnavailableError("The value mapping cannot be read: see `labwatt status`.")
        known = self._mappers.get(task)
        if known and known[0] == version.id and known[1] is file:
            return known[2]
        entries = file.tasks.get(task, ValueMapping())
        try:
            mapper = await asyncio.to_thread(Mapper, task, entries, spec.inputs)
        except InputError as error:
            raise UnavailableError(str(error)) from None
        self._mappers[task] = version.id, file, mapper
        return mapper


def _load(path: Path) -> MappingFile:
    try:
        return load_mapping(path)
    except OSError as error:
        raise InputError.from_os_error(error) from None
