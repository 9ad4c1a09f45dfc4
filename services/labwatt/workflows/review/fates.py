"""Works out from callers' notes which answers were withdrawn, and which were never passed on."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from labwatt.core.arrays import Flags
from labwatt.core.note_kinds import SILENT_TRIAL, NoteKind
from labwatt.gateway.audit.notes import AuditedNote
from labwatt.workflows.review.logged import AnswerRows, PeriodLog, pairing_key


class Fates(NamedTuple):
    """What became of some answers, with an entry in each array for each answer."""

    is_withdrawn: Flags
    is_not_given: Flags
    is_of_silent_trial: Flags


def fates_of(log: PeriodLog, rows: AnswerRows) -> Fates:
    """Applies each note to its own caller's answers. The rows must be in the order of id codes."""
    fates = Fates(*np.zeros((3, len(rows)), bool))
    if not log.notes:
        return fates
    notes_by_id: defaultdict[str, list[AuditedNote]] = defaultdict(list)
    for note in log.notes:
        notes_by_id[note.id].append(note)
    firsts = np.searchsorted(rows.id_codes, np.arange(len(log.ids) + 1))
    for code, specimen_id in enumerate(log.ids):
        for note in notes_by_id.get(specimen_id, ()):
            named = pairing_key(note.request_id, specimen_id)
            for row in range(firsts[code], firsts[code + 1]):
                caller = log.replies[rows.reply_codes[row]].caller
                if note.is_about(caller, rows.pairing_keys[row] == named, rows.epoch_seconds[row]):
                    _apply(note, fates, row)
    return fates


def _apply(note: AuditedNote, fates: Fates, row: int) -> None:
    match note.note:
        case NoteKind.WITHDRAWN:
            fates.is_withdrawn[row] = True
        case NoteKind.NOT_GIVEN if note.cause == SILENT_TRIAL:
            fates.is_of_silent_trial[row] = True
        case NoteKind.NOT_GIVEN | NoteKind.GIVEN:
            fates.is_not_given[row] = note.note is NoteKind.NOT_GIVEN
