"""`labwatt profile`"""

from typing import Annotated

import typer

from labwatt.bundle.store import Store
from labwatt.cli.options import StoreFolder
from labwatt.core.errors import InputError
from labwatt.energy.settings import EnergySettings


def profile(
    folder: StoreFolder,
    energy: EnergySettings,
    task: Annotated[str | None, typer.Option(help="Only this task.")] = None,
    version: Annotated[str | None, typer.Option(help="Only this version of --task.")] = None,
    device: Annotated[str | None, typer.Option(help="A detector's OpenVINO device.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Time 10 rounds, not 100.")] = False,
) -> None:
    """Measure the models on this machine, and make that the profile for budgets."""
    from labwatt.cli.training import print_costs, progress_display
    from labwatt.training.profiling import measure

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
        with progress_display() as progress:
            spec = bundle.manifest.spec
            measured = measure(models, spec, energy, progress, quick=quick, device=device).profile
        store.set_profile(bundle, measured)
        print_costs(bundle, measured)
