"""Works out which answers are for one specimen, and keeps the last of each."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from labwatt.core.arrays import Flags, Integers
from labwatt.core.errors import InputError
from labwatt.evaluation.answers import INDETERMINATE, REFUSED
from labwatt.evaluation.follow_up import FollowUp
from labwatt.files.identifiers import id_key
from labwatt.gateway.audit.history import Answerer
from labwatt.lab.refusal import RefusalCode
from labwatt.reports.review_reasons import LeftOut
from labwatt.workflows.review.fates import fates_of
from labwatt.workflows.review.ids import Ids
from labwatt.workflows.review.logged import AnswerRows, PeriodLog, Reply
from labwatt.workflows.review.period import SPECIMEN_SECONDS
from labwatt.workflows.review.question import Question, RepeatedIds

# Stands for the answer of a version whose classes are not those of the review.
_OTHER_CLASSES = -3
# The same inputs give the same score to far better than this, even in half precision.
_SAME_SCORE = 1e-4
# If the ids from 1 to this number all repeat, it is not because each specimen was corrected.
_SURELY_ROWS = 3
_MOST_ROW_DIGITS = 9


@dataclass(frozen=True)
class Specimens:
    """The last answer of each specimen in a period, in the order of id codes and then of time."""

    # Of the answers for care, this has only those that count, so that the others can be freed.
    log: PeriodLog
    question: Question
    # For each of the log's ids, a hash of its spelling without case, punctuation or leading zeros.
    loose_id_hashes: Integers
    # For each of the log's replies, the class that it gives, or a negative number.
    class_by_reply: Integers
    # The number of the period's answers for care that are not counted, by the reason.
    left_out: Counter[str]

    @property
    def rows(self) -> AnswerRows:
        """Each specimen's last answer."""
        return self.log.care

    def is_readable(self, rows: AnswerRows) -> Flags:
        """Returns whether each answer is in the classes of the review."""
        return np.asarray(self.class_by_reply[rows.reply_codes] != _OTHER_CLASSES)

    def follow_up(self, rows: AnswerRows, truth: Integers) -> FollowUp:
        """Returns answers of the log beside their outcomes."""
        risks = rows.scores if self.question.has_probability else np.full(len(rows), np.nan)
        called = self.class_by_reply[rows.reply_codes]
        return FollowUp(len(self.question.classes), truth, called, risks)


def last_answers(log: PeriodLog, question: Question, with_silent_trial: bool) -> Specimens:
    """Returns each specimen's last answer, and counts every other answer by why it is left out.

    An answer that was never passed on replaces none, so the one before it is the last.
    """
    fates = fates_of(log, log.care)
    is_silent = fates.is_of_silent_trial & (not with_silent_trial)
    # A withdrawal erases the chart's answer, even if the one that it names never arrived there.
    is_unsent = fates.is_not_given & ~is_silent & ~fates.is_withdrawn
    left_out = Counter[str](
        {LeftOut.SILENT_TRIAL: int(is_silent.sum()), LeftOut.NOT_GIVEN: int(is_unsent.sum())}
    )
    is_given = ~(is_silent | is_unsent)
    rows, is_withdrawn = log.care.take(is_given), fates.is_withdrawn[is_given]

    is_last = np.ones(len(rows), bool)
    is_last[:-1] = (np.diff(rows.id_codes) != 0) | (np.diff(rows.epoch_seconds) > SPECIMEN_SECONDS)
    has_id, loose_id_hashes, numbers = _read_ids(log.ids)
    class_by_reply = _classes_of(log, question)

    is_repeated, differs = _repeats(rows, is_last, len(log.ids))
    shared_names = differs & (question.repeated_ids == RepeatedIds.OTHER_SPECIMENS)
    row_numbers = np.zeros(len(log.ids), bool)
    if question.repeated_ids == RepeatedIds.CORRECTIONS:
        row_numbers = _row_numbers(numbers, is_repeated, differs)

    # An answer is left out for the first of these that applies. A reason that comes after
    # `EARLIER` drops the specimen, and does not bring back the answer before.
    reasons = {
        LeftOut.NO_ID: ~has_id[rows.id_codes],
        LeftOut.ROW_NUMBER: row_numbers[rows.id_codes],
        LeftOut.SHARED_NAME: shared_names[rows.id_codes],
        LeftOut.EARLIER: ~is_last,
        LeftOut.WITHDRAWN: is_withdrawn,
        LeftOut.OTHER_CLASSES: class_by_reply[rows.reply_codes] == _OTHER_CLASSES,
    }
    kept = np.ones(len(rows), bool)
    for reason, applies in reasons.items():
        left_out[reason] = int((kept & applies).sum())
        kept &= ~applies
    counted = replace(log, care=rows.take(kept))
    return Specimens(counted, question, loose_id_hashes, class_by_reply, +left_out)


