"""Chooses a model. A route is a pure function of the bundle, its profile and the constraints."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from labwatt.bundle.draft import default_of
from labwatt.bundle.manifest import Floor, ModelCard
from labwatt.bundle.profile import Cost, Profile
from labwatt.core import formats
from labwatt.core.errors import InputError, NoRouteError, NotFoundError
from labwatt_client.stubs import diagnostics_pb2 as pb

_FIGURES_WITH_FLOORS = ("auroc", "sensitivity", "specificity", "average_precision")
_ROUTES_REMEMBERED = 256
_LONGEST_REMEMBERED_BYTES = 256


@dataclass(frozen=True, slots=True)
class CandidateModel:
    """A model that may be routed to, with its profiled cost."""

    card: ModelCard
    cost: Cost

    @property
    def name(self) -> str:
        return self.card.name

    def seconds_for(self, specimens: float) -> float:
        """Returns the profile's estimate of one run on this many specimens."""
        cost = self.cost
        seconds = cost.seconds * specimens
        return seconds if seconds > cost.seconds_alone else cost.seconds_alone

    def lower_bound(self, figure: str) -> float:
        """Returns a figure's lower 95% bound, or minus infinity if the model lacks the figure."""
        return self.card.figures[figure].low if figure in self.card.figures else -math.inf


@dataclass(frozen=True, slots=True)
class Route:
    """The model that answers a call, and the rule that chose it."""

    candidate: CandidateModel
    reason: pb.RouteReason.ValueType


@dataclass(frozen=True)
class _Demands:
    """A caller's accuracy floors and energy budget."""

    floors: dict[str, float]
    budget_joules: float | None

    @classmethod
    def of(cls, constraints: pb.Constraints) -> "_Demands":
        """Reads the demands in a call's constraints, or raises `InputError`."""
        floors = {
            figure: getattr(constraints, f"min_{figure}")
            for figure in _FIGURES_WITH_FLOORS
            if constraints.HasField(f"min_{figure}")  # type: ignore[arg-type]
        }
        for figure, floor in floors.items():
            if not 0 <= floor <= 1:
                raise InputError(f"min_{figure} is {floor:g}: give a fraction from 0 to 1.")
        if not constraints.max_model_joules >= 0:
            raise InputError("max_model_joules is not an energy: give zero or more joules.")
        has_budget = constraints.HasField("max_model_joules")
        return cls(floors, constraints.max_model_joules if has_budget else None)

    def shortfall(self, candidate: CandidateModel) -> float:
        """Returns how far the candidate is below its worst-met floor, or 0 if it meets all."""
        gaps = (floor - candidate.lower_bound(figure) for figure, floor in self.floors.items())
        return max([0, *gaps])

    def affords(self, candidate: CandidateModel) -> bool:
        """Says whether the candidate is within the budget, if there is one."""
        return self.budget_joules is None or candidate.cost.joules <= self.budget_joules

    def are_met_by(self, candidate: CandidateModel) -> bool:
        """Says whether the candidate meets every floor, within the budget."""
        return not self.shortfall(candidate) and self.affords(candidate)

    def __str__(self) -> str:
        parts = [f"{figure} at least {floor:g}" for figure, floor in self.floors.items()]
        if self.budget_joules is not None:
            parts.append(f"at most {formats.joules(self.budget_joules)}")
        return " and ".join(parts)


