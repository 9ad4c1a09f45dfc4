"""Works out which spectra of a folder are replicates of one isolate."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path, PurePosixPath

from labwatt.files.spectra.acquisition import Acquisition, Origin

# A Bruker spectrum's name ends in SAMPLE/0_SPOT/RUN/1SLin.
_FLEX_DEPTH = 4


@dataclass(frozen=True)
class Listing:
    """The name and the origin of each spectrum that was found in a folder."""

    root: Path
    names: list[str] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)

    def add(self, acquisition: Acquisition) -> None:
        """Notes a spectrum, without keeping its arrays."""
        self.names.append(acquisition.name)
        self.origins.append(acquisition.origin)


@dataclass(frozen=True)
class Isolate:
    """The spectra that give one answer, as their positions in a listing."""

    id: str
    members: list[int]

    def texts(self, by_spectrum: Sequence[str]) -> list[str]:
        """Returns the distinct texts that a column has for these spectra, without blanks."""
        return list(dict.fromkeys(filter(None, (by_spectrum[each] for each in self.members))))


def isolates_of(listing: Listing, stated_ids: Sequence[str] = ()) -> list[Isolate]:
    """Returns the isolates, in the order of their first spectra.

    Spectra are replicates if they have the same text in `stated_ids`. Those that have none are
    replicates if their files give one sample id in one run. Any other is an isolate by itself.
    """
    members: dict[tuple[str | None, str], list[int]] = defaultdict(list)
    origins = _with_days_of_damaged(listing)
    for position, (name, origin) in enumerate(zip(listing.names, origins, strict=True)):
        if stated_ids and stated_ids[position]:
            members[None, stated_ids[position]].append(position)
        elif origin.sample_id:
            members[_run_of(name, origin), origin.sample_id].append(position)
        else:
            members[None, name].append(position)
    # Ids such as 1 recur from run to run for other patients, and must then tell them apart.
    uses = Counter(sample for _, sample in members)
    isolates = []
    for (run, sample), positions in members.items():
        isolates.append(
            Isolate(f"{run}/{sample}" if uses[sample] > 1 and run else sample, positions)
        )
    return isolates


def _with_days_of_damaged(listing: Listing) -> list[Origin]:
    """Returns the origins, with a damaged file given the day of its sample's others in its folder.

    It would otherwise count as another run's, and its refusal would take the sample's id.
    """
    folders = [name.rpartition("/")[0] for name in listing.names]
    days: dict[tuple[str, str], set[date | None]] = defaultdict(set)
    for folder, origin in zip(folders, listing.origins, strict=True):
        if not origin.is_damaged:
            days[folder, origin.sample_id].add(origin.day)
    origins = []
    for folder, origin in zip(folders, listing.origins, strict=True):
        own_days = days[folder, origin.sample_id]
        takes_day = origin.is_damaged and len(own_days) == 1
        origins.append(replace(origin, day=next(iter(own_days))) if takes_day else origin)
    return origins


def _run_of(name: str, origin: Origin) -> str:
    """Returns the folder that holds a sample's own, or else its file's folder and the day."""
    parts = PurePosixPath(name).parts
    in_spot_folder = any(part.endswith(f"_{origin.spot}") for part in parts[-3:-2])
    if in_spot_folder:
        return "/".join(parts[:-_FLEX_DEPTH])
    return "/".join([*parts[:-1], str(origin.day)] if origin.day else parts[:-1])
