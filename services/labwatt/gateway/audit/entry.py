"""Builds what the audit log says about each call."""

from collections.abc import Sequence
from datetime import UTC, datetime

import orjson

from labwatt.gateway.answer import ROUTE_NAMES, AnsweredCall
from labwatt.gateway.audit.digest import DigestKey
from labwatt.gateway.audit.settings import FORMAT_VERSION


def entries_json(answers: Sequence[AnsweredCall], key: DigestKey) -> list[bytes]:
    """Returns a JSON object for each call of a group. The file adds its link in the chain."""
    first = answers[0]
    bundle = first.version.id
    # What differs among a group's calls is filled in below.
    entry: dict[str, object] = {
        "format_version": FORMAT_VERSION,
        "time": datetime.now(UTC),
        "caller": None,
        "request_id": None,
        "task": bundle.task,
        "version": bundle.version,
        "purpose": first.purpose,
        "bundle_sha256": bundle.sha256,
        "model": first.route.candidate.name,
        "route": None,
        "cutoff": first.conclusion.cutoff,
        "joules": None,
        "energy_source": first.charge.source,
        "key_id": key.id,
    }
    entries = []
    for answer in answers:
        entry["caller"], entry["request_id"] = answer.caller, answer.request_id
        entry["route"], entry["joules"] = ROUTE_NAMES[answer.route.reason], answer.charge.joules
        entry["specimens"] = _specimens(answer, key)
        entries.append(orjson.dumps(entry))
    return entries


def _specimens(answer: AnsweredCall, key: DigestKey) -> list[dict[str, object]]:
    """Lists each specimen's result, with the names of any notable fields but never a value."""
    reading, conclusion, findings = answer.reading, answer.conclusion, answer.reading.findings
    digests = key.digests(answer.request_id, reading.fingerprints)
    specimens: list[dict[str, object]] = [
        {"id": specimen_id, "label": label, "score": score, "digest": digest}
        for specimen_id, label, score, digest in zip(
            reading.ids, conclusion.labels, conclusion.scores, digests, strict=True
        )
    ]
    if findings.is_empty:
        return specimens
    for position, refusal in findings.refusals.items():
        specimens[position]["refusal"] = refusal.code
    for remark, fields in (
        ("missing_fields", findings.missing),
        ("extreme_fields", findings.extreme),
        ("dropped_fields", findings.dropped),
    ):
        for position, names in fields.json_lists():
            specimens[position][remark] = names
    if answer.is_withheld:
        # Only the refusals are listed. Each keeps its position, since its digest depends on that.
        return [specimens[each] | {"position": each} for each in sorted(findings.refusals)]
    return specimens
