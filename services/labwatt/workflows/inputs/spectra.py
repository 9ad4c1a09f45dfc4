"""A folder of spectra as the isolates of a spectra task. Files are read here, and arrays sent."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path

from labwatt.bundle.spectra import SpectraSpec
from labwatt.core.errors import InputError
from labwatt.core.formats import as_unicode
from labwatt.files.dataset import NO_OUTCOME
from labwatt.files.spectra.acquisition import Acquisition
from labwatt.files.spectra.folder import read_spectra
from labwatt.files.spectra.isolates import Isolate, Listing, isolates_of
from labwatt.files.spectra.labels import SpectrumLabels
from labwatt.files.spectra.spool import SpectrumSpool
from labwatt.gateway.kinds.spectra import MAX_SPECTRA_PER_CALL
from labwatt.lab.refusal import Refusal
from labwatt.spectra.isolate import as_replicate
from labwatt.workflows.inputs.adapter import SpecimenBatch, SpecimenInputs
from labwatt.workflows.labelled import Outcomes, refuse_training_data, true_classes
from labwatt_client import pb, spectrum

# A batch is kept short, and one isolate within what a gateway takes in a call.
_SPECTRA_PER_BATCH = 16
_MOST_BYTES_PER_ISOLATE = 30 * 2**20


class SpectraInputs(SpecimenInputs):
    """An instrument's files, with the replicates of each isolate as one specimen."""

    noun = "isolate"
    max_load_bytes = 64_000_000
    remarks = ("dropped_spectra",)

    # The column of outcomes, once a verification has named it.
    _target = ""

    @cached_property
    def _spec(self) -> SpectraSpec:
        return SpectraSpec.model_validate_json(self.task.spec_json)

    @cached_property
    def _folder(self) -> tuple[Listing, list[Acquisition]]:
        if not isinstance(self.source, Path) or self.options.long:
            raise InputError(f"{self.task.name} takes spectra, not a table: name their folder.")
        listing, takes_peak_lists = Listing(self.source), self._spec.guard.limits.takes_peak_lists
        acquisitions = list(
            read_spectra(self.source, peak_lists=takes_peak_lists, spool=SpectrumSpool())
        )
        for acquisition in acquisitions:
            listing.add(acquisition)
        return listing, acquisitions

    @cached_property
    def _labels(self) -> SpectrumLabels:
        table, listing = self.options.outcomes, self._folder[0]
        if table is None:
            raise InputError(
                "A folder of spectra has no columns: add --outcomes FILE, a table that has them "
                "for each sample id or path."
            )
        target = self._target
        return SpectrumLabels.read(table, self.options, listing, target, self.notices.add)

    @cached_property
    def _isolates(self) -> list[Isolate]:
        stated_ids = self._labels.column(self.options.id) if self.options.id else ()
        return isolates_of(self._folder[0], stated_ids)

    def explained_terms(self) -> list[str]:
        return self._spec.column_names()

    def named_specimens(self) -> Iterator[pb.Specimen]:
        acquisitions = self._folder[1]
        for isolate in self._isolates:
            specimen = pb.Specimen(id=as_unicode(isolate.id))
            count = len(isolate.members)
            for member in isolate.members[:MAX_SPECTRA_PER_CALL]:
                specimen.spectra.add().CopyFrom(_message(acquisitions[member]))
            if count > MAX_SPECTRA_PER_CALL or _bytes_of(specimen) > _MOST_BYTES_PER_ISOLATE:
                fault = f"The isolate's {count:,} spectra are too much for one call: keep fewer."
                specimen = pb.Specimen(
                    id=as_unicode(isolate.id), spectra=[pb.Spectrum(fault=fault)]
                )
            yield specimen

    def batches(self, in_process: bool = False) -> Iterator[SpecimenBatch]:
        batch: list[pb.Specimen] = []
        size = 0
        for specimen in self.named_specimens():
            own_size = _bytes_of(specimen)
            count = sum(len(each.spectra) for each in (*batch, specimen))
            if batch and (count > _SPECTRA_PER_BATCH or size + own_size > _MOST_BYTES_PER_ISOLATE):
                yield SpecimenBatch(batch)
                batch, size = [], 0
            batch.append(specimen)
            size += own_size
        yield SpecimenBatch(batch)

    def outcomes(self, target: str, by: Sequence[str] = ()) -> Outcomes:
        # Training's modules are slow to import, and prediction does without them.
        from labwatt.training.spectra.cohort import groups_of, hashes_of
        from labwatt.training.trained_on import by_fingerprint

        self._target = target
        (listing, acquisitions), spec = self._folder, self._spec
        written = self._labels.outcomes(self._isolates, target)
        truth = true_classes(written, spec.target, target, self.source)
        counted = list(compress(self._isolates, truth != NO_OUTCOME))
        hashes_by_isolate, hashes = [], []
        for isolate in counted:
            own = hashes_of([as_replicate(acquisitions[each].read()) for each in isolate.members])
            hashes_by_isolate.append(own)
            hashes += own
        refuse_training_data(by_fingerprint(spec.trained_on, hashes), self.source, self.task)
        samples = [each.sample_id for each in listing.origins]
        groups = groups_of(counted, hashes_by_isolate, [] if self.options.id else [samples])
        return Outcomes(truth, groups, self._labels.details(counted, target, by))


def _message(acquisition: Acquisition) -> pb.Spectrum:
    read, name = acquisition.read(), as_unicode(acquisition.name)
    if isinstance(read, Refusal):
        return pb.Spectrum(name=name, fault=as_unicode(read.message))
    return spectrum(read.masses, read.intensities, name, is_peak_list=read.is_peak_list)


def _bytes_of(specimen: pb.Specimen) -> int:
    # `ByteSize` would serialise the whole message.
    return sum(2 * len(each.masses) for each in specimen.spectra)
