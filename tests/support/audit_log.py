"""Writes audit logs of any date, chained and sealed as a gateway's are."""

from datetime import datetime
from itertools import count

import orjson

from labwatt.bundle.store import Store
from labwatt.gateway.audit import chain
from labwatt.gateway.audit.digest import DigestKey
from tests.support.bundles import DEFAULT, TASK


class PastLog:
    """An audit folder for the task of `tests.support.bundles`, whose cutoff is 0.5."""

    def __init__(self, folder, store):
        self.folder, self.store = folder, Store(store)
        folder.mkdir(parents=True)
        (folder / "digest.key").write_text("k" * 32)
        self._key, self._numbers = DigestKey(folder / "digest.key"), count()

    def call(self, answers, time="2026-07-15T12:00Z", version="1", **changes):
        """One line. An answer is an id with a score, a refusal's code, or the keys of its own."""
        specimens = []
        for specimen_id, given in answers.items():
            if isinstance(given, float):
                given = {"label": "positive" if given >= 0.5 else "negative", "score": given}
            elif isinstance(given, str):
                given = {"refusal": given}
            specimens.append({"id": specimen_id, "label": None, "score": None} | given)
        entry = {
            "format_version": 2,
            "time": datetime.fromisoformat(time),
            "caller": "anonymous",
            "request_id": f"request-{next(self._numbers)}",
            "task": TASK,
            "version": version,
            "purpose": "care",
            "bundle_sha256": self.store.bundle_id(TASK, version).sha256,
            "model": DEFAULT,
            "cutoff": 0.5,
            "key_id": self._key.id,
            "specimens": specimens,
        }
        return orjson.dumps(entry | changes)

    def write(self, *calls):
        """A new file with these lines."""
        path = self.folder / f"audit-{next(self._numbers):04}.chained.jsonl"
        path.write_bytes(chain.chained_lines(calls, chain.START, self._key)[0])
        return path

    def add(self, answers, *arguments, **changes):
        """A new file with one line."""
        return self.write(self.call(answers, *arguments, **changes))


def cohort(found, missed, cleared, false_alarms, prefix="S"):
    """The scores and the outcomes, by id, of specimens that make this 2 x 2 table."""
    kinds = [(0.9, "positive")] * found + [(0.4, "positive")] * missed
    kinds += [(0.1, "negative")] * cleared + [(0.6, "negative")] * false_alarms
    scores = {f"{prefix}{n}": score for n, (score, _) in enumerate(kinds)}
    return scores, {f"{prefix}{n}": outcome for n, (_, outcome) in enumerate(kinds)}
