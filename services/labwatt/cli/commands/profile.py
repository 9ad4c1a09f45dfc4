"""`labwatt profile`"""

from typing import Annotated

import typer

from labwatt.bundle.bundle import Bundle
from labwatt.bundle.profile import Profile
from labwatt.bundle.store import Store
from labwatt.cli.options import StoreFolder
from labwatt.cli.tables import print_table
from labwatt.core import formats
from labwatt.core.errors import InputError
from labwatt.energy.settings import EnergySettings

EXAMPLE = "labwatt profile models --task uti"


def profile(
    folder: StoreFolder,
    energy: EnergySettings,
    task: Annotated[str | None, typer.Option(help="Measure only this task.")] = None,
    version: Annotated[
        str | None, typer.Option(help="Measure only this version of --task.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="The OpenVINO device that runs detectors.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Time 10 rounds, not 100.")] = False,
) -> None:
    """Measure the time and energy that each model takes on this machine.

    Energy budgets then go by these measurements, instead of those taken at training.
    """
    from labwatt.training.profiling import measure
    from labwatt.workflows.train_display import training_display

    if version and not task:
        raise InputError("--version belongs to a task: add --task.")
    store = Store(folder)
    bundles = [
        store.bundle(name, number)
        for name in ([task] if task else store.tasks())
        for number in ([version] if version else store.versions(name))
    ]
    if not bundles:
        raise InputError(f"{folder} holds no models: name the folder that `train --out` wrote.")
    for bundle in bundles:
        models = [bundle.model(name) for name in bundle.cards]
        with training_display() as progress:
            spec = bundle.manifest.spec
            measured = measure(models, spec, energy, progress, quick=quick, device=device).profile
        store.set_profile(bundle, measured)
        _print_costs(bundle, measured)


def _print_costs(bundle: Bundle, profile: Profile) -> None:
    at_training = bundle.training_profile()
    rows = []
    for name, cost in sorted(profile.costs.items(), key=lambda item: item[1].joules):
        rows.append(
            [
                name,
                formats.joules(cost.joules),
                formats.joules(at_training.costs[name].joules),
                formats.seconds(cost.seconds),
                formats.joules(cost.joules_alone),
                formats.seconds(cost.seconds_alone),
            ]
        )
    header = ["Model", "Energy", "At training", "Time", "Energy alone", "Time alone"]
    print_table(header, rows, f"Version {bundle.version} of {bundle.task}")
    print(f"Energy is per specimen, {formats.energy_source(profile.energy_source)}.")
