"""The one place that knows the input adapter of every kind of task."""

from pkgutil import resolve_name

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.source import TableSource
from labwatt.workflows.inputs.adapter import InputAdapter
from labwatt.workflows.notices import Notices
from labwatt_client import pb

# An adapter's module is imported only when a task needs it.
_ADAPTERS = {
    "table": "labwatt.workflows.inputs.table:TableInputs",
    "series": "labwatt.workflows.inputs.series:SeriesInputs",
    "spectra": "labwatt.workflows.inputs.spectra:SpectraInputs",
    "image": "labwatt.workflows.inputs.image:ImageInputs",
}


def inputs_for(
    task: pb.Task, source: TableSource, options: FileOptions, notices: Notices
) -> InputAdapter:
    """Returns the adapter that reads `source` for this task. Nothing is read yet."""
    return adapter_for(task)(task, source, options, notices)


def adapter_for(task: pb.Task) -> type[InputAdapter]:
    """Returns the class that reads this task's input, whose attributes describe the kind."""
    if task.kind not in _ADAPTERS:
        raise InputError(f"This release cannot read input for {task.name}: upgrade labwatt.")
    adapter: type[InputAdapter] = resolve_name(_ADAPTERS[task.kind])
    return adapter
