"""Hospital stays as the specimens of an early-warning task."""

import math
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, compress

from labwatt.bundle.series import SeriesSpec
from labwatt.core.errors import InputError
from labwatt.files.dataset import NO_OUTCOME
from labwatt.files.specimen_file import outcomes_by_id
from labwatt.files.stays.reader import Stay, read_stays
from labwatt.gateway.kinds.series import EARLIER_HOURS
from labwatt.lab.reader import NamedValue
from labwatt.series.features import HOURS
from labwatt.series.history import MAX_HOURS_PER_CALL, MAX_OBSERVATIONS
from labwatt.workflows.inputs.adapter import SpecimenBatch, SpecimenInputs
from labwatt.workflows.labelled import Outcomes, refuse_training_data, true_classes
from labwatt_client import pb

_STAYS_PER_CALL = 32
# Protobuf writes a double as these eight bytes.
_ENCODED_HOURS = struct.Struct("<d")


class SeriesInputs(SpecimenInputs):
    """Timed observations, read as a history for each stay."""

    has_hours = True
    remarks = (*SpecimenInputs.remarks, "dropped_fields")

    @cached_property
    def _stays(self) -> list[Stay]:
        return read_stays(self.source, self.options, self.notices.add)

    def explained_terms(self) -> list[str]:
        return [*super().explained_terms(), HOURS, EARLIER_HOURS]

    def named_specimens(self) -> Iterator[pb.Specimen]:
        # Adding each observation to a message would take longer than scoring it. So each distinct
        # value is encoded once, and protobuf parses a whole history from those pieces.
        encoded = _EncodedValues().__getitem__
        for stay in self._stays:
            times = map(_ENCODED_HOURS.pack, stay.hours)
            pieces = zip(map(encoded, stay.values), times, strict=True)
            specimen = pb.Specimen.FromString(b"".join(chain.from_iterable(pieces)))
            specimen.id = stay.id
            yield specimen

    def batches(self, in_process: bool = False) -> Iterator[SpecimenBatch]:
        batch: list[pb.Specimen] = []
        hours = observations = 0
        for stay, specimen in zip(self._stays, self.named_specimens(), strict=True):
            own_hours = max(1, math.ceil(max(stay.hours, default=0)))
            is_full = (
                len(batch) == _STAYS_PER_CALL
                or hours + own_hours > MAX_HOURS_PER_CALL
                or observations + len(specimen.history) > MAX_OBSERVATIONS
            )
            if batch and is_full:
                yield SpecimenBatch(batch)
                batch, hours, observations = [], 0, 0
            batch.append(specimen)
            hours += own_hours
            observations += len(specimen.history)
        yield SpecimenBatch(batch)

    def outcomes(self, target: str, by: Sequence[str] = ()) -> Outcomes:
        # Training's modules are slow to import, and prediction does without them.
        from labwatt.training import trained_on
        from labwatt.training.patients import linked
        from labwatt.training.series.details import details_of_stays
        from labwatt.training.series.patients import find_patients, hash_of_stay

        options = self.options
        if options.outcomes is None:
            raise InputError("The stays need their outcomes: add --outcomes FILE.")
        spec, stays = SeriesSpec.model_validate_json(self.task.spec_json), self._stays
        by_id = outcomes_by_id(options.outcomes, stays[0].id_heading, target, options)
        written = [by_id.get(stay.id, "") for stay in stays]
        truth = true_classes(written, spec.target, target, self.source)
        counted = list(compress(stays, truth != NO_OUTCOME))
        if spec.trained_on:
            evidence = trained_on.by_fingerprint(spec.trained_on, list(map(hash_of_stay, counted)))
        else:
            evidence = trained_on.by_readings(spec.inputs, counted)
        refuse_training_data(evidence, self.source, self.task)
        patients = find_patients(self.source, options, counted, target)
        details = details_of_stays(counted, patients, by, self.source)
        return Outcomes(truth, linked(list(patients.keys.values())), details)


class _EncodedValues(dict[NamedValue, bytes]):
    """Encodes each value when it is first looked up."""

    def __init__(self) -> None:
        # 0 and -0 are one key, and one stay's sign must not reach another's audit fingerprint.
        self._zeros: dict[tuple[NamedValue, str], bytes] = {}

    def __missing__(self, named: NamedValue) -> bytes:
        if named[1] != 0:
            return self.setdefault(named, _encoded_but_for_hours(named))
        key = named, str(named[1])
        if key not in self._zeros:
            self._zeros[key] = _encoded_but_for_hours(named)
        return self._zeros[key]


def _encoded_but_for_hours(named: NamedValue) -> bytes:
    """Returns an encoded specimen of one observation, less the eight last bytes: its hours."""
    name, value, unit = named
    observation = pb.Observation(field=name, value=_value_message(value, unit))
    # Fields may come in any order, and any time but 0 has the same length.
    content = observation.SerializeToString() + pb.Observation(hours=1).SerializeToString()
    observation.hours = 1
    tag_and_length = pb.Specimen(history=[observation]).SerializeToString()[: -len(content)]
    return tag_and_length + content[: -_ENCODED_HOURS.size]


def _value_message(value: float | str | None, unit: str) -> pb.Value:
    if isinstance(value, str):
        return pb.Value(text=value, unit=unit)
    return pb.Value() if value is None else pb.Value(number=value, unit=unit)
