"""`labwatt models`"""

import json
from typing import TYPE_CHECKING

from labwatt.cli.options import AsJson, StoreFolder
from labwatt.cli.tables import print_table
from labwatt.core import formats

if TYPE_CHECKING:
    from labwatt.workflows.models import ModelFacts

EXAMPLE = "labwatt models models"


def models(directory: StoreFolder, as_json: AsJson = False) -> None:
    """List every model of every version, with its accuracy and cost."""
    from labwatt.workflows.models import list_models

    found, problems = list_models(directory)
    if found and as_json:
        print(json.dumps(found, indent=2))
    elif found:
        accuracy = "accuracy (lower 95% bound)"
        header = ["task", "version", "model", accuracy, "per specimen", "size", ""]
        print_table(header, map(_cells, found))
    if problems:
        raise problems[0]


def _cells(facts: "ModelFacts") -> list[str]:
    marks = []
    # A model of the live version that `--only` leaves out is not marked as live.
    if facts["live"] or facts["standing"] != "live":
        marks.append(facts["standing"])
    if facts["shadow"]:
        marks.append("shadow")
    if facts["default"]:
        marks.append("default")
    if not facts["meets_floor"]:
        marks.append("only if named" if facts["named_only"] else "below floor")
    if facts["indeterminate_rate"] is not None:
        marks.append(f"{formats.percent(facts['indeterminate_rate'])} indeterminate")
    figure = facts["ranking_figure"]
    heading = "AUROC" if figure == "auroc" else "AP"
    return [
        facts["task"],
        facts["version"],
        facts["model"],
        f"{heading} {facts[figure]:.3f} ({facts[f'{figure}_low']:.3f})",
        f"{formats.joules(facts['joules'])} ({facts['energy_source']})",
        f"{facts['bytes'] / 1000:,.0f} kB",
        ", ".join(marks),
    ]
