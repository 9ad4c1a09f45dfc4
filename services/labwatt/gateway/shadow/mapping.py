"""Puts a request that was made for the live version in a candidate's terms.

A bare number means the live version's unit, and a packed row has its columns and word indexes. The
candidate may differ in all of these. A specimen whose meaning would be in doubt is left out.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import cast

import numpy as np

from labwatt.bundle.manifest import Spec
from labwatt.bundle.series import SeriesSpec
from labwatt.core.arrays import Floats32
from labwatt.gateway.kinds.kind import Rows
from labwatt.gateway.kinds.registry import kind_for
from labwatt.gateway.kinds.specimens import named_value
from labwatt.gateway.shadow.messages import ShadowStoppedError
from labwatt.lab.field_reader import FieldReader
from labwatt.lab.headings import position_named, unit_of_value
from labwatt.lab.names import fold
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Schema
from labwatt.series.reader import HistoryReader
from labwatt_client import specimen as new_specimen
from labwatt_client.stubs import diagnostics_pb2 as pb

# No word has this index, so the candidate refuses the row, as it would refuse the word by name.
_NO_SUCH_WORD = -1
_DOUBTED = (
    "Its units differ from the live version's, so it is not given a specimen whose values that "
    "version refused or left out."
)


class _UnmappableError(Exception):
    """A value cannot be put in the candidate's terms. The message names only the field."""


@dataclass(frozen=True)
class _SharedField:
    """A field that both versions have, with each one's reader and the candidate's column."""

    live: FieldReader
    candidate: FieldReader
    column: int

    @property
    def changes_unit(self) -> bool:
        """Whether both versions take a number, but in different units."""
        old, new = self.live.field, self.candidate.field
        return not (old.words or new.words) and old.unit != new.unit

    def unit_of_bare_numbers(self) -> str:
        """Returns the live version's unit if the candidate can convert it, and otherwise raises."""
        old, new = self.live.field, self.candidate.field
        problem = _UnmappableError(
            f"{old.name} changes its unit from {old.unit or 'none'} to {new.unit or 'none'}, and "
            "a number cannot be converted: train it with a unit that converts."
        )
        if not (old.unit and new.unit):
            raise problem
        try:
            self.candidate.units.conversion_from(old.unit)
        except Refusal:
            raise problem from None
        return old.unit

    def word_indexes(self, values: Floats32) -> Floats32:
        """Returns a column of the live version's word indexes as the candidate's."""
        mapped = np.where(np.isnan(values), values, np.float32(_NO_SUCH_WORD))
        for index, word in enumerate(self.live.field.words):
            try:
                mapped[values == index] = self.candidate.read(word, "")[0]
            except Refusal:
                continue
        return mapped


