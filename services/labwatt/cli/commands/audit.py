"""`labwatt audit`"""

import json
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from labwatt.bundle.store import Store
from labwatt.cli.options import AsJson
from labwatt.cli.specimens import named_specimens
from labwatt.core import formats
from labwatt.core.errors import BundleError, InputError, NotFoundError
from labwatt.core.record import Record
from labwatt.files.options import FileOptions
from labwatt.gateway.audit.check import FileCheck, check_file, start_of_chaining
from labwatt.gateway.audit.keys import Keyring, find_keys
from labwatt.gateway.audit.records import AuditedAnswer, audit_files, find_answers
from labwatt.gateway.audit.replay import Finding, Replay, ReplayVerdict
from labwatt.gateway.audit.settings import AuditLocation
from labwatt.gateway.kinds.kind import TaskRequest
from labwatt_client import pb, predict_request

_FAULTS_SHOWN_PER_FILE = 10


class LogOptions(AuditLocation, title="Audit"):
    audit_key_file: list[Path] | None = Field(
        None, description="Use this key, not those in the audit folder. Repeat it for each key."
    )


class ReplayOptions(Record, title="Reproducing the answer"):
    inputs: Path | None = Field(None, description="A file with the specimen in it, or the image.")
    models: Path | None = Field(None, description="The store that was served.")
    scale: float | None = Field(None, description="For an image: the scale that was sent, if any.")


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
    as_json: AsJson = False,
) -> None:
    """Find a specimen's answers in the audit log and reproduce them, or check the whole log.

    With --inputs, exits 0 only if they reproduce an answer and contradict none.
    """
    keys = find_keys(location.folder, location.audit_key_file or ())
    if check:
        if wanted_id is not None or task or replay.inputs:
            raise InputError("--check covers the whole log: leave out ID, --task and --inputs.")
        _check_log(location.folder, keys, as_json)
        return
    if wanted_id is None:
        raise InputError("Give a specimen id or a request id to look up, or --check.")
    if bool(replay.inputs) != bool(replay.models):
        raise InputError("--inputs and --models go together: give both to reproduce an answer.")
    found = find_answers(location.folder, wanted_id, keys, _report_damage)
    answers = [answer for answer in found if task in (None, answer.task)]
    if not answers:
        raise NotFoundError(f"{location.folder} has no answer for {wanted_id!r}: check the id.")

    findings = [_finding(answer, keys, replay, file) for answer in answers]
    _print_answers(answers, findings, keys, as_json)
    verdicts = {finding.verdict for finding in findings if finding}
    is_contradicted = ReplayVerdict.OTHER_ANSWER in verdicts or ReplayVerdict.TAMPERED in verdicts
    if is_contradicted or (replay.inputs and ReplayVerdict.REPRODUCED not in verdicts):
        raise typer.Exit(1)


def _check_log(folder: Path, keys: Keyring, as_json: bool) -> None:
    paths = audit_files(folder)
    chained_since = start_of_chaining(paths)
    checks = [check_file(path, keys, chained_since) for path in paths]
    if as_json:
        print(json.dumps([_check_as_json(check) for check in checks], indent=2))
    else:
        for check in checks:
            for line in _describe_check(check):
                print(formats.printable(line))
        if any(check.last_digest for check in checks):
            print("Keep the last digests elsewhere: only they show that a file has lost its end.")
    if broken := sum(bool(check.faults) for check in checks):
        raise InputError(
            f"{broken} of {len(checks)} audit files are not as they were written: "
            "compare them with a backup."
        )
    if unchecked := sum(bool(check.missing_keys) for check in checks):
        raise InputError(
            f"{unchecked} of {len(checks)} audit files have seals that cannot be checked: give "
            "each of your keys with --audit-key-file, and treat any other key as tampering."
        )


def _check_as_json(check: FileCheck) -> dict[str, object]:
    return {
        "file": check.path.name,
        "chained": check.is_chained,
        "records": check.records,
        "last_digest": check.last_digest,
        "faults": [{"line": number, "fault": fault} for number, fault in check.faults.items()],
        "missing_keys": sorted(check.missing_keys),
    }


