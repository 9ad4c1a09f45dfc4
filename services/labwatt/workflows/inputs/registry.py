"""The one place that knows the input adapter of every kind of task."""

import importlib

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.source import TableSource
from labwatt.workflows.inputs.adapter import InputAdapter
from labwatt.workflows.notices import Notices
from labwatt_client import pb

# Each class is in the module that is named after its kind, and is imported only when needed.
_CLASS_BY_KIND = {"table": "TableInputs", "series": "SeriesInputs", "image": "ImageInputs"}


def inputs_for(
    task: pb.Task, source: TableSource, options: FileOptions, notices: Notices
) -> InputAdapter:
    """Returns the adapter that reads `source` for this task. Nothing is read yet."""
    return adapter_for(task)(task, source, options, notices)


def adapter_for(task: pb.Task) -> type[InputAdapter]:
    """Returns the class that reads this task's input, whose attributes describe the kind."""
    if task.kind not in _CLASS_BY_KIND:
        raise InputError(f"This release cannot read input for {task.name}: upgrade labwatt.")
    module = importlib.import_module(f"{__package__}.{task.kind}")
    adapter: type[InputAdapter] = getattr(module, _CLASS_BY_KIND[task.kind])
    return adapter