class RequestMapper:
    """Rewrites the Predict requests that one version has answered, for another to answer."""

    def __init__(self, live: Spec, candidate: Spec) -> None:
        if live.kind != candidate.kind:
            raise ShadowStoppedError(
                f"It is of the kind {candidate.kind}, and the live version of the kind "
                f"{live.kind}: end it with `labwatt promote DIR TASK none --shadow`."
            )
        self._live_kind = kind_for(live)
        old, new = _schema_of(live), _schema_of(candidate)
        self._live_width, self._width, self._hash = len(old.fields), len(new.fields), new.hash
        self._live_columns, self._columns = old.columns_by_key(), new.columns_by_key()
        self._histories = HistoryReader(old) if isinstance(live, SeriesSpec) else None
        self._has_same_layout = old.hash == new.hash
        self._has_same_names = self._live_columns == self._columns
        if self._histories and old.left_out != new.left_out:
            self._has_same_names = False
        # These are the fields that both versions have, by the live version's column.
        self._shared: dict[int, _SharedField] = {}
        for live_column, column in _matching_columns(old, new).items():
            readers = FieldReader(old.fields[live_column]), FieldReader(new.fields[column])
            self._shared[live_column] = _SharedField(*readers, column)
        self._changes_units = any(field.changes_unit for field in self._shared.values())

    def rewrite(self, request: pb.PredictRequest) -> list[str]:
        """Rewrites the request in place, and returns a reason for each specimen that it removed."""
        is_packed = request.HasField("packed")
        if self._has_same_layout and (
            self._has_same_names or (is_packed and not request.packed.units)
        ):
            return []
        doubted: set[int] = set()
        if self._changes_units:
            # Stating a unit would vouch for a number that the live version took for a slip.
            findings = self._live_kind.read(request).findings
            doubted = {*findings.refusals, *findings.dropped}
        if is_packed:
            return self._rewrite_packed(request, doubted)
        kept, reasons = [], [_DOUBTED] * len(doubted)
        for position, specimen in enumerate(request.specimens):
            if position in doubted:
                continue
            try:
                kept.append(self._mapped_specimen(specimen))
            except _UnmappableError as error:
                reasons.append(str(error))
        del request.specimens[:]
        request.specimens.extend(kept)
        return reasons

    def _mapped_specimen(self, specimen: pb.Specimen) -> pb.Specimen:
        mapped = pb.Specimen(id=specimen.id)
        for name, value in specimen.values.items():
            if new_name := self._map_value(name, value):
                if new_name in mapped.values:
                    raise _UnmappableError("Two of a specimen's values are for one of its fields.")
                mapped.values[new_name].CopyFrom(value)
        for observation in self._by_field(specimen.history):
            if new_name := self._map_value(observation.field, observation.value):
                mapped.history.add(hours=observation.hours, field=new_name, value=observation.value)
        return mapped

    def _by_field(self, history: Sequence[pb.Observation]) -> Sequence[pb.Observation]:
        """Returns a history in which no value spans several fields, or is of neither version's.

        The live version splits a blood pressure, and passes over what its training left out. A
        candidate that has other fields would refuse both as unknown.
        """
        reader = self._histories
        if reader is None:
            return history
        observations = []
        for each in history:
            sent = named_value(each.field, each.value)
            try:
                parts = reader.parts_of(*sent)
            except Refusal:
                parts = [sent]
            for name, value, unit in parts:
                if not reader.leaves_out(name) or position_named(name, self._columns) is not None:
                    with_unit = None if value is None else (value, unit)
                    observations.append((each.hours, name, with_unit))
        return new_specimen("", history=observations).history

    def _map_value(self, name: str, value: pb.Value) -> str | None:
        """States the value's unit where that is needed, and returns the name to send it under.

        It returns None for a field that the candidate does not have.
        """
        live_column = position_named(name, self._live_columns)
        if live_column is None:
            return name
        shared = self._shared.get(live_column)
        if shared is None:
            return None
        _, content, _ = named_value(name, value)
        try:
            # The name may state the unit, as in `Glucose (mg/dL)`, and is about to be replaced.
            value.unit = unit_of_value(name, value.unit, shared.live.field)
            if shared.changes_unit and content is not None:
                number, is_unit_stated = shared.live.read(content, value.unit.strip())
                if np.isnan(number):
                    # A code for no result, such as 999, must not be converted into a result.
                    value.Clear()
                elif not is_unit_stated:
                    value.unit = shared.unit_of_bare_numbers()
        except Refusal:
            return name
        return shared.candidate.field.name

    def _rewrite_packed(self, request: pb.PredictRequest, doubted: Collection[int]) -> list[str]:
        rows = cast("Rows", self._live_kind.unpack(request))
        try:
            features, units = self._mapped_matrix(rows)
        except _UnmappableError as error:
            return [str(error)] * len(rows.ids)
        is_kept = [position not in doubted for position in range(len(rows.ids))]
        packed = pb.PackedSpecimens(
            schema_hash=self._hash,
            features=features[is_kept].tobytes(),
            ids=compress(rows.ids, is_kept),
            units=units,
        )
        request.packed.CopyFrom(packed)
        return [_DOUBTED] * len(doubted)

    def _mapped_matrix(self, rows: Rows) -> tuple[Floats32, dict[str, str]]:
        """Returns the rows in the candidate's columns, and the units of those that need one."""
        old = np.frombuffer(rows.data, "<f4").reshape(-1, self._live_width)
        new = np.full((len(old), self._width), np.nan, "<f4")
        has_values = ~np.isnan(old).all(axis=0)
        units = {}
        for live_column, shared in self._shared.items():
            if not has_values[live_column]:
                continue
            values, was, now = old[:, live_column], shared.live.field, shared.candidate.field
            if bool(was.words) != bool(now.words):
                raise _UnmappableError(
                    f"{was.name} changes from a {was.kind} to a {now.kind}, so packed rows cannot "
                    "be mapped: send the values by name."
                )
            new[:, shared.column] = (
                values if was.words == now.words else shared.word_indexes(values)
            )
            if shared.changes_unit:
                units[now.name] = shared.unit_of_bare_numbers()
            elif rows.unit_stated and rows.unit_stated[live_column] and now.unit:
                units[now.name] = now.unit
        return new, units


def _schema_of(spec: Spec) -> Schema:
    """Returns a task's fields. A task that takes images or spectra has none."""
    return getattr(spec, "inputs", None) or Schema(fields=())


def _matching_columns(old: Schema, new: Schema) -> dict[int, int]:
    """Returns the new column of each old one, found by the field's name or else by a code.

    No two old columns get the same new one, and a match by name comes first.
    """
    new_columns = new.columns_by_key()
    keys = [(column, field.name) for column, field in enumerate(old.fields)]
    for column, field in enumerate(old.fields):
        keys += [(column, code) for code in field.codes]
    matches: dict[int, int] = {}
    taken: set[int] = set()
    for column, key in keys:
        match = new_columns.get(fold(key))
        if match is not None and column not in matches and match not in taken:
            matches[column] = match
            taken.add(match)
    return matches
