"""Lets a command take a settings record, so that options shared by commands are declared once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from labwatt.core.keywords import (
    Names,
    environment_variable,
    keyword_for,
    record_parameters,
    take_record,
)
from labwatt.core.record import Record

# How pydantic reports the type of a field that is `Names`, optional `Names`, or `Numbers`.
_LIST_TYPES = (tuple[str, ...], Names | None, tuple[float, ...])


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces each parameter that is a `Record` by an option for each of its fields.

    A field's description is the option's help, and the record's title is the heading.
    """
    signature = inspect.signature(command, eval_str=True)
    records = record_parameters(signature)

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        settings = {name: take_record(record, arguments, _flag) for name, record in records.items()}
        command(**arguments, **settings)

    # The help shows its headings in the order of these parameters.
    expanded = []
    for parameter in signature.parameters.values():
        if record := records.get(parameter.name):
            expanded += [_option(record, name) for name in record.model_fields]
        else:
            expanded.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
    vars(run)["__signature__"] = inspect.Signature(expanded)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in expanded}
    return run


def _option(record: type[Record], name: str) -> inspect.Parameter:
    field = record.model_fields[name]
    keyword = keyword_for(name, field)
    if keyword.annotation in _LIST_TYPES:
        # On the command line, a list is one word with commas in it.
        default = keyword.default if field.is_required() else ",".join(keyword.default or ())
        keyword = keyword.replace(annotation=str | None, default=default or None)
    # A switch that is off by default needs no --no-switch.
    spellings = [_flag(name)] if field.default is False else []
    option = typer.Option(
        *spellings,
        help=field.description,
        metavar="<path>" if list[Path] in get_args(keyword.annotation) else None,
        envvar=environment_variable(field),
        rich_help_panel=record.model_config.get("title"),
    )
    # Where Python callers may also give a data frame, a command takes only the path.
    annotation = Path | None if Path in get_args(keyword.annotation) else keyword.annotation
    return keyword.replace(annotation=Annotated[annotation, option])


def as_arguments(record: Record) -> list[str]:
    """Returns the options that give a child process the same settings."""
    arguments = []
    for name, value in record.model_dump(exclude_defaults=True).items():
        if isinstance(value, bool):
            arguments.append(_flag(name if value else f"no_{name}"))
        elif isinstance(value, tuple):
            arguments.append(f"{_flag(name)}={','.join(value)}")
        else:
            arguments.append(f"{_flag(name)}={value}")
    return arguments


def _flag(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")
