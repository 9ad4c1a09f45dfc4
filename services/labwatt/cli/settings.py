"""Lets a command take a settings record, so that options shared by commands are declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from labwatt.core.errors import InputError
from labwatt.core.record import Record


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces each parameter that is a `Record` by an option for each of its fields.

    A field's description is the option's help, the record's title is the heading, and the field's
    `json_schema_extra={"env": NAME}` names an environment variable that also sets it.
    """
    parameters = inspect.signature(command, eval_str=True).parameters
    records = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, Record)
    }

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        settings = {
            name: _build(record, {field: arguments.pop(field) for field in record.model_fields})
            for name, record in records.items()
        }
        command(**arguments, **settings)

    expanded = [
        p.replace(kind=p.KEYWORD_ONLY) for p in parameters.values() if p.name not in records
    ]
    expanded += [
        _option(record, name) for record in records.values() for name in record.model_fields
    ]
    vars(run)["__signature__"] = inspect.Signature(expanded)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in expanded}
    return run


def _option(record: type[Record], name: str) -> inspect.Parameter:
    field = record.model_fields[name]
    extra = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    # A switch that is off by default needs no --no-switch.
    spellings = [_flag(name)] if field.default is False else []
    option = typer.Option(
        *spellings,
        help=field.description,
        envvar=str(extra["env"]) if "env" in extra else None,
        rich_help_panel=record.model_config.get("title"),
    )
    required = field.is_required()
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty
        if required
        else field.get_default(call_default_factory=True),
        annotation=Annotated[field.annotation, option],
    )


def _build(record: type[Record], values: dict[str, Any]) -> Record:
    try:
        return record(**{name: value for name, value in values.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        place = f"{_flag(str(problem['loc'][0]))}: " if problem["loc"] else ""
        raise InputError(f"{place}{problem['msg'].removeprefix('Value error, ')}.") from None


def as_arguments(record: Record) -> list[str]:
    """The options that give a child process the same settings."""
    arguments = []
    for name, value in record.model_dump(exclude_defaults=True).items():
        if isinstance(value, bool):
            arguments.append(_flag(name if value else f"no_{name}"))
        else:
            arguments.append(f"{_flag(name)}={value}")
    return arguments


def _flag(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")
