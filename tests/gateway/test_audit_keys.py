"""The default audit key is made once, on any file system."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from labwatt.gateway.audit.keys import find_keys, first_key
from labwatt.gateway.audit.settings import AuditSettings

REPLICAS = 8


def test_replicas_that_start_together_share_one_key_without_hard_links(tmp_path, monkeypatch):
    def link(*_):
        raise OSError(errno.EOPNOTSUPP, "as on an SMB share")

    monkeypatch.setattr(os, "link", link)
    together = threading.Barrier(REPLICAS)

    def start(_):
        together.wait()
        return first_key(AuditSettings(audit_dir=tmp_path)).id

    with ThreadPoolExecutor(REPLICAS) as replicas:
        ids = set(replicas.map(start, range(REPLICAS)))
    assert len(ids) == 1 and ids == find_keys(tmp_path, []).keys()
    assert {path.name for path in tmp_path.iterdir()} == {"digest.key", ".lock"}
    assert (tmp_path / "digest.key").stat().st_mode & 0o077 == 0
