"""Reads a folder of spectra and its labels as isolates, and says which must share a split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path

import numpy as np

from labwatt.bundle.fingerprint import hash_of
from labwatt.core.arrays import Flags, Integers
from labwatt.core.errors import InputError
from labwatt.core.formats import as_unicode
from labwatt.files.dataset import NO_OUTCOME, labels_of
from labwatt.files.details import Details
from labwatt.files.identifiers import id_key
from labwatt.files.options import FileOptions
from labwatt.files.spectra.acquisition import Origin
from labwatt.files.spectra.folder import read_spectra
from labwatt.files.spectra.isolates import Isolate, Listing, isolates_of
from labwatt.files.spectra.labels import SpectrumLabels
from labwatt.files.times import read_times
from labwatt.lab.names import fold, quoted
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Target
from labwatt.spectra.isolate import Replicate, as_replicate
from labwatt.training.job import TrainingJob
from labwatt.training.patients import linked, with_a_patient
from labwatt.training.schema.target import learn_target
from labwatt.training.spectra.options import SpectraOptions

LEAST_GROUPS_PER_CLASS = 5
_MEASURED = "measured"


@dataclass(frozen=True)
class IsolateCohort:
    """The isolates that have an outcome. Each list has an entry for every one."""

    target: Target
    ids: list[str]
    replicates: list[list[Replicate]]
    # Where each isolate's first spectrum was measured.
    origins: list[Origin]
    # Indexes into `target.classes`.
    labels: Integers
    # Isolates with the same number must stay on one side of every split.
    groups: Integers
    details: Details
    # The columns that named the isolates and their groups, if any did.
    id_column: str
    group_column: str
    # The column that `--latest` names, and a number for each isolate that sorts as its date does.
    latest_column: str
    times: list[float]

    def take(self, chosen: Flags) -> "IsolateCohort":
        """Returns the cohort of only the chosen isolates."""
        return replace(
            self,
            ids=list(compress(self.ids, chosen)),
            replicates=list(compress(self.replicates, chosen)),
            origins=list(compress(self.origins, chosen)),
            labels=self.labels[chosen],
            groups=self.groups[chosen],
            details=self.details.take(chosen),
            times=list(compress(self.times, chosen)),
        )


def read_isolates(
    folder: Path, options: SpectraOptions, files: FileOptions, job: TrainingJob
) -> IsolateCohort:
    """Reads and preprocesses every spectrum, and gathers the labelled ones into isolates."""
    job.step("Reading the spectra")
    listing, replicates = Listing(folder), []
    for acquisition in read_spectra(folder, peak_lists=options.peak_lists):
        listing.add(acquisition)
        replicates.append(as_replicate(acquisition.spectrum))
    table = SpectrumLabels.read(options.labels, files, listing, options.target, job.notice)
    words = table.column(options.target)
    target = learn_target(
        table.sheet.header[table.sheet.column(options.target)], words, options.positive
    )

    group_names = table.column(options.group) if options.group else []
    id_column, isolates = files.id or "", isolates_of(listing)
    stated_ids = table.column(id_column) if id_column else group_names
    are_batches = bool(stated_ids) and _are_batches(isolates, stated_ids, words, target)
    if are_batches and not id_column:
        id_column = options.group or ""
        job.notice(
            "The files' sample ids seem to name batches and not isolates, so each "
            f"{quoted(id_column)} counts as an isolate. `predict` and `verify` do the same "
            "if they are given that column as --id, and its table as --outcomes."
        )
    if id_column:
        isolates = isolates_of(listing, stated_ids)
    # A spectrum that the table leaves out does not take its replicates' outcome.
    for number, isolate in enumerate(isolates):
        isolates[number] = Isolate(isolate.id, [each for each in isolate.members if words[each]])
    labels = labels_of(table.outcomes(isolates, options.target), target, options.labels)
    is_used = labels != NO_OUTCOME
    if not is_used.all():
        job.notice(f"Left out {(~is_used).sum():,} of {len(labels):,} isolates with no outcome.")
    if options.group:
        named = ["".join(each.texts(group_names)) for each in compress(isolates, is_used)]
        is_used[is_used] = with_a_patient(named, options.group, "isolates", job)
    isolates, labels = list(compress(isolates, is_used)), labels[is_used]

    by_isolate = [[replicates[each] for each in isolate.members] for isolate in isolates]
    shared_keys = [list(map(id_key, group_names))] if options.group else []
    # Whatever the table says, the files' replicates share a side, even those of another day.
    shared_keys.append([_source_of(origin, are_batches) for origin in listing.origins])
    cohort = IsolateCohort(
        target,
        [as_unicode(isolate.id) for isolate in isolates],
        by_isolate,
        [listing.origins[isolate.members[0]] for isolate in isolates],
        labels,
        groups_of(isolates, list(map(hashes_of, by_isolate)), shared_keys),
        table.details(isolates, options.target, options.by),
        id_column,
        options.group or "",
        options.latest or "",
        _times_of(isolates, table, options.latest) if options.latest else [],
    )
    advice = "add more, or if one sample folder holds several, give their column as --id."
    require_every_class(cohort, "add more." if id_column else advice)
    _tell_of_replicates(cohort, job)
    return cohort


def hashes_of(replicates: Sequence[Replicate]) -> list[int]:
    """Returns a hash of each spectrum that has signal, by which a copy of it is recognised."""
    usable = [each for each in replicates if not isinstance(each, Refusal)]
    return [hash_of(np.sort(each.strongest_peak_masses())) for each in usable]


def groups_of(
    isolates: Sequence[Isolate],
    hashes_by_isolate: Sequence[Sequence[int]],
    shared_keys: Sequence[Sequence[str]],
) -> Integers:
    """Numbers the isolates, alike if they share a copy of a spectrum or any other key.

    Each of `shared_keys` has a key for every spectrum in the folder.
    """
    owners: list[int] = []
    keys: list[object] = []
    for number, (isolate, hashes) in enumerate(zip(isolates, hashes_by_isolate, strict=True)):
        own: list[object] = ["", *hashes]
        for which, by_spectrum in enumerate(shared_keys):
            own += [(which, text) for text in isolate.texts(by_spectrum)]
        owners += [number] * len(own)
        keys += own
    return linked(owners, keys)[np.unique(owners, return_index=True)[1]]


def _source_of(origin: Origin, samples_are_batches: bool) -> str:
    """Returns a key that spectra share if their files show them to be of one isolate."""
    if not samples_are_batches:
        return origin.sample_id
    return f"{origin.sample_id}/{origin.plate}/{origin.spot}" if origin.spot else ""


def _are_batches(
    samples: Sequence[Isolate], stated_ids: Sequence[str], words: Sequence[str], target: Target
) -> bool:
    """Says whether the user's column divides the files' samples, and those cannot be isolates.

    They cannot if one has two outcomes, or if some class has too few of them to be split.
    """
    if all(len(sample.texts(stated_ids)) < 2 for sample in samples):
        return False
    counts = np.zeros(len(target.classes), int)
    for sample in samples:
        found = [
            label for label in set(map(target.class_of, sample.texts(words))) if label is not None
        ]
        if len(found) > 1:
            return True
        counts[found] += 1
    return bool(counts.min() < LEAST_GROUPS_PER_CLASS)


def _times_of(isolates: Sequence[Isolate], table: SpectrumLabels, column: str) -> list[float]:
    """Returns the time of each isolate's newest spectrum, by a column or else by its files."""
    if fold(column) == _MEASURED and table.sheet.find(column) is None:
        dates = [str(origin.day or "") for origin in table.listing.origins]
    else:
        dates = table.column(column)
    written = [isolate.texts(dates) for isolate in isolates]
    if [] in written:
        raise InputError(
            f"{quoted(isolates[written.index([])].id)} has no date in {quoted(column)}: give "
            f"--latest a column of {table.sheet.name} that dates every isolate."
        )
    texts = list(chain.from_iterable(written))
    time_by_text = dict(zip(texts, read_times(texts, column), strict=True))
    return [max(time_by_text[text] for text in own) for own in written]


