"""Holds the resources of a request, and finds the one that a reference means."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import ValidationError

from labwatt.core.errors import InputError
from labwatt.core.record import first_problem
from labwatt.gateway.api.fhir.elements import FhirReference, Json, Resource
from labwatt.lab.names import quoted

_Resource = TypeVar("_Resource", bound=Resource)

_READ_TYPES = ("DiagnosticReport", "Observation", "Specimen", "Patient")
_REST_URL = re.compile(r"(https?://.+/)?([A-Z][A-Za-z]+/[^/]+)")
_LONGEST_URL = 400


class ReportError(Exception):
    """Why one report cannot be scored. The message is for the caller, and must not be logged."""


@dataclass(eq=False)
class BundleEntry:
    """One resource as it was sent. It is checked only if a report needs it."""

    json: Json
    full_url: str = ""
    # The entry around the resource has a modifier extension.
    is_modified: bool = False
    container: "BundleEntry | None" = None
    # Another entry has the same address and other content, so neither can be trusted.
    has_rival: bool = False
    contained: dict[str, "BundleEntry"] = field(default_factory=dict)
    _read: Resource | str | None = None

    def __post_init__(self) -> None:
        self.type, self.id = _text(self.json, "resourceType"), _text(self.json, "id")
        self.name = f"{self.type}/{self.id}" if self.id else ""
        rest_url = _REST_URL.fullmatch(self.full_url)
        # Relative references are to the server at this URL.
        self.base: str = (rest_url and rest_url[1]) or ""

    def __str__(self) -> str:
        return quoted(self.name or self.full_url or self.type)

    @property
    def address(self) -> str:
        """How another resource of its sender's would refer to it, or "" if none could."""
        return "" if self.container else self.full_url or self.name

    @property
    def rivalry(self) -> str:
        """The reason to give if it has a rival."""
        return f"The Bundle has two different resources as {self}: send only the latest."

    def read(self, model: type[_Resource]) -> _Resource:
        """Returns the resource's elements, or raises `ReportError` if they are malformed."""
        if not isinstance(self._read, model | str):
            try:
                self._read = model.model_validate(self.json)
            except ValidationError as error:
                self._read = f"{self} is not FHIR R4 ({first_problem(error)}): correct it."
        if isinstance(self._read, str):
            raise ReportError(self._read)
        assert isinstance(self._read, model)
        return self._read


class FhirBundle:
    """The resources of a Bundle of any type, or one resource with those that it contains."""

    def __init__(self, document: Json) -> None:
        """Raises `InputError` if the document is no Bundle, report or Observation."""
        self.entries: list[BundleEntry] = []
        self._by_url: dict[str, BundleEntry] = {}
        self._by_name: defaultdict[str, list[BundleEntry]] = defaultdict(list)
        self._by_identifier: dict[tuple[str, str, str], BundleEntry | None] = {}
        if document.get("resourceType") not in ("Bundle", "DiagnosticReport", "Observation"):
            raise InputError("The body is no FHIR Bundle: send one that holds laboratory results.")
        for entry in _entries_in(document):
            self._add(entry)

    def find(self, link: FhirReference, source: BundleEntry, kind: str) -> BundleEntry | None:
        """Returns the resource that one of `source`'s references means, if exactly one fits.

        `kind` is the type that is looked for when the reference gives only an identifier.
        """
        owner = source.container or source
        url = link.reference.partition("/_history/")[0]
        if url.startswith("#"):
            return owner.contained.get(url[1:]) if url[1:] else source.container
        if not url:
            number = link.identifier
            return self._by_identifier.get((kind, number.system, number.value)) if number else None
        found = self._by_url.get(owner.base + url) or self._by_url.get(url)
        if not found and (rest_url := _REST_URL.fullmatch(url)):
            # Many senders mix `urn:uuid:` addresses with references such as Patient/1.
            base, named = rest_url[1] or owner.base, self._by_name.get(rest_url[2], [])
            if len(named) == 1 and not (base and named[0].base):
                found = named[0]
        return found if found and _is_version(found, link) else None

    def key_of(self, link: FhirReference, source: BundleEntry, kind: str) -> Hashable:
        """Returns what is equal for two references to one resource, even one that was not sent."""
        if found := self.find(link, source, kind):
            return found
        if url := link.reference.partition("/_history/")[0]:
            owner = source.container or source
            return owner.base + url if ":" not in url else url
        return (link.identifier.system, link.identifier.value) if link.identifier else None

    def _add(self, entry: BundleEntry) -> None:
        first = self._by_url.setdefault(entry.address, entry) if entry.address else entry
        if first is not entry:
            if first.json == entry.json:
                first.is_modified |= entry.is_modified
                return
            first.has_rival = entry.has_rival = True
        self.entries.append(entry)
        self._by_name[entry.name].append(entry)
        if entry.type not in _READ_TYPES:
            return
        for number in _objects(entry.json, "identifier"):
            if value := _text(number, "value"):
                key = entry.type, _text(number, "system"), value
                if self._by_identifier.setdefault(key, entry) is not entry:
                    self._by_identifier[key] = None
        for resource in _objects(entry.json, "contained"):
            inner = BundleEntry(resource, container=entry)
            rival = entry.contained.setdefault(inner.id, inner)
            rival.has_rival |= rival is not inner


def _entries_in(document: Json, depth: int = 0) -> Iterator[BundleEntry]:
    if document.get("resourceType") != "Bundle":
        yield BundleEntry(document)
        return
    if document.get("implicitRules") or document.get("modifierExtension"):
        raise InputError("The Bundle has rules that may change its meaning: send it without them.")
    entries = document.get("entry") or []
    if not (isinstance(entries, list) and all(isinstance(each, dict) for each in entries)):
        raise InputError("Bundle.entry is not a list of objects: correct it.")
    for position, entry in enumerate(entries):
        resource = entry.get("resource")
        if resource is None:
            continue
        if not (isinstance(resource, dict) and _text(resource, "resourceType")):
            raise InputError(f"Bundle.entry[{position}].resource has no resourceType: give it one.")
        if resource["resourceType"] != "Bundle":
            is_modified = bool(entry.get("modifierExtension"))
            yield BundleEntry(resource, _text(entry, "fullUrl"), is_modified)
        elif depth or entry.get("modifierExtension"):
            raise InputError("A Bundle inside the Bundle cannot be read: send it by itself.")
        else:
            yield from _entries_in(resource, depth + 1)


def _is_version(entry: BundleEntry, link: FhirReference) -> bool:
    """Returns whether the resource may be the version that the reference names, if it names one."""
    wanted, meta = link.reference.partition("/_history/")[2], entry.json.get("meta")
    return not (wanted and isinstance(meta, dict)) or _text(meta, "versionId") in ("", wanted)


def _text(json: Json, key: str) -> str:
    value = json.get(key)
    return value if isinstance(value, str) and len(value) <= _LONGEST_URL else ""


def _objects(json: Json, key: str) -> list[Json]:
    values = json.get(key)
    return [each for each in values if isinstance(each, dict)] if isinstance(values, list) else []
