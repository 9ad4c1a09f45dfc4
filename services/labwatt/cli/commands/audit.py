import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from labwatt import formats
from labwatt.bundle.store import Store
from labwatt.cli.options import AsJson
from labwatt.cli.specimens import named_specimens
from labwatt.errors import InputError, NotFoundError
from labwatt.gateway.audit.digest import DigestKey
from labwatt.gateway.audit.records import AuditedAnswer, find_answers
from labwatt.gateway.audit.replay import Replay, Verdict
from labwatt.gateway.audit.settings import AuditLocation
from labwatt.gateway.kinds.kind import Request
from labwatt.lab.options import FileOptions
from labwatt.record import Record
from labwatt_client import pb, predict_request


class ReplayOptions(Record, title="Reproducing the answer"):
    inputs: Path | None = Field(None, description="A file with the specimen in it, or the image.")
    models: Path | None = Field(None, description="The store that was served.")
    scale: float | None = Field(None, description="For an image: the scale that was sent, if any.")


def audit(
    key: Annotated[str, typer.Argument(metavar="ID", help="A specimen id or a request id.")],
    location: AuditLocation,
    replay: ReplayOptions,
    file: FileOptions,
    task: Annotated[str | None, typer.Option(help="Only this task's answers.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find a specimen's answers in the audit log, and reproduce them from its inputs.

    With --inputs, exits 0 only if they reproduce an answer and contradict none.
    """
    if bool(replay.inputs) != bool(replay.models):
        raise InputError("--inputs and --models go together: give both to reproduce an answer.")
    found = find_answers(location.folder, key, _report_damage)
    answers = [answer for answer in found if task in (None, answer.task)]
    if not answers:
        raise NotFoundError(f"{location.folder} has no answer for {key!r}: check the id.")

    verdicts = [_verdict(answer, location, replay, file) for answer in answers]
    checked = zip(answers, verdicts, strict=True)
    if as_json:
        print(json.dumps([a.model_dump(mode="json") | {"check": v} for a, v in checked], indent=2))
    else:
        print("\n\n".join(_describe(answer, verdict) for answer, verdict in checked))
    if replay.inputs and (Verdict.REPRODUCED not in verdicts or Verdict.OTHER_ANSWER in verdicts):
        raise typer.Exit(1)


def _report_damage(path: Path, line: int) -> None:
    print(f"Line {line} of {path} holds the id, but is cut short or damaged.", file=sys.stderr)


def _verdict(
    answer: AuditedAnswer, location: AuditLocation, options: ReplayOptions, file: FileOptions
) -> Verdict | None:
    if not (options.inputs and options.models):
        return None
    replay = Replay(answer, Store(options.models), DigestKey(location.key_file))
    spec = replay.bundle.manifest.spec
    if spec.kind == "image":
        image = options.inputs.read_bytes()
        request = pb.DetectRequest(image=image, threshold=answer.cutoff, scale=options.scale)
        return replay.verdict([request])
    task = replay.kind.describe()
    task.MergeFrom(pb.Task(name=answer.task, kind=spec.kind, spec_json=spec.model_dump_json()))
    return replay.verdict(_candidates(answer, options.inputs, task, file))


def _candidates(
    answer: AuditedAnswer, path: Path, task: pb.Task, file: FileOptions
) -> Iterator[Request]:
    """The rows with the specimen's id; every row, if the file names its rows otherwise."""
    same_id = [s for s in named_specimens(path, task, file) if s.id == answer.id]
    for specimen in same_id or named_specimens(path, task, file):
        yield predict_request(task.name, [specimen])


def _describe(answer: AuditedAnswer, verdict: Verdict | None) -> str:
    result = f"refused ({answer.refusal})" if answer.refusal else str(answer.label)
    if answer.score is not None:
        result += f", score {answer.score:.4f}"
    if answer.cutoff is not None and not answer.refusal:
        result += f", cutoff {answer.cutoff:.4f}"
    facts = {
        "specimen": repr(answer.id),
        "result": result,
        "time": f"{answer.time:%Y-%m-%d %H:%M:%S} UTC",
        "caller": f"{answer.caller}, request {answer.request_id!r}",
        "model": f"{answer.model} of {answer.task} version {answer.version} ({answer.route})",
        "energy": f"{formats.joules(answer.joules)} for the call ({answer.energy_source})",
        "check": verdict,
    }
    return "\n".join(f"{name:<9}{fact}" for name, fact in facts.items() if fact)
