"""A command loads only the models that it runs."""

import pytest

from labwatt.backends import local
from labwatt.bundle.model import graph_file
from labwatt.core.errors import UnavailableError
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.local import LocalClient
from tests.support.bundles import DEFAULT, MODELS, add_version, probability, request


def test_each_model_is_loaded_once_when_a_call_first_needs_it(tmp_path, monkeypatch):
    add_version(tmp_path)
    loaded, load_runtime = [], local.load_runtime

    def noting(model, *arguments):
        loaded.append(model.card.name)
        return load_runtime(model, *arguments)

    monkeypatch.setattr(local, "load_runtime", noting)
    names = [DEFAULT, *(name for name in MODELS if name != DEFAULT)]
    with LocalClient(tmp_path, AuditSettings(audit=False)) as client:
        for count, name in enumerate(names, 1):
            for _ in range(2):
                [result] = client.predict(request(model=name)).results
                assert result.prediction.probability == pytest.approx(probability(name), abs=1e-6)
            assert loaded == names[:count]


def test_a_model_that_changes_before_its_first_call_is_not_run_until_it_is_restored(tmp_path):
    add_version(tmp_path)
    [graph] = tmp_path.rglob(graph_file("forest"))
    sound = graph.read_bytes()
    with LocalClient(tmp_path, AuditSettings(audit=False)) as client:
        assert client.predict(request()).model == DEFAULT
        graph.write_bytes(sound[:-1])
        with pytest.raises(UnavailableError, match="checksum"):
            client.predict(request(model="forest"))
        graph.write_bytes(sound)
        assert client.predict(request(model="forest")).model == "forest"
