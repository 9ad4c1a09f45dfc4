"""Gives each specimen its outcome, and accounts for each row and specimen that finds no partner."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Flags, Integers
from labwatt.core.dates import is_date_without_year
from labwatt.core.errors import InputError
from labwatt.files.dataset import NO_OUTCOME
from labwatt.files.identifiers import id_key
from labwatt.reports.review_reasons import NoOutcome, UnusedRow
from labwatt.workflows.notices import Notices
from labwatt.workflows.review.ids import ABSENT, Ids
from labwatt.workflows.review.outcomes import OutcomeTable
from labwatt.workflows.review.period import DAY_SECONDS, SPECIMEN_DAYS
from labwatt.workflows.review.specimens import Specimens

_NO_ID_HASH = hash("")
# Excel shows a long number as 1.23457E+11. It keeps 15 digits, and turns the rest into zeros.
_SCIENTIFIC_NOTATION = r"\d([.,]\d+)?[Ee]\+\d+"
_LONG_NUMBER, _ROUNDED_NUMBER = r"[1-9]\d{15,}", r"[1-9]\d{14}0+"
# This is more days than any date is from 1970, so that an id's code and a day make one number.
_DAYS_PER_CODE = 10_000_000


@dataclass(frozen=True)
class Matching:
    """The outcome of each specimen, and what became of the rest."""

    # For each specimen, an index into the classes, or `NO_OUTCOME`.
    truth: Integers
    # For each specimen that has an outcome, the row of the table that gave it.
    used_rows: Integers
    # The specimens that have no outcome, and the table's rows that gave none, by the reason.
    no_outcome: Counter[str]
    unused_rows: Counter[str]


def match_outcomes(specimens: Specimens, table: OutcomeTable, notices: Notices) -> Matching:
    """Joins the table to the specimens by id, and by date where it has dates."""
    id_codes, is_damaged = _id_codes(specimens, table, notices)
    owners, is_unsure = _owners(specimens, table, id_codes)
    classes = _classes(specimens, table, owners != ABSENT)

    giving = np.flatnonzero(classes != NO_OUTCOME)
    truth = np.full(len(specimens.rows), NO_OUTCOME, np.int16)
    truth[owners[giving]] = classes[giving]
    in_conflict = np.zeros(len(truth), bool)
    in_conflict[owners[giving][truth[owners[giving]] != classes[giving]]] = True
    truth[in_conflict] = NO_OUTCOME

    conflicts, repeats = np.zeros((2, len(owners)), bool)
    conflicts[giving] = in_conflict[owners[giving]]
    repeats[giving] = True
    first_rows = giving[np.unique(owners[giving], return_index=True)[1]]
    repeats[first_rows] = False
    unused_rows = _count_by_first_reason(
        {
            UnusedRow.NO_ID: table.ids.matches(""),
            UnusedRow.DAMAGED_ID: is_damaged,
            UnusedRow.REUSED_ID: is_unsure,
            UnusedRow.NOT_ANSWERED: owners == ABSENT,
            UnusedRow.NO_RESULT: classes == NO_OUTCOME,
            UnusedRow.CONFLICT: conflicts,
            UnusedRow.REPEAT: repeats,
        }
    )
    lacking = truth == NO_OUTCOME
    no_outcome = _count_by_first_reason(
        {
            NoOutcome.CONFLICT: in_conflict,
            NoOutcome.REUSED_ID: lacking & np.isin(specimens.rows.id_codes, id_codes[is_unsure]),
            NoOutcome.NO_RESULT: lacking & np.isin(np.arange(len(truth)), owners),
            NoOutcome.NOT_LISTED: lacking,
        }
    )

    dated = "name the column of the specimens' dates with --dated"
    remarks = {
        "an id that a spreadsheet has made a date or a rounded number, and are left out: export "
        "the ids again as text": is_damaged,
        "an id that was used for several specimens, and are left out: review one year at a time, "
        f"or {dated}": is_unsure,
        "different outcomes for one specimen, and are left out: keep the final one, or if the id "
        f"was used again, {dated}": conflicts,
        "an id that was also used long before or after this period, and are taken to be for this "
        f"period's specimen: if the table covers other years, {dated}": _may_be_distant(
            specimens, table, id_codes, classes != NO_OUTCOME
        ),
    }
    for remark, rows in remarks.items():
        _note_rows(table, rows, remark, notices)
    return Matching(truth, first_rows[~conflicts[first_rows]], no_outcome, unused_rows)


def _count_by_first_reason(reasons: dict[str, Flags]) -> Counter[str]:
    counts, counted = Counter[str](), np.zeros(1, bool)
    for reason, applies in reasons.items():
        counts[reason] = int((applies & ~counted).sum())
        counted = counted | applies
    return +counts


def _note_rows(table: OutcomeTable, rows: Flags, remark: str, notices: Notices) -> None:
    """A notice gives a line and not an id, so that the page names no specimen."""
    if rows.any():
        first = table.lines[rows.argmax()]
        notices.add(
            f"Rows of {table.sheet.name} ({rows.sum():,}, from line {first}) have {remark}."
        )


def _id_codes(
    specimens: Specimens, table: OutcomeTable, notices: Notices
) -> tuple[Integers, Flags]:
    """Returns the log's id for each row, and whether a spreadsheet has destroyed the row's id."""
    logged = specimens.log.ids
    codes = table.ids.positions_in(logged)
    is_damaged = (codes == ABSENT) & table.ids.matches(_SCIENTIFIC_NOTATION)
    # A number that has lost its last digits may now be another specimen's.
    if _are_all_rounded(table.ids) and not _are_all_rounded(logged):
        is_damaged |= table.ids.matches(_LONG_NUMBER)
    codes[is_damaged] = ABSENT

    unmatched = np.flatnonzero((codes == ABSENT) & ~is_damaged)
    hashes = np.zeros(len(unmatched), int)
    for index, text in enumerate(table.ids.take(unmatched)):
        is_damaged[unmatched[index]] = is_date = is_date_without_year(text)
        hashes[index] = _NO_ID_HASH if is_date else hash(id_key(text))
    codes[unmatched] = _only_id_spelt_so(hashes, specimens.loose_id_hashes, codes)

    respelt = np.zeros(len(codes), bool)
    respelt[unmatched] = codes[unmatched] != ABSENT
    remark = "an id that matches only without its case, punctuation or leading zeros, and are used"
    _note_rows(table, respelt, remark, notices)
    return codes, is_damaged


def _are_all_rounded(ids: Ids) -> bool:
    return bool((ids.matches(_LONG_NUMBER) == ids.matches(_ROUNDED_NUMBER)).all())


def _only_id_spelt_so(wanted: Integers, loose_hashes: Integers, taken: Integers) -> Integers:
    """Returns the log's id that has each loose hash, unless several have it or it is taken."""
    hashes, codes, sharers = np.unique(loose_hashes, return_index=True, return_counts=True)
    is_free = (sharers == 1) & (hashes != _NO_ID_HASH) & ~np.isin(codes, taken)
    is_found = np.isin(wanted, hashes[is_free])
    found = np.full(len(wanted), ABSENT)
    found[is_found] = codes[np.searchsorted(hashes, wanted[is_found])]
    return found