def require_every_class(cohort: IsolateCohort, advice: str, where: str = "") -> None:
    """Raises `InputError` if a class has too few isolates. `where` follows their number."""
    has_signal = np.array([bool(hashes_of(each)) for each in cohort.replicates])
    for label, name in enumerate(cohort.target.classes):
        members = cohort.labels == label
        count = len(np.unique(cohort.groups[members & has_signal]))
        if count >= LEAST_GROUPS_PER_CLASS:
            continue
        if (members & ~has_signal).any():
            fault = cohort.replicates[(members & ~has_signal).argmax()][0]
            advice = f"some cannot be used. {fault}"
        raise InputError(
            f"The class {quoted(name)} needs {LEAST_GROUPS_PER_CLASS} independent isolates, and "
            f"has {count}{where}: {advice}"
        )


def _tell_of_replicates(cohort: IsolateCohort, job: TrainingJob) -> None:
    spectra, isolates = sum(map(len, cohort.replicates)), len(cohort.ids)
    if spectra > isolates:
        job.notice(
            f"The {spectra:,} spectra are replicates of {isolates:,} isolates, each of which gives "
            "one answer and stays on one side of every split."
        )
    elif not (cohort.group_column or cohort.id_column):
        job.notice(
            "The files show no replicates, so each spectrum counts as an isolate. If some are "
            "replicates, the figures will be far too good: give their isolates' column as --id."
        )
