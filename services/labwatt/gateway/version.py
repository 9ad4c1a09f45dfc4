"""One version of a task, ready to answer."""

from dataclasses import dataclass

from labwatt.bundle.bundle import Bundle, BundleId
from labwatt.bundle.live import Live, Standing
from labwatt.bundle.profile import Profile
from labwatt.bundle.store import Store
from labwatt.core.errors import NotFoundError
from labwatt.gateway.kinds.registry import kind_for
from labwatt.gateway.routing import CandidateModel, Router
from labwatt_client.stubs import diagnostics_pb2 as pb


@dataclass(frozen=True)
class ServingPlan:
    """All that the store says about how a version is served. It is cheap to read and compare."""

    bundle: BundleId
    only_models: tuple[str, ...] | None
    site_profile: Profile | None
    standing: Standing

    @classmethod
    def read(cls, store: Store, task: str, version: str = "") -> "ServingPlan":
        """Reads what the store says about `version`, or else about the live one."""
        live = store.promotions(task) if version else store.live(task)
        return cls.under(live, store, store.bundle_id(task, version or live.version))

    @classmethod
    def under(cls, live: Live, store: Store, bundle: BundleId) -> "ServingPlan":
        """Says how the bundle would be served if `live` were its task's `live.json`."""
        only_models = live.only_models.get(bundle.version)
        standing = live.standing_of(bundle.version)
        return cls(bundle, only_models, store.site_profile(bundle), standing)


class ServedVersion:
    """A verified bundle with its reader and router. It never changes.

    A call holds one from start to end, so that no answer mixes versions.
    """

    def __init__(self, store: Store, plan: ServingPlan) -> None:
        self.plan = plan
        self.is_trial_only = plan.standing.is_trial_only
        self.bundle = Bundle(store.root / plan.bundle.task / plan.bundle.version)
        self.bundle.verify()
        self.id = self.bundle.id
        manifest = self.bundle.manifest
        if unknown := set(plan.only_models or ()) - self.bundle.cards.keys():
            raise NotFoundError(
                f"Version {self.id.version} of {self.id.task} has no model "
                f"{', '.join(sorted(unknown))}: promote it with some of "
                f"{', '.join(self.bundle.cards)}."
            )
        cards = [self.bundle.cards[name] for name in plan.only_models or self.bundle.cards]
        profile = plan.site_profile or self.bundle.training_profile()
        self.kind = kind_for(manifest.spec)
        self.router = Router(cards, manifest.floor, manifest.default_model, profile)
        self.backend_names = {card.backend for card in cards}
        self.most_accurate_joules = self.router.most_accurate.cost.joules
        self.description = self._describe(profile)
        classes = self.description.classes
        has_positives = all("positive_rate" in card.figures for card in cards) and len(classes) == 2
        self.positive_label = classes[1] if has_positives else None

    def _describe(self, profile: Profile) -> pb.Task:
        manifest, default = self.bundle.manifest, self.router.default
        task = pb.Task(
            name=self.id.task,
            version=self.id.version,
            kind=manifest.spec.kind,
            models=map(self._describe_model, self.router.candidates.values()),
            default_model=default.name if default else "",
            ranking_figure=manifest.floor.figure,
            floor=manifest.floor.min_value,
            evaluation=manifest.evaluation,
            energy_source=profile.energy_source,
            # The release that wrote a bundle rejects keys that are newer, so none is added to it.
            spec_json=manifest.spec.model_dump_json(exclude_unset=True),
            trial_only=self.is_trial_only,
            sha256=self.id.sha256,
            gaps=manifest.gaps,
        )
        task.MergeFrom(self.kind.describe())
        return task

    def _describe_model(self, candidate: CandidateModel) -> pb.Model:
        card = candidate.card
        return pb.Model(
            name=card.name,
            description=card.description,
            backend=card.backend,
            figures={name: pb.Figure(**dict(figure)) for name, figure in card.figures.items()},
            joules_per_specimen=candidate.cost.joules,
            cutoff=card.cutoff,
            rule_out_cutoff=card.rule_out_cutoff,
            meets_floor=self.bundle.manifest.floor.admits(card),
            explainable=card.explainable,
        )
