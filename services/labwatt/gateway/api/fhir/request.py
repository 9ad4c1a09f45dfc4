"""Reads a call of $predict: its parameters, and the Bundle that it carries."""

from collections.abc import Collection
from dataclasses import dataclass

from labwatt.core.errors import InputError
from labwatt.gateway.api.fhir.bundle import FhirBundle
from labwatt.gateway.api.fhir.definitions import PARAMETERS
from labwatt.gateway.api.fhir.elements import Json
from labwatt.lab.names import listed
from labwatt.service.http.json_body import parse_object
from labwatt_client import pb

_PURPOSES = {
    "care": pb.PURPOSE_UNSPECIFIED,
    "verification": pb.PURPOSE_VERIFICATION,
    "load-test": pb.PURPOSE_LOAD_TEST,
}


@dataclass(frozen=True)
class PredictOperation:
    """What one call of $predict asks for."""

    task: str
    bundle: FhirBundle
    constraints: pb.Constraints
    # Predictions are released as final, with no review in the laboratory.
    is_final: bool
    # The reports of one Specimen get one answer between them.
    pools_reports: bool


def read_operation(body: bytes, query: dict[str, str]) -> PredictOperation:
    """Returns the call in a Bundle or a Parameters resource, or raises `InputError`."""
    document = parse_object(body)
    if document.get("resourceType") == "Parameters":
        document = _unwrapped(document, query)
    if not query.get("task"):
        raise InputError("Name the task, as in /fhir/$predict?task=uti.")
    purpose = _PURPOSES[_choice(query, "purpose", _PURPOSES)]
    constraints = pb.Constraints(model=query.get("model", ""), purpose=purpose)
    is_final = _choice(query, "status", ("preliminary", "final")) == "final"
    pools = _choice(query, "pool", ("none", "specimen")) == "specimen"
    return PredictOperation(query["task"], FhirBundle(document), constraints, is_final, pools)


def _unwrapped(parameters: Json, query: dict[str, str]) -> Json:
    """Returns the one resource among the parameters, and adds the others to `query`."""
    resources, sent = [], parameters.get("parameter")
    for each in sent if isinstance(sent, list) else ():
        match each:
            case {"resource": dict(resource)}:
                resources.append(resource)
            case {"name": str(name), "valueString": str(value)} | {
                "name": str(name),
                "valueCode": str(value),
            } if name in PARAMETERS:
                if query.setdefault(name, value) != value:
                    raise InputError(f"The parameter {name} has two values: give it once.")
            case _:
                raise InputError(f"Give only a Bundle, and {listed(PARAMETERS)} as valueString.")
    if len(resources) != 1:
        raise InputError("Give one Bundle among the parameters, as `bundle`.")
    return resources[0]


def _choice(query: dict[str, str], name: str, choices: Collection[str]) -> str:
    """Returns a parameter's value. The first choice is the default."""
    value = query.get(name, next(iter(choices)))
    if value not in choices:
        raise InputError(f"The parameter {name} is one of {listed(choices)}: correct it.")
    return value
