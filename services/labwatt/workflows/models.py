"""Lists the models in a store."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from labwatt.bundle.bundle import Bundle
from labwatt.bundle.store import Store
from labwatt.core.errors import InputError, LabwattError

# One model's standing, accuracy and cost, under the keys of `labwatt models --json`.
ModelFacts = dict[str, Any]


def list_models(directory: Path) -> tuple[list[ModelFacts], list[LabwattError]]:
    """Returns every model of every sound version, and what is wrong with each other version."""
    store = Store(directory)
    if not store.tasks():
        raise InputError(f"{directory} holds no task: add one with `labwatt train`.")
    models: list[ModelFacts] = []
    problems: list[LabwattError] = []
    for task in store.tasks():
        for version in store.versions(task):
            try:
                models += _models_of(store, store.bundle(task, version))
            except LabwattError as error:
                problems.append(error)
    return models, problems


def _models_of(store: Store, bundle: Bundle) -> Iterator[ModelFacts]:
    bundle.verify()
    live, profile, manifest = store.promotions(bundle.task), store.profile(bundle), bundle.manifest
    allowed = live.only_models.get(bundle.version, bundle.cards)
    for card in manifest.models:
        facts: ModelFacts = {
            "task": bundle.task,
            "version": bundle.version,
            "model": card.name,
            "default": card.name == manifest.default_model,
            "live": bundle.version == live.version and card.name in allowed,
            "standing": live.standing_of(bundle.version),
            "shadow": bundle.version == live.shadow_version and card.name in allowed,
            "meets_floor": manifest.floor.admits(card),
            "named_only": card.named_only,
            "ranking_figure": manifest.floor.figure,
        }
        for name in ("auroc", manifest.floor.figure):
            figure = card.figures.get(name)
            facts |= {name: figure and figure.value, f"{name}_low": figure and figure.low}
        yield facts | {
            "cutoff": card.cutoff,
            "rule_out_cutoff": card.rule_out_cutoff,
            "indeterminate_rate": card.indeterminate_rate,
            "joules": profile.costs[card.name].joules,
            "energy_source": profile.energy_source,
            "bytes": bundle.graph_bytes(card.name),
        }
