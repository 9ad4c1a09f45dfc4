"""Builds what the audit log says about one call."""

from datetime import UTC, datetime

import orjson

from labwatt.gateway.answer import ROUTE_NAMES, AnsweredCall
from labwatt.gateway.audit.digest import DigestKey
from labwatt.gateway.audit.settings import FORMAT_VERSION


def entry_json(answer: AnsweredCall, key: DigestKey) -> bytes:
    """Returns the call's entry as a JSON object, to which the file adds its link in the chain."""
    bundle = answer.version.id
    entry = {
        "format_version": FORMAT_VERSION,
        "time": datetime.now(UTC),
        "caller": answer.caller,
        "request_id": answer.request_id,
        "task": bundle.task,
        "version": bundle.version,
        "purpose": answer.purpose,
        "bundle_sha256": bundle.sha256,
        "model": answer.route.candidate.name,
        "route": ROUTE_NAMES[answer.route.reason],
        "cutoff": answer.conclusion.cutoff,
        "joules": answer.charge.joules,
        "energy_source": answer.charge.source,
        "key_id": key.id,
        "specimens": _specimens(answer, key),
    }
    return orjson.dumps(entry)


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
    return specimens
