"""Finds the version of a task that a workflow will use."""

from typing import Protocol

from labwatt.workflows.notices import Notices
from labwatt_client import pb


class TaskCatalog(Protocol):
    """A client of a server, or of a store in this process."""

    def task(self, name: str, version: str = "") -> pb.Task:
        """Describes a version of a task, which is the live one by default."""


def describe_task(client: TaskCatalog, name: str, version: str, notices: Notices) -> pb.Task:
    """Describes a version of a task, with a notice if its answers will only be a trial."""
    task = client.task(name, version)
    if task.trial_only:
        notices.add(
            f"This is a trial: version {task.version} of {name} is not in service, "
            "so do not report its answers."
        )
    return task
