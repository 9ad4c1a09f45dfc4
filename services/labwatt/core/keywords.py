"""Lets options be declared once, as a `Record`, for both a command and the Python API."""

import difflib
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import BeforeValidator, ValidationError
from pydantic.fields import FieldInfo

from labwatt.core.errors import InputError
from labwatt.core.paths import expand_home
from labwatt.core.record import Record

Result = TypeVar("Result")


def _split_names(given: object) -> tuple[str, ...]:
    if isinstance(given, str):
        given = given.split(",")
    elif not isinstance(given, Iterable):
        given = [given]
    names = (str(name).strip() for name in given)
    return tuple(name for name in names if name)


# Some names, given as a list or as one text with commas between them.
Names = Annotated[tuple[str, ...], BeforeValidator(_split_names)]
# Some numbers, given in the same ways.
Numbers = Annotated[tuple[float, ...], BeforeValidator(_split_names)]


def with_keywords(function: Callable[..., Result]) -> Callable[..., Result]:
    """Replaces each parameter that is a `Record` by a keyword for each of the record's fields.

    The keywords appear in the signature and at the end of the docstring. One that is unknown,
    missing or invalid raises `InputError`, and so does a file that cannot be opened.
    """
    signature = inspect.signature(function, eval_str=True)
    records = record_parameters(signature)
    parameters = [each for each in signature.parameters.values() if each.name not in records]
    for record in records.values():
        parameters += [keyword_for(name, field) for name, field in record.model_fields.items()]
    flat = signature.replace(parameters=parameters)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Result:
        bound = _bind(function.__name__, flat, arguments, keywords)
        given = {name: _plain(value) for name, value in bound.items()}
        built = {name: take_record(record, given) for name, record in records.items()}
        for name, value in given.items():
            _check_simple_type(signature.parameters[name], value)
        try:
            return function(**given, **built)
        except OSError as error:
            raise InputError.from_os_error(error) from error

    vars(call)["__signature__"] = flat
    call.__doc__ = "\n\n".join([inspect.getdoc(function) or "", *map(_describe, records.values())])
    return call


def keywords_of(*records: Record) -> dict[str, Any]:
    """Returns the keywords that give these same options to a function under `with_keywords`."""
    keywords: dict[str, Any] = {}
    for record in records:
        keywords |= {name: getattr(record, name) for name in record.model_fields_set}
    return keywords


def flags_given(record: Record) -> list[str]:
    """Returns the options that differ from their defaults, as a command spells them."""
    flags = []
    for name, field in type(record).model_fields.items():
        if getattr(record, name) != field.default:
            flags.append("--" + name.replace("_", "-"))
    return flags


def record_parameters(signature: inspect.Signature) -> dict[str, type[Record]]:
    """Returns the type of each parameter that is a `Record`, by the parameter's name."""
    return {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, Record)
    }


def keyword_for(name: str, field: FieldInfo) -> inspect.Parameter:
    """Returns a keyword-only parameter that has a field's type and default."""
    default: object = inspect.Parameter.empty
    if not field.is_required():
        default = field.get_default(call_default_factory=True)
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=field.annotation)


def environment_variable(field: FieldInfo) -> str | None:
    """Returns the variable that also sets a field, named by `json_schema_extra={"env": NAME}`."""
    extra = field.json_schema_extra
    return str(extra["env"]) if isinstance(extra, dict) and "env" in extra else None


def take_record(
    record: type[Record], given: dict[str, Any], spell: Callable[[str], str] = str
) -> Record:
    """Removes a record's fields from `given` and builds the record from them.

    `None` stands for the default. An error names the field as `spell` writes it.
    """
    values = {}
    for name, field in record.model_fields.items():
        value = given.pop(name, None)
        variable = environment_variable(field)
        if value is None and variable:
            value = os.environ.get(variable) or None
        if field.annotation in (Path, Path | None) and isinstance(value, str | Path):
            value = expand_home(value)
        if value is not None:
            values[name] = value
    try:
        return record(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        place = f"{spell(str(problem['loc'][0]))}: " if problem["loc"] else ""
        raise InputError(f"{place}{problem['msg'].removeprefix('Value error, ')}.") from None


def _bind(
    name: str, signature: inspect.Signature, arguments: Iterable[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    for keyword in keywords:
        if keyword not in signature.parameters:
            similar = difflib.get_close_matches(keyword, signature.parameters, n=1)
            advice = f"did you mean {similar[0]!r}?" if similar else f"see help(labwatt.{name})."
            raise InputError(f"{name}() has no option {keyword!r}: {advice}")
    try:
        return signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise InputError(f"{name}() cannot run ({error}): see help(labwatt.{name}).") from None


def _plain(value: Any) -> Any:
    """Returns a NumPy integer, such as a version that was taken from a frame, as Python's own."""
    return int(value) if isinstance(value, Integral) and not isinstance(value, int) else value


def _check_simple_type(parameter: inspect.Parameter, value: object) -> None:
    """Checks a text, number or path. A richer value, such as a table, is checked as it is read."""
    annotation = parameter.annotation
    members = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    types = tuple(get_origin(member) or member for member in members)
    if set(types) <= {str, int, os.PathLike, NoneType} and not isinstance(value, types):
        wanted = "a path" if os.PathLike in types else "text"
        raise InputError(f"{parameter.name}: Input should be {wanted}, not {type(value).__name__}.")


def _describe(record: type[Record]) -> str:
    lines = [f"{record.model_config.get('title') or 'Options'}:"]
    for name, field in record.model_fields.items():
        lines.append(f"    {name}: {field.description}")
    return "\n".join(lines)
