"""A shadow stops before its records can fill the disk that live answers need."""

import shutil
from types import SimpleNamespace

from labwatt.bundle.store import Store
from labwatt.energy.charge import ESTIMATE
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.shadow.messages import Assignment
from labwatt.gateway.shadow.settings import ShadowSettings
from labwatt.gateway.shadow.shadow import Shadow, ShadowTally
from tests.support.bundles import TASK, add_version, request
from tests.support.servers import eventually


def test_a_shadow_writes_nothing_while_the_disk_is_nearly_full(tmp_path, monkeypatch):
    disk = SimpleNamespace(total=10**12, free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _folder: disk)
    store, audit = Store(tmp_path / "models"), AuditSettings(audit_dir=tmp_path / "audit")
    add_version(store.root)
    add_version(store.root)
    assignment = Assignment(store.root, store.bundle_id(TASK, "1"), "2", audit, EnergySettings())
    free_of_charge = SimpleNamespace(source=ESTIMATE, joules=0.0)
    accountant = SimpleNamespace(charge_apart=lambda _seconds: free_of_charge)
    query = SimpleNamespace(task_request=request)
    answer = SimpleNamespace(request_id="R1", caller="", conclusion=SimpleNamespace(labels=["no"]))
    settings = ShadowSettings(shadow_priority="normal")

    shadow = Shadow(assignment, settings, ShadowTally(), accountant, lambda: True)
    try:
        shadow.offer([query], [answer])
        eventually(lambda: shadow.status().scored == 1)

        disk.free -= 1
        shadow.offer([query], [answer])
        [problem] = eventually(lambda: list(shadow.problems()))
        assert "under 1,000 MB free" in problem
        assert (shadow.status().scored, shadow.status().waiting) == (1, 1)

        # A small disk keeps only a tenth.
        disk.total = 2 * 10**9
        eventually(lambda: shadow.status().scored == 2)
    finally:
        shadow.end()