def _describe_check(check: FileCheck) -> Iterator[str]:
    heading = f"{check.path.name}: {check.records:,} record{'' if check.records == 1 else 's'}"
    if not (check.is_chained or check.faults):
        yield f"{heading}, unchained (format 1), so a change would not show"
        return
    state = "NOT INTACT" if check.faults else "NOT CHECKED" if check.missing_keys else "intact"
    yield f"{heading}, {state}, last digest {check.last_digest or 'none'}"
    for number, fault in islice(check.faults.items(), _FAULTS_SHOWN_PER_FILE):
        yield f"  Line {number} {fault}."
    if (unshown := len(check.faults) - _FAULTS_SHOWN_PER_FILE) > 0:
        yield f"  {unshown:,} more lines are at fault: --json lists them."
    for key_id in sorted(check.missing_keys):
        yield f"  Seals made with the key {key_id} were not checked: add it with --audit-key-file."


def _report_damage(path: Path, line: int) -> None:
    print(f"Line {line} of {path} holds the id, but is cut short or damaged.", file=sys.stderr)


def _finding(
    answer: AuditedAnswer, keys: Keyring, options: ReplayOptions, file: FileOptions
) -> Finding | None:
    if answer.tampering:
        return Finding(ReplayVerdict.TAMPERED, answer.tampering)
    if not (options.inputs and options.models):
        return None
    try:
        replay = Replay(answer, Store(options.models), keys)
    except (InputError, NotFoundError, BundleError) as error:
        # One record's missing key or bundle must not keep the others from being checked.
        return Finding(ReplayVerdict.NOT_CHECKED, str(error))
    spec = replay.bundle.manifest.spec
    if spec.kind == "image":
        image = options.inputs.read_bytes()
        request = pb.DetectRequest(image=image, threshold=answer.cutoff, scale=options.scale)
        return replay.check([request])
    task = replay.kind.describe()
    task.MergeFrom(pb.Task(name=answer.task, kind=spec.kind, spec_json=spec.model_dump_json()))
    return replay.check(_candidates(answer, options.inputs, task, file))


def _candidates(
    answer: AuditedAnswer, path: Path, task: pb.Task, file: FileOptions
) -> Iterator[TaskRequest]:
    """The rows with the specimen's id; every row, if the file names its rows otherwise."""
    same_id = [s for s in named_specimens(path, task, file) if s.id == answer.id]
    for specimen in same_id or named_specimens(path, task, file):
        yield predict_request(task.name, [specimen])


def _print_answers(
    answers: list[AuditedAnswer], findings: list[Finding | None], keys: Keyring, as_json: bool
) -> None:
    pairs = list(zip(answers, findings, strict=True))
    if not as_json:
        print("\n\n".join(_describe(answer, finding, keys) for answer, finding in pairs))
        return
    rows = []
    for answer, finding in pairs:
        verdict, reason = finding or (None, None)
        row = answer.model_dump(mode="json", exclude={"tampering"})
        row["record_warning"] = _warning_about(answer, keys)
        rows.append(row | {"check": verdict, "check_reason": reason})
    print(json.dumps(rows, indent=2))


def _warning_about(answer: AuditedAnswer, keys: Keyring) -> str | None:
    """Why a change to the record would not show, if it would not."""
    if not answer.chained:
        return "unchained (format 1), so a change would not show"
    if answer.key_id not in keys:
        return (
            f"NOT CHECKED, and may be forged: give its key, {answer.key_id}, with --audit-key-file"
        )
    return None


def _describe(answer: AuditedAnswer, finding: Finding | None, keys: Keyring) -> str:
    result = f"refused ({answer.refusal})" if answer.refusal else str(answer.label)
    if answer.score is not None:
        result += f", score {answer.score:.4f}"
    if answer.cutoff is not None and not answer.refusal:
        result += f", cutoff {answer.cutoff:.4f}"
    facts = {
        "specimen": repr(answer.id),
        "result": result,
        "trial": "yes: the version was not in service" if answer.trial else None,
        "missing": ", ".join(answer.missing_fields),
        "extreme": ", ".join(answer.extreme_fields),
        "dropped": ", ".join(answer.dropped_fields),
        "time": f"{answer.time:%Y-%m-%d %H:%M:%S} UTC",
        "caller": f"{answer.caller}, request {answer.request_id!r}",
        "model": f"{answer.model} of {answer.task} version {answer.version} ({answer.route})",
        "energy": f"{formats.joules(answer.joules)} for the call ({answer.energy_source})",
        "record": _warning_about(answer, keys),
        "check": finding.verdict if finding else None,
        "reason": finding.reason if finding else None,
    }
    return "\n".join(f"{name:<9}{formats.printable(fact)}" for name, fact in facts.items() if fact)
