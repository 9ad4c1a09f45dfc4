"""A slow call is logged with its id, and with where its time went."""

import json
import time

import pytest

from tests.support.bundles import request
from tests.support.servers import serving


def test_slow_calls_are_logged_at_a_bounded_rate_and_without_values(store):
    with serving(store, "--slow-call-seconds=0.000001") as server, server.client() as client:
        started = time.monotonic()
        responses = [client.predict(request({"wbc": 987.25, "nitrite": "positive"}))]
        responses += [client.predict(request()) for _ in range(50)]
        seconds, log = time.monotonic() - started, server.log()
    lines = [json.loads(line) for line in log.splitlines() if "Slow call" in line]
    assert 1 <= len(lines) <= 1 + seconds
    first, stages = lines[0], lines[0]["seconds_by_stage"]
    assert first["request_id"] == responses[0].request_id
    assert sum(stages.values()) == pytest.approx(first["seconds"], abs=1e-5)
    assert all(stages[each] > 0 for each in ("waiting", "reading", "model", "audit"))
    assert "987.25" not in log and "S1" not in log