def _read_ids(ids: Ids) -> tuple[Flags, Integers, Integers]:
    """Returns whether each text is an id, its loose hash, and the number that it is, or else -1."""
    has_id, hashes = np.ones(len(ids), bool), np.zeros(len(ids), int)
    numbers = np.full(len(ids), -1, np.int32)
    for code, key in enumerate(map(id_key, ids)):
        hashes[code] = hash(key)
        if not key:
            has_id[code] = False
        elif key.isdecimal() and len(key) <= _MOST_ROW_DIGITS:
            numbers[code] = int(key)
    return has_id, hashes, numbers


def _repeats(rows: AnswerRows, is_last: Flags, id_count: int) -> tuple[Flags, Flags]:
    """Returns, for each id, whether it was answered again, and whether with another score."""
    followed = np.flatnonzero(~is_last)
    before, after = rows.scores[followed], rows.scores[followed + 1]
    changed = followed[~np.isclose(before, after, rtol=0, atol=_SAME_SCORE, equal_nan=True)]
    is_repeated, differs = np.zeros((2, id_count), bool)
    is_repeated[rows.id_codes[followed]] = True
    differs[rows.id_codes[changed]] = True
    return is_repeated, differs


def _row_numbers(numbers: Integers, is_repeated: Flags, differs: Flags) -> Flags:
    """Returns which ids only number the rows of several files, as `predict` does if it has no ids.

    Each such file begins at 1, so the lowest numbers all repeat, and mostly with other scores. One
    file of numbered rows is sound, even if it was scored again after a few corrections.
    """
    repeated_up_to = _counted_up_to(numbers[is_repeated])
    repeated = (numbers >= 0) & (numbers <= repeated_up_to)
    if not repeated_up_to or differs[repeated].mean() < 0.5:
        return np.zeros(len(numbers), bool)
    if repeated_up_to < _SURELY_ROWS:
        return repeated
    return (numbers >= 0) & (numbers <= _counted_up_to(numbers))


def _counted_up_to(numbers: Integers) -> int:
    """Returns the highest n for which 1, 2, ... n are all among the numbers."""
    ordered = np.unique(numbers[numbers > 0])
    return int((ordered == np.arange(1, len(ordered) + 1)).sum())


def _classes_of(log: PeriodLog, question: Question) -> Integers:
    """Returns the class that each reply gives. No reply of a model with other classes has one."""
    replies = log.replies
    classes = np.array([_class_of(reply, question) for reply in replies], np.int16)
    strangers: set[Answerer] = set()
    for reply, label in zip(replies, classes, strict=True):
        if label == _OTHER_CLASSES:
            strangers.add(reply.answerer)
    if question.has_probability:
        for rows in (log.care, log.shadow):
            strangers |= _reversed_models(replies, classes, rows)
    classes[[reply.answerer in strangers for reply in replies]] = _OTHER_CLASSES
    return classes


def _class_of(reply: Reply, question: Question) -> int:
    if reply.refusal:
        return INDETERMINATE if reply.refusal == RefusalCode.INDETERMINATE else REFUSED
    # Of the versions that answer with a class, only those of two classes have a cutoff.
    if (reply.answerer.cutoff is None) != (len(question.classes) > 2):
        return _OTHER_CLASSES
    try:
        label = question.labels.class_of(reply.label)
    except InputError:
        label = None
    return _OTHER_CLASSES if label is None else label


def _reversed_models(replies: list[Reply], classes: Integers, rows: AnswerRows) -> set[Answerer]:
    """Returns the models whose score is the probability of the other class."""
    models = set()
    for code, example in zip(*np.unique(rows.reply_codes, return_index=True), strict=True):
        cutoff = replies[code].answerer.cutoff
        if classes[code] >= 0 and cutoff and classes[code] != (rows.scores[example] >= cutoff):
            models.add(replies[code].answerer)
    return models
