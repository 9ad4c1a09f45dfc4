"""Puts a pipeline together, for a server or for one command."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import get_args

from labwatt.backends.backend import Backend
from labwatt.backends.local import LocalBackend
from labwatt.backends.settings import WorkSettings
from labwatt.backends.workers import Workers
from labwatt.bundle.engines import BackendName
from labwatt.bundle.store import Store
from labwatt.core.background import InLoop, in_running_loop
from labwatt.energy.accountant import Accountant
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.audit.log import AuditLog
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.catalog import Catalog
from labwatt.gateway.pipeline import Pipeline
from labwatt.gateway.shadow.shadows import Shadows


@contextmanager
def open_pipeline(
    store: Store,
    work: WorkSettings,
    audit: AuditSettings,
    energy: EnergySettings,
    remote_backends: Mapping[str, Backend] | None = None,
    in_loop: InLoop | None = None,
    loads_ahead: bool = True,
) -> Iterator[Pipeline]:
    """Yields a pipeline, and keeps its audit log and its meter open while the block lasts.

    Without `remote_backends`, every backend runs in this process. Versions are loaded on the
    event loop that is running, or through `in_loop`. Unless it `loads_ahead`, a model is loaded
    only when a call first needs it.
    """
    with (
        AuditLog(audit) if audit.audit else nullcontext() as audit_log,
        Accountant(energy, "gateway") as accountant,
    ):
        backends = remote_backends or {
            name: LocalBackend(name, store, work, accountant) for name in get_args(BackendName)
        }
        workers = Workers("reading", work)
        catalog = Catalog(store, backends if loads_ahead else {})
        shadows = Shadows(store, audit, energy, accountant)
        yield Pipeline(
            catalog,
            backends,
            workers,
            accountant,
            audit_log,
            in_loop or in_running_loop(),
            shadows,
        )
