"""Renders a report: one self-contained HTML file, in which users' text stays text."""

from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from labwatt.bundle.draft import VERSION_MARK
from labwatt.core import formats


def render(template: str, **values: object) -> str:
    """Fills in a template from `templates/`, and escapes every value that is not `Markup`."""
    return _environment().get_template(template).render(written=datetime.now(UTC), **values)


def _unbroken(quantity: str) -> str:
    return quantity.replace(" ", "\N{NO-BREAK SPACE}")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("labwatt.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.globals["release"] = version("labwatt")
    environment.globals["stored_version"] = Markup(VERSION_MARK)
    environment.filters |= {
        "joules": lambda value: _unbroken(formats.joules(value)),
        "seconds": lambda value: _unbroken(formats.seconds(value)),
        "percent": formats.percent,
        "count": formats.count,
        "ratio": formats.ratio,
        "p_value": formats.p_value,
        "energy_source": formats.energy_source,
    }
    return environment
