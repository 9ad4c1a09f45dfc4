"""The one list of the kinds of task that a server can answer.

To add a kind, write a module with a `TaskKind` in this folder, and name it here.
"""

from pkgutil import resolve_name

from labwatt.bundle.manifest import Spec
from labwatt.gateway.kinds.kind import TaskKind

# A kind's module is imported only when a task needs it.
_KINDS = {
    "table": "labwatt.gateway.kinds.table:TableKind",
    "series": "labwatt.gateway.kinds.series:SeriesKind",
    "spectra": "labwatt.gateway.kinds.spectra:SpectraKind",
    "image": "labwatt.gateway.kinds.image:ImageKind",
}


def kind_for(spec: Spec) -> TaskKind:
    """Builds the reader and checks of the task that a bundle's spec describes."""
    kind: TaskKind = resolve_name(_KINDS[spec.kind])(spec)
    return kind
