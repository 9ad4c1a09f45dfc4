"""A call that a model's full queue would refuse costs the gateway no reading."""

import pytest

from labwatt.backends.workers import Workers
from labwatt.core.errors import OverloadedError
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.group import Group
from labwatt.gateway.local import LocalClient
from labwatt.gateway.routing import CandidateModel
from tests.support.bundles import add_version, request


def test_a_slow_call_is_shed_unread_and_a_quick_one_is_not_shed(tmp_path, monkeypatch):
    def is_full(_workers):
        raise OverloadedError("The queue is full.")

    add_version(tmp_path / "models")
    with LocalClient(tmp_path / "models", AuditSettings(audit_dir=tmp_path / "audit")) as client:
        client.predict(request())
        monkeypatch.setattr(Workers, "check_room", is_full)
        monkeypatch.setattr(CandidateModel, "seconds_for", lambda *_: 0.0009)
        assert client.predict(request()).results

        monkeypatch.setattr(CandidateModel, "seconds_for", lambda *_: 1.0)
        monkeypatch.delattr(Group, "read")
        with pytest.raises(OverloadedError):
            client.predict(request())
