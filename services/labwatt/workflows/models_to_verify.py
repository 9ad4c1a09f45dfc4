"""Chooses the models that a verification judges, and those that it compares them with."""

from collections.abc import Sequence

from labwatt.core.errors import InputError
from labwatt.workflows.tasks import TaskCatalog
from labwatt_client import pb


def models_to_verify(task: pb.Task, only: Sequence[str]) -> list[pb.Model]:
    """Returns the named models, or else the routable ones, with the default model first."""
    by_name = {model.name: model for model in task.models}
    names = only or [model.name for model in task.models if model.meets_floor]
    if not names or not by_name.keys() >= set(names):
        problem = "--only names a model that is not served" if names else "No model is routable"
        raise InputError(f"{problem}: give --only some of {', '.join(by_name)}.")
    models = [by_name[name] for name in dict.fromkeys(names)]
    return sorted(models, key=lambda model: model.name != task.default_model)


def other_version(client: TaskCatalog, task: pb.Task, against: str) -> pb.Task:
    """Describes the version that `--against` names, which must not be the one being verified."""
    other = client.task(task.name, against)
    if other.version == task.version:
        raise InputError(
            f"Version {task.version} would be compared with itself: name the new one with "
            "--version, and the old one with --against."
        )
    return other


def counterpart(model: pb.Model, task: pb.Task, other: pb.Task) -> str:
    """Names the model of the other version that answers the callers whom this one would."""
    if model.name != task.default_model and any(each.name == model.name for each in other.models):
        return model.name
    best = max(other.models, key=lambda each: each.figures[other.ranking_figure].value)
    return other.default_model or best.name
