"""The one place that knows every kind of task."""

from labwatt.bundle.manifest import Spec
from labwatt.gateway.kinds.kind import TaskKind
from labwatt.gateway.kinds.table import TableKind


def kind_for(spec: Spec) -> TaskKind:
    match spec.kind:
        case "table":
            return TableKind(spec)
        case "image":
            from labwatt.gateway.kinds.image import ImageKind

            return ImageKind(spec)
        case "series":
            from labwatt.gateway.kinds.series import SeriesKind

            return SeriesKind(spec)
