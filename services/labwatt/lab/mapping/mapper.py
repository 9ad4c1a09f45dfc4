"""Applies a site's value mapping to one version of a task."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

from labwatt.core.errors import InputError
from labwatt.lab.mapping.entries import ValueMapping
from labwatt.lab.mapping.field_mapper import FieldMapper, MappedValue, ReportedValue
from labwatt.lab.schema import Schema

_Entry = TypeVar("_Entry")


@dataclass(frozen=True)
class ReportedPanel:
    """What one order on a specimen has reported, as far as it bears on what is absent."""

    # The laboratory has said that the order is final, and all that it reported is at hand. This
    # is false for an order that is partial, preliminary or cancelled.
    is_complete: bool
    # The codes of each test that it names, with the test's value, whose text may be empty.
    tests: Sequence[tuple[Sequence[str], ReportedValue]]


class Mapper:
    """A value mapping that has been checked against a schema. Several threads may share one."""

    def __init__(self, task: str, mapping: ValueMapping, schema: Schema) -> None:
        """Raises `InputError` for the first entry that does not fit the schema."""
        known = {field.name.casefold() for field in schema.fields}
        if unknown := [name for name in mapping.field_names if name.casefold() not in known]:
            names = ", ".join(sorted(unknown))
            raise InputError(f"{task} has no field {names}: correct the mapping.")
        self.fields: list[FieldMapper] = []
        for field in schema.fields:
            try:
                mapper = FieldMapper(
                    field,
                    _entry_of(field.name, mapping.units),
                    _entry_of(field.name, mapping.values) or {},
                    _entry_of(field.name, mapping.missing) or (),
                    _entry_of(field.name, mapping.bands) or {},
                    _entry_of(field.name, mapping.absent),
                )
            except ValueError as error:
                raise InputError(f"In {task}'s mapping of {field.name}, {error}.") from None
            self.fields.append(mapper)
        by_name = {each.field.name.casefold(): each for each in self.fields}
        # These two fields are filled from the patient's record, if the mapping names them.
        self.age, self.sex = (by_name.get(name.casefold()) for name in (mapping.age, mapping.sex))
        self._ignored = {code.casefold() for code in mapping.ignore}
        self._by_code = dict(by_name)
        for each in self.fields:
            self._by_code |= {code.casefold(): each for code in each.field.codes}
        for code, name in mapping.fields.items():
            self._by_code.pop(code.casefold(), None)
            if name:
                self._by_code[code.casefold()] = by_name[name.casefold()]
        # These are the codes that the schema or the mapping lists, as against the fields' names.
        self.listed_codes: dict[FieldMapper, set[str]] = {each: set() for each in self.fields}
        for code in chain(mapping.fields, *(field.codes for field in schema.fields)):
            if owner := self._by_code.get(code.casefold()):
                self.listed_codes[owner].add(code.casefold())
        self._check_absences(task)

    def ignores(self, codes: Iterable[str]) -> bool:
        """Returns whether any of a test's codes is known to be no field."""
        return any(code.casefold() in self._ignored for code in codes)

    def field_for(self, codes: Sequence[str]) -> FieldMapper | None:
        """Returns the field of the first of a test's codes that has one, unless it is ignored."""
        if not self.ignores(codes):
            for code in codes:
                if found := self._by_code.get(code.casefold()):
                    return found
        return None

    def absent_values(self, panels: Collection[ReportedPanel]) -> dict[str, MappedValue]:
        """Returns, by field name, the values that follow from what a specimen's panels leave out.

        Nothing follows while any panel is incomplete or has an unknown code, since the field may
        still come or may be that code.
        """
        if not all(panel.is_complete for panel in panels):
            return {}
        tests = [test for panel in panels for test in panel.tests]
        named = {self.field_for(codes) for codes, _ in tests if not self.ignores(codes)}
        if None in named:
            return {}
        values = {}
        for each in self.fields:
            if not (each.absence and each.when_absent) or each in named:
                continue
            if any(self._is_result_of(each.absence.beside, *test) for test in tests):
                values[each.field.name] = each.when_absent
        return values

    def _is_result_of(self, name: str, codes: Sequence[str], value: ReportedValue) -> bool:
        """Returns whether a test is the named field, and has a result that the task can read.

        A text such as "not done" is no evidence that the examination was made.
        """
        field = self.field_for([name])
        return field is not None and field is self.field_for(codes) and field.is_result(value)

    def _check_absences(self, task: str) -> None:
        for each in self.fields:
            if each.absence is None:
                continue
            other = self.field_for([each.absence.beside])
            if each in (self.age, self.sex):
                problem = "`absent` is only for a field that the laboratory reports"
            elif other is None or other.absence or other in (self.age, self.sex):
                problem = "`beside` must be a field that the same examination always reports"
            else:
                continue
            raise InputError(f"In {task}'s mapping of {each.field.name}, {problem}.")


def _entry_of(name: str, entries: Mapping[str, _Entry]) -> _Entry | None:
    """Returns a field's entry in a table whose keys may be in any letter case."""
    found = [entry for key, entry in entries.items() if key.casefold() == name.casefold()]
    if any(entry != found[0] for entry in found):
        raise ValueError("its name is written in two ways")
    return found[0] if found else None
