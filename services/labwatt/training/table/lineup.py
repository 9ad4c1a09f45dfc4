"""Chooses which models to train."""

from collections.abc import Sequence

from labwatt.core.errors import InputError
from labwatt.core.progress import Progress
from labwatt.training.table.family import Family, LabelledRows, Variant, all_families, parent_of
from labwatt.training.table.options import SearchOptions

Lineup = Sequence[Family | Variant]


def choose_lineup(
    search: SearchOptions, rows: LabelledRows, progress: Progress, imported: Family | None = None
) -> Lineup:
    """Returns the families that the options ask for, without those too slow for these rows.

    A user's `imported` model comes last.
    """
    if imported and imported.name.lower() in all_families():
        raise InputError(
            f"labwatt has a model {imported.name!r} of its own: choose another --name."
        )
    lineup = []
    for family in _asked_for(search):
        if reason := parent_of(family).too_slow(rows):
            progress.notice(f"Skipped {family.name}: {reason}.")
        else:
            lineup.append(family)
    if not lineup:
        raise InputError("Every model named is too slow for this table: add xgb or lr to --only.")
    if not any(is_saved(family, search) for family in lineup):
        raise InputError(
            "These models contain patients' rows, so none would be saved: "
            "add --keep-training-rows, or another model to --only."
        )
    if unsaved := [family.name for family in lineup if not is_saved(family, search)]:
        progress.notice(
            f"Only the report will have {' and '.join(unsaved)}: "
            "a model that contains patients' rows is saved only with --keep-training-rows."
        )
    return [*lineup, imported] if imported else lineup


def is_saved(family: Family | Variant, search: SearchOptions) -> bool:
    """Returns whether the family's model goes into the bundle, or only into the report."""
    return search.keep_training_rows or not parent_of(family).holds_training_rows


def _asked_for(search: SearchOptions) -> Lineup:
    families = all_families()
    if not search.only:
        return [family for family in families.values() if search.all or family.in_default_set]
    names = [name.lower() for name in search.only]
    for name in names:
        if name not in families:
            raise InputError(f"There is no model {name!r}: choose from {', '.join(families)}.")
    return [family for name, family in families.items() if name in names]