class Router:
    """Chooses among the models of one version."""

    def __init__(
        self, cards: Sequence[ModelCard], floor: Floor, default: str | None, profile: Profile
    ) -> None:
        self._floor = floor
        self._profile = profile
        self._default = default
        self.candidates = {
            card.name: CandidateModel(card, profile.costs[card.name]) for card in cards
        }
        self.admitted = [c for c in self.candidates.values() if floor.admits(c.card)]
        self._remembered: dict[bytes, Route] = {}

    @property
    def default(self) -> CandidateModel | None:
        """The model that answers a call with no constraints, if any meets the task's floor."""
        return self._default_among(self.admitted) if self.admitted else None

    @property
    def most_accurate(self) -> CandidateModel:
        return min(self.candidates.values(), key=self._by_accuracy)

    def route(self, constraints: pb.Constraints) -> Route:
        """Returns the route for the constraints, or raises `NoRouteError` rather than break one."""
        key = constraints.SerializeToString()
        route = self._remembered.get(key)
        if route is None:
            route = self._choose(constraints, down=())
            if len(self._remembered) >= _ROUTES_REMEMBERED:
                self._remembered.clear()
            if len(key) <= _LONGEST_REMEMBERED_BYTES:
                self._remembered[key] = route
        return route

    def names_on(self, backend: str) -> frozenset[str]:
        """Returns the names of the models that a backend runs."""
        return frozenset(c.name for c in self.candidates.values() if c.card.backend == backend)

    def fallback(self, constraints: pb.Constraints, down: Collection[str]) -> Route | None:
        """Routes by the same rules among the models that are not `down`, if any of them fits."""
        try:
            return Route(self._choose(constraints, down).candidate, pb.ROUTE_REASON_FALLBACK)
        except NoRouteError:
            return None

    def _choose(self, constraints: pb.Constraints, down: Collection[str]) -> Route:
        demands = _Demands.of(constraints)
        choices = [c for c in self._choices(constraints) if c.name not in down]
        fitting = list(filter(demands.are_met_by, choices))
        if not fitting:
            raise NoRouteError(self._why_nothing_fits(choices, demands))
        if constraints.model:
            return Route(fitting[0], pb.ROUTE_REASON_NAMED)
        if demands.floors:
            return Route(min(fitting, key=self._by_cost), pb.ROUTE_REASON_CHEAPEST_ABOVE_FLOOR)
        if demands.budget_joules is not None:
            return Route(min(fitting, key=self._by_accuracy), pb.ROUTE_REASON_BEST_WITHIN_BUDGET)
        return Route(self._default_among(fitting), pb.ROUTE_REASON_DEFAULT)

    def cannot_explain(self, name: str) -> NoRouteError:
        """Returns the error for asking this model to explain, which names those that can."""
        able = [c.name for c in self.candidates.values() if c.card.explainable]
        fix = f"ask for `explainable`, or name one of {', '.join(able)}"
        return NoRouteError(
            f"{name} cannot explain its answers: {fix if able else 'no model of this task can'}."
        )

    def _choices(self, constraints: pb.Constraints) -> list[CandidateModel]:
        if name := constraints.model:
            if name not in self.candidates:
                names = ", ".join(self.candidates)
                raise NotFoundError(f"No model {name[:64]!r} is served: choose from {names}.")
            if constraints.explainable and not self.candidates[name].card.explainable:
                raise self.cannot_explain(name)
            return [self.candidates[name]]

        choices = [c for c in self.admitted if c.card.explainable or not constraints.explainable]
        if not choices:
            wanted = "explainable model" if constraints.explainable else "model"
            raise NoRouteError(
                f"No {wanted} meets the task's own floor ({self._floor.figure} "
                f"{self._floor.min_value:.3f}, and clearly above chance): "
                "train a better one, or name one if it will do."
            )
        return choices

    def _default_among(self, choices: Sequence[CandidateModel]) -> CandidateModel:
        by_name = {candidate.name: candidate for candidate in choices}
        if self._default in by_name:
            return by_name[self._default]
        cards = [candidate.card for candidate in choices]
        return by_name[str(default_of(cards, self._floor, self._profile))]

    def _by_cost(self, candidate: CandidateModel) -> tuple[float, float, str]:
        return candidate.cost.joules, -self._accuracy(candidate), candidate.name

    def _by_accuracy(self, candidate: CandidateModel) -> tuple[float, float, str]:
        return -self._accuracy(candidate), candidate.cost.joules, candidate.name

    def _accuracy(self, candidate: CandidateModel) -> float:
        return candidate.card.figures[self._floor.figure].value

    def _why_nothing_fits(self, choices: Sequence[CandidateModel], demands: _Demands) -> str:
        if not choices:
            return "Every model that could answer is down."
        if unknown := demands.floors.keys() - choices[0].card.figures.keys():
            return f"This task's models have no {' or '.join(sorted(unknown))}: drop that floor."

        def nearness(candidate: CandidateModel) -> tuple[float, float]:
            return demands.shortfall(candidate), candidate.cost.joules

        def describe(candidate: CandidateModel) -> str:
            figures = demands.floors or [self._floor.figure]
            bounds = [f"{name} {_round_down(candidate.lower_bound(name))}" for name in figures]
            return (
                f"{candidate.name} ({', '.join(bounds)}, {formats.joules(candidate.cost.joules)})"
            )

        nearest = [describe(min(choices, key=nearness))]
        affordable = list(filter(demands.affords, choices)) or choices
        nearest_affordable = describe(min(affordable, key=nearness))
        if nearest_affordable not in nearest:
            nearest.append(nearest_affordable)
        why = (
            f"No model gives {demands}: the nearest, by lower 95% bound and cost, "
            f"{'is' if len(nearest) == 1 else 'are'} {' and '.join(nearest)}."
        )
        has_zone = any(choice.card.indeterminate_rate for choice in choices)
        if has_zone and demands.floors.keys() & {"sensitivity", "specificity"}:
            why += " These figures do not count an indeterminate answer as right."
        return why


def _round_down(bound: float) -> str:
    """Formats a bound so that a floor which is copied from the message is met."""
    return f"{math.floor(bound * 1000) / 1000:.3f}"
