"""Looks answers up in the audit log, works them out again, and checks the log itself."""

from dataclasses import dataclass
from pathlib import Path

from labwatt.bundle.store import Store
from labwatt.core.errors import BundleError, InputError, NotFoundError
from labwatt.core.formats import as_unicode
from labwatt.core.note_kinds import NoteKind
from labwatt.files.options import FileOptions
from labwatt.gateway.audit.check import FileCheck, check_file, start_of_chaining
from labwatt.gateway.audit.keys import Keyring, find_keys
from labwatt.gateway.audit.notes import AuditedNote
from labwatt.gateway.audit.records import AuditedAnswer, FoundNote, audit_files, find_answers
from labwatt.gateway.audit.replay import Finding, Replay, ReplayVerdict
from labwatt.gateway.purpose import Purpose
from labwatt.workflows.inputs.registry import inputs_for
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import ReplayOptions
from labwatt_client import pb


@dataclass(frozen=True)
class FoundAnswer:
    """An answer in the audit log, and how far it can be trusted."""

    answer: AuditedAnswer
    # Why a change to the record would not show, if it would not.
    warning: str | None
    # What came of working it out again. None if that was not asked for, and the record is sound.
    finding: Finding | None
    # This says so if its caller withdrew it, or never passed it on.
    fate: NoteKind | None


@dataclass(frozen=True)
class Lookup:
    """The answers and notes that the audit log holds for one id."""

    answers: list[FoundAnswer]
    # Each note has the reason for which it cannot be trusted, if there is one.
    notes: list[tuple[AuditedNote, str | None]]
    # No answer is contradicted, and if inputs were given, they reproduce one.
    passed: bool


class AuditFolder:
    """An audit log on disk. Its keys are those in `key_files`, or else those in its folder."""

    def __init__(self, folder: Path, key_files: list[Path] | None, notices: Notices) -> None:
        self._folder = folder
        self._keys: Keyring = find_keys(folder, key_files or ())
        self._notices = notices

    def check(self) -> list[FileCheck]:
        """Checks in each file that no record was changed or removed."""
        paths = audit_files(self._folder)
        chained_since = start_of_chaining(paths)
        return [check_file(path, self._keys, chained_since) for path in paths]

    def look_up(
        self,
        wanted_id: str,
        task: str | None,
        replay: ReplayOptions,
        files: FileOptions,
        with_shadows: bool = False,
    ) -> Lookup:
        """Finds the answers for a specimen's or a request's id, and reproduces them if asked.

        A shadow's answers were given to nobody. They are listed only `with_shadows`, and are never
        reproduced, so that none can stand in for the answer that was given.
        """
        if bool(replay.inputs) != bool(replay.models):
            raise InputError("--inputs and --models go together: give both to reproduce an answer.")
        wanted_id = as_unicode(wanted_id)  # An image's id is its file's name, in this spelling.
        notes: list[FoundNote] = []
        answers = find_answers(self._folder, wanted_id, self._keys, self._note_damage, notes.append)
        notes = [each for each in notes if task in (None, each.note.task)]
        found = []
        for answer in answers:
            # A changed record may only claim to be a shadow's, so it is always shown.
            is_wanted = with_shadows or answer.purpose is not Purpose.SHADOW or answer.tampering
            if is_wanted and task in (None, answer.task):
                finding = self._finding(answer, replay, files)
                warning = self._warning(answer.key_id, answer.chained)
                found.append(FoundAnswer(answer, warning, finding, _fate(answer, notes)))
        if not (found or notes):
            raise NotFoundError(
                f"{self._folder} has no answer for {wanted_id!r}: check the id, and that "
                "--audit-dir names the server's log."
            )

        verdicts = {each.finding.verdict for each in found if each.finding}
        is_contradicted = (
            ReplayVerdict.OTHER_ANSWER in verdicts or ReplayVerdict.TAMPERED in verdicts
        )
        is_contradicted |= any(each.tampering for each in notes)
        is_unconfirmed = replay.inputs is not None and ReplayVerdict.REPRODUCED not in verdicts
        listed = [(each.note, each.tampering or self._warning(each.key_id)) for each in notes]
        return Lookup(found, listed, passed=not (is_contradicted or is_unconfirmed))

    def _note_damage(self, path: Path, line: int) -> None:
        self._notices.add(f"Line {line} of {path} holds the id, but is cut short or damaged.")

    def _warning(self, key_id: str, is_chained: bool = True) -> str | None:
        if not is_chained:
            return "unchained (format 1), so a change would not show"
        if key_id not in self._keys:
            return f"NOT CHECKED, and may be forged: give its key, {key_id}, with --audit-key-file"
        return None

    def _finding(
        self, answer: AuditedAnswer, options: ReplayOptions, files: FileOptions
    ) -> Finding | None:
        if answer.tampering:
            return Finding(ReplayVerdict.TAMPERED, answer.tampering)
        if answer.purpose is Purpose.SHADOW or not (options.inputs and options.models):
            return None
        try:
            replay = Replay(answer, Store(options.models), self._keys)
        except (InputError, NotFoundError, BundleError) as error:
            # One record's missing key or bundle must not keep the others from being checked.
            return Finding(ReplayVerdict.NOT_CHECKED, str(error))
        spec = replay.bundle.manifest.spec
        task = replay.kind.describe()
        task.MergeFrom(pb.Task(name=answer.task, kind=spec.kind, spec_json=spec.model_dump_json()))
        inputs = inputs_for(task, options.inputs, files, self._notices)
        return replay.check(inputs.audit_candidates(answer, options.scale))


def _fate(answer: AuditedAnswer, notes: list[FoundNote]) -> NoteKind | None:
    """Returns whether sound notes say that an answer was withdrawn, or is still not given."""
    fate = None
    for note, _, tampering in notes:
        if tampering or (note.task, note.id) != (answer.task, answer.id):
            continue
        is_named = note.request_id == answer.request_id
        if not note.is_about(answer.caller, is_named, answer.time.timestamp()):
            continue
        if note.note is NoteKind.WITHDRAWN:
            return note.note
        if note.note in (NoteKind.NOT_GIVEN, NoteKind.GIVEN):
            fate = note.note
    return fate if fate is NoteKind.NOT_GIVEN else None


def refuse_unsound_log(checks: list[FileCheck]) -> None:
    """Raises `InputError` unless every file is intact, as far as its format can show."""
    broken = sum(bool(check.faults) for check in checks)
    if broken:
        raise InputError(
            f"{broken} of {len(checks)} audit files are not as they were written: "
            "compare them with a backup."
        )
    unchecked = sum(bool(check.missing_keys) for check in checks)
    if unchecked:
        raise InputError(
            f"{unchecked} of {len(checks)} audit files have seals that cannot be checked: give "
            "each of your keys with --audit-key-file, and treat any other key as tampering."
        )
