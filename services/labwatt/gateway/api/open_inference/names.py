"""Reads a model's name: `TASK`, which is routed, or `TASK.MODEL`."""

# With this after its name, a table task's metadata lists a tensor for each field, not the matrix.
BY_FIELD = ":fields"


def task_and_model(name: str) -> tuple[str, str]:
    """Returns the task that a name stands for, and the model, which is empty if it is routed."""
    task, _, model = name.removesuffix(BY_FIELD).partition(".")
    return task, model
