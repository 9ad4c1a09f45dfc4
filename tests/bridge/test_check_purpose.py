"""`bridge --check` scores sample messages, which must not count as patients' care."""

import pytest

from labwatt.gateway.audit.records import find_answers
from tests.bridge.lis import config, oru
from tests.support.servers import labwatt, serving


def test_a_check_is_audited_as_verification(store, tmp_path):
    (tmp_path / "lis.toml").write_text(config())
    (tmp_path / "a.hl7").write_bytes(oru("1", accession="A7"))
    with serving(store, "--audit-dir", tmp_path / "audit") as server:
        options = "--check", tmp_path / "a.hl7", "--server", server.address
        labwatt("bridge", tmp_path / "lis.toml", *options)
    (answer,) = find_answers(tmp_path / "audit", "A7", {}, pytest.fail)
    assert answer.purpose == "verification"
