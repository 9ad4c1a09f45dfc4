"""The commands and the bridge of release 0.1.0 can use a newer server that has their store."""

import json
import tarfile
from pathlib import Path

from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.local import LocalClient

MODELS = Path(__file__).parents[1] / "released" / "models.tar.xz"


def test_a_task_is_described_with_no_key_that_its_bundle_lacks(tmp_path):
    with tarfile.open(MODELS) as archive:
        archive.extractall(tmp_path, filter="data")
    manifests = list(tmp_path.glob("models/*/*/manifest.json"))
    assert manifests
    with LocalClient(tmp_path / "models", AuditSettings(audit_dir=tmp_path / "audit")) as client:
        for path in manifests:
            task = client.task(*path.parts[-3:-1])
            assert json.loads(task.spec_json) == json.loads(path.read_text())["spec"]
