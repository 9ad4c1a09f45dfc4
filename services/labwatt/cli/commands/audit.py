"""`labwatt audit`"""

import json
from collections.abc import Iterator, Mapping
from itertools import islice, starmap
from typing import TYPE_CHECKING, Annotated

import typer

from labwatt.cli.options import AsJson
from labwatt.core import formats
from labwatt.core.errors import InputError, NotFoundError
from labwatt.files.options import FileOptions
from labwatt.gateway.audit.settings import LogOptions
from labwatt.gateway.purpose import Purpose
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import ReplayOptions

if TYPE_CHECKING:
    from labwatt.gateway.audit.check import FileCheck
    from labwatt.gateway.audit.notes import AuditedNote
    from labwatt.workflows.audit import FoundAnswer

EXAMPLE = """
labwatt audit S-1042 --inputs today.csv --models models
labwatt audit --check
"""
_FAULTS_SHOWN_PER_FILE = 10
_PURPOSE_NOTES = {
    Purpose.TRIAL: "trial: the version was not in service",
    Purpose.VERIFICATION: "verification, not a patient's care",
    Purpose.LOAD_TEST: "load test, not a patient's care",
}


def audit(
    location: LogOptions,
    replay: ReplayOptions,
    file: FileOptions,
    wanted_id: Annotated[
        str | None, typer.Argument(metavar="ID", help="A specimen id or a request id.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Check that no record was changed or removed.")
    ] = False,
    task: Annotated[str | None, typer.Option(help="Only this task's answers.")] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Also list a shadow's answers, which nobody was given.")
    ] = False,
    with_notes: Annotated[
        bool,
        typer.Option("--notes", help="With --json, also list callers' notes, as the text does."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Find a specimen's answers in the audit log and reproduce them, or check the whole log.

    With --inputs, exits 0 only if they reproduce an answer and contradict none.
    """
    from labwatt.workflows.audit import AuditFolder, refuse_unsound_log

    log = AuditFolder(location.folder, location.audit_key_file, Notices(verbose=True))
    if check:
        if wanted_id is not None or task or replay.inputs:
            raise InputError("--check covers the whole log: leave out ID, --task and --inputs.")
        checks = log.check()
        _print_checks(checks, as_json)
        refuse_unsound_log(checks)
        return
    if wanted_id is None:
        raise InputError("Give a specimen id or a request id to look up, or --check.")
    lookup = log.look_up(wanted_id, task, replay, file, shadow)
    if as_json:
        rows = [_answer_as_json(found) for found in lookup.answers]
        if with_notes:
            for note, warning in lookup.notes:
                rows.append(note.model_dump(mode="json") | {"record_warning": warning})
        elif not rows:
            raise NotFoundError(f"{wanted_id!r} has no answer, but it has notes: add --notes.")
        print(json.dumps(rows, indent=2))
    else:
        answers, notes = (
            map(_describe_answer, lookup.answers),
            starmap(_describe_note, lookup.notes),
        )
        print("\n\n".join([*answers, *notes]))
    if not lookup.passed:
        raise typer.Exit(1)


def _print_checks(checks: "list[FileCheck]", as_json: bool) -> None:
    if as_json:
        print(json.dumps([_check_as_json(check) for check in checks], indent=2))
        return
    for check in checks:
        for line in _describe_check(check):
            print(formats.printable(line))
    if any(check.last_digest for check in checks):
        print("Keep the last digests elsewhere: only they show that a file has lost its end.")


def _check_as_json(check: "FileCheck") -> dict[str, object]:
    return {
        "file": check.path.name,
        "chained": check.is_chained,
        "records": check.records,
        "last_digest": check.last_digest,
        "faults": [{"line": number, "fault": fault} for number, fault in check.faults.items()],
        "missing_keys": sorted(check.missing_keys),
    }


def _describe_check(check: "FileCheck") -> Iterator[str]:
    heading = f"{check.path.name}: {check.records:,} record{'' if check.records == 1 else 's'}"
    if not (check.is_chained or check.faults):
        yield f"{heading}, unchained (format 1), so a change would not show"
        return
    if check.faults:
        state = "NOT INTACT"
    elif check.missing_keys:
        state = "NOT CHECKED"
    else:
        state = "intact"
    yield f"{heading}, {state}, last digest {check.last_digest or 'none'}"
    for number, fault in islice(check.faults.items(), _FAULTS_SHOWN_PER_FILE):
        yield f"  Line {number} {fault}."
    if (unshown := len(check.faults) - _FAULTS_SHOWN_PER_FILE) > 0:
        yield f"  {unshown:,} more lines are at fault: --json lists them."
    for key_id in sorted(check.missing_keys):
        yield f"  Seals made with the key {key_id} were not checked: add it with --audit-key-file."


def _answer_as_json(found: "FoundAnswer") -> dict[str, object]:
    verdict, reason = found.finding or (None, None)
    row = found.answer.model_dump(mode="json", exclude={"tampering"})
    row["fate"] = found.fate
    return row | {"record_warning": found.warning, "check": verdict, "check_reason": reason}


def _describe_answer(found: "FoundAnswer") -> str:
    answer, finding = found.answer, found.finding
    result = f"refused ({answer.refusal})" if answer.refusal else str(answer.label)
    if answer.score is not None:
        result += f", score {answer.score:.4f}"
    if answer.cutoff is not None and not answer.refusal:
        result += f", cutoff {answer.cutoff:.4f}"
    if answer.purpose is Purpose.SHADOW:
        result = f"NOT GIVEN to any caller. A shadow found: {result}"
    facts = {
        "specimen": repr(answer.id),
        "result": result,
        "fate": found.fate and f"{found.fate.upper()}, as its caller noted",
        "purpose": _PURPOSE_NOTES.get(answer.purpose),
        "missing": ", ".join(answer.missing_fields),
        "extreme": ", ".join(answer.extreme_fields),
        "dropped": ", ".join(answer.dropped_fields),
        "time": f"{answer.time:%Y-%m-%d %H:%M:%S} UTC",
        "caller": f"{answer.caller}, request {answer.request_id!r}",
        "model": f"{answer.model} of {answer.task} version {answer.version} ({answer.route})",
        "energy": f"{formats.joules(answer.joules)} for the call ({answer.energy_source})",
        "record": found.warning,
        "check": finding.verdict if finding else None,
        "reason": finding.reason if finding else None,
    }
    return _as_lines(facts)


def _describe_note(note: "AuditedNote", warning: str | None) -> str:
    about = [f"request {note.request_id!r}"] if note.request_id else []
    if note.answered_before:
        about.append(f"any answer up to {note.answered_before:%Y-%m-%d %H:%M:%S} UTC")
    facts = {
        "specimen": repr(note.id),
        "note": f"{note.note} ({note.cause})" if note.cause else note.note,
        "about": ", and ".join(about),
        "time": f"{note.acted:%Y-%m-%d %H:%M:%S} UTC",
        "caller": f"{note.caller}, for {note.task}",
        "operator": note.operator,
        "comment": note.comment,
        "record": warning,
    }
    return _as_lines(facts)


def _as_lines(facts: Mapping[str, str | None]) -> str:
    return "\n".join(f"{name:<9}{formats.printable(fact)}" for name, fact in facts.items() if fact)
