"""Gathers a period's answers from the audit log into arrays, at some forty bytes each."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.core.note_kinds import NoteKind
from labwatt.gateway.audit.history import Answerer, LoggedCall
from labwatt.gateway.audit.notes import AuditedNote
from labwatt.gateway.purpose import PURPOSE_BY_REQUEST_ID, Purpose
from labwatt.workflows.review.ids import GrowingIds, Ids
from labwatt.workflows.review.period import SPECIMEN_SECONDS, Period


class Reply(NamedTuple):
    """What many answers have in common, and so is stored once."""

    answerer: Answerer
    is_shadow: bool
    label: str
    refusal: str
    caller: str


@dataclass(frozen=True)
class AnswerRows:
    """Answers from the log, with an entry in each array for each answer."""

    # These index `PeriodLog.ids` and `PeriodLog.replies`.
    id_codes: Integers
    reply_codes: Integers
    epoch_seconds: Floats
    scores: Floats
    # A hash of the request's id and the specimen's, which a shadow answer shares with its live one.
    pairing_keys: Integers

    def __len__(self) -> int:
        return len(self.id_codes)

    def take(self, rows: Flags | Integers) -> "AnswerRows":
        """Returns only these answers, which are not copied if they are all that there are."""
        if rows.dtype == bool and rows.all():
            return self
        return AnswerRows(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class PeriodLog:
    """What the log holds about one task in one period."""

    # Each id is here once.
    ids: Ids
    replies: list[Reply]
    # These are in the order of id codes, and then of time.
    care: AnswerRows
    shadow: AnswerRows
    # The number of the period's other answers, by their purpose.
    other_purposes: Counter[str]
    # Those of them whose request id marks a test, by that id and by day.
    tests_by_request_id: dict[str, Counter[date]]
    answers_outside: int
    # The hash of the id of each answer for care that is too far outside the period to be for one
    # of its specimens.
    distant_id_hashes: Integers
    # These are of any time, since an answer may be withdrawn after its period has ended.
    notes: list[AuditedNote]
    # The number of specimens that a caller refused itself in the period.
    refused_by_callers: int

    def versions_of(self, rows: AnswerRows) -> list[str]:
        """Returns the versions that gave these answers, with 9 before 10."""
        versions = {self.replies[code].answerer.version for code in np.unique(rows.reply_codes)}
        return sorted(versions, key=lambda version: (len(version), version))

    def is_of_version(self, rows: AnswerRows, version: str) -> Flags:
        """Returns whether this version gave each of the answers."""
        by_reply = [reply.answerer.version == version for reply in self.replies]
        return np.array(by_reply, bool)[rows.reply_codes]


def pairing_key(request_id: str, specimen_id: str) -> int:
    """Returns what `AnswerRows.pairing_keys` holds for a specimen's answer in one call."""
    return hash((request_id, specimen_id))


def gather(
    calls: Iterable[LoggedCall | AuditedNote], period: Period, unpromoted: Container[str]
) -> PeriodLog:
    """Reads the calls. `unpromoted` names the versions that have never been live."""
    start, end = period.epoch_seconds
    rows, other_purposes, answers_outside, distant = _Rows(), Counter[str](), 0, array("q")
    tests: defaultdict[str, Counter[date]] = defaultdict(Counter)
    notes: dict[tuple[str, str], AuditedNote] = {}
    for call in calls:
        if isinstance(call, AuditedNote):
            notes.setdefault((call.caller, call.note_id), call)
            continue
        purpose = call.purpose
        # Format 1 does not mark a trial, so only the store can tell.
        is_unmarked = call.format_version == 1 and purpose == Purpose.CARE
        if is_unmarked and call.answerer.version in unpromoted:
            purpose = Purpose.TRIAL
        if not start <= call.epoch_seconds <= end:
            answers_outside += len(call.answers)
            is_near = start - SPECIMEN_SECONDS <= call.epoch_seconds <= end + SPECIMEN_SECONDS
            if purpose == Purpose.CARE and not is_near:
                distant.extend(hash(answer.id) for answer in call.answers)
        elif purpose in (Purpose.CARE, Purpose.SHADOW):
            rows.add(call, is_shadow=purpose == Purpose.SHADOW)
        else:
            other_purposes[str(purpose)] += len(call.answers)
            if call.request_id in PURPOSE_BY_REQUEST_ID:
                tests[call.request_id][period.day_of(call.epoch_seconds)] += len(call.answers)

    ids, answers = rows.finish()
    replies = [Reply(*reply) for reply in rows.code_by_reply]
    is_shadow = np.array([reply.is_shadow for reply in replies], bool)[answers.reply_codes]
    order = np.lexsort((answers.epoch_seconds, answers.id_codes))
    care, shadow = answers.take(order[~is_shadow[order]]), answers.take(is_shadow)
    refused = set()
    for note in notes.values():
        if note.note is NoteKind.REFUSED and start <= note.acted.timestamp() <= end:
            refused.add((note.caller, note.id))
    in_order = sorted(notes.values(), key=lambda note: note.acted)
    return PeriodLog(
        ids,
        replies,
        care,
        shadow,
        other_purposes,
        tests,
        answers_outside,
        np.array(distant),
        in_order,
        len(refused),
    )


class _Rows:
    """The columns of `AnswerRows` while they grow."""

    def __init__(self) -> None:
        self.code_by_reply: dict[tuple[Answerer, bool, str, str, str], int] = {}
        self._ids = GrowingIds()
        self._reply_codes, self._pairing_keys = array("i"), array("q")
        self._epoch_seconds, self._scores = array("d"), array("d")

    def add(self, call: LoggedCall, is_shadow: bool) -> None:
        codes = self.code_by_reply
        for specimen_id, label, refusal, score in call.answers:
            reply = call.answerer, is_shadow, label, refusal, call.caller
            self._ids.append(specimen_id)
            self._reply_codes.append(codes.setdefault(reply, len(codes)))
            self._epoch_seconds.append(call.epoch_seconds)
            self._scores.append(score)
            self._pairing_keys.append(pairing_key(call.request_id, specimen_id))

    def finish(self) -> tuple[Ids, AnswerRows]:
        ids, id_codes = self._ids.finish().distinct()
        columns = self._reply_codes, self._epoch_seconds, self._scores, self._pairing_keys
        return ids, AnswerRows(id_codes, *map(np.asarray, columns))