def _owners(
    specimens: Specimens, table: OutcomeTable, id_codes: Integers
) -> tuple[Integers, Flags]:
    """Returns the specimen that each row is for, and whether it could be for any of several."""
    rows = specimens.rows
    first = np.searchsorted(rows.id_codes, id_codes, "left")
    candidates = np.searchsorted(rows.id_codes, id_codes, "right") - first
    is_dated = ~np.isnan(table.epoch_seconds)
    owners = np.where((candidates == 1) & ~is_dated, first, ABSENT)

    dated = np.flatnonzero(is_dated & (candidates > 0))
    answered = rows.id_codes * float(_DAYS_PER_CODE) + rows.epoch_seconds / DAY_SECONDS
    wanted = id_codes[dated] * float(_DAYS_PER_CODE) + table.epoch_seconds[dated] / DAY_SECONDS
    nearest = np.searchsorted((answered[:-1] + answered[1:]) / 2, wanted)
    is_near = np.abs(answered[nearest] - wanted) <= SPECIMEN_DAYS
    owners[dated[is_near]] = nearest[is_near]
    return owners, (candidates > 1) & ~is_dated


def _classes(specimens: Specimens, table: OutcomeTable, is_wanted: Flags) -> Integers:
    """Reads the wanted rows' outcomes. Others may be of other tests, with words of their own."""
    words = table.words
    class_by_word = np.full(len(words.texts), NO_OUTCOME, np.int16)
    for code in np.unique(words.codes[is_wanted]):
        try:
            index = specimens.question.outcomes.class_of(words.texts[code])
        except InputError as error:
            line = table.lines[(is_wanted & (words.codes == code)).argmax()]
            raise InputError(f"{table.sheet.name}, line {line}: {error}") from None
        class_by_word[code] = NO_OUTCOME if index is None else index
    return np.where(is_wanted, class_by_word[words.codes], NO_OUTCOME)


def _may_be_distant(
    specimens: Specimens, table: OutcomeTable, id_codes: Integers, is_used: Flags
) -> Flags:
    """Returns the used rows that have no date, and whose id was also used in another year."""
    log, rows = specimens.log, is_used & np.isnan(table.epoch_seconds)
    if not len(log.distant_id_hashes):
        return np.zeros(len(rows), bool)
    hashes = np.fromiter(map(hash, log.ids), int, len(log.ids))
    rows[rows] = np.isin(hashes, log.distant_id_hashes)[id_codes[rows]]
    return rows
