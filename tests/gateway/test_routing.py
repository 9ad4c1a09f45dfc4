import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labwatt.bundle.draft import default_of, floor_of
from labwatt.core.errors import InputError, NoRouteError, NotFoundError
from labwatt.gateway.routing import Router
from labwatt_client import pb
from tests.support.bundles import MODELS, card, profile


def router_of(cards, joules):
    floor, costs = floor_of(cards), profile(joules)
    return Router(cards, floor, default_of(cards, floor, costs), costs)


@pytest.fixture
def router():
    cards = [card(name, auroc=m[1], explainable=name == "lr") for name, m in MODELS.items()]
    return router_of(cards, {name: m[2] for name, m in MODELS.items()})


@pytest.mark.parametrize(
    ("constraints", "model", "reason"),
    [
        ({}, "lean", pb.ROUTE_REASON_DEFAULT),
        ({"min_auroc": 0.5}, "lr", pb.ROUTE_REASON_CHEAPEST_ABOVE_FLOOR),
        ({"min_auroc": 0.85}, "lean", pb.ROUTE_REASON_CHEAPEST_ABOVE_FLOOR),
        ({"min_sensitivity": 0.779}, "forest", pb.ROUTE_REASON_CHEAPEST_ABOVE_FLOOR),
        ({"max_model_joules": 1}, "forest", pb.ROUTE_REASON_BEST_WITHIN_BUDGET),
        ({"max_model_joules": 1e-5}, "lean", pb.ROUTE_REASON_BEST_WITHIN_BUDGET),
        ({"max_model_joules": 1, "min_auroc": 0.8}, "lr", pb.ROUTE_REASON_CHEAPEST_ABOVE_FLOOR),
        ({"model": "weak"}, "weak", pb.ROUTE_REASON_NAMED),
        ({"explainable": True}, "lr", pb.ROUTE_REASON_DEFAULT),
    ],
)
def test_each_rule(router, constraints, model, reason):
    route = router.route(pb.Constraints(**constraints))
    assert (route.candidate.name, route.reason) == (model, reason)


@pytest.mark.parametrize(
    ("constraints", "error", "words"),
    [
        ({"min_auroc": 0.89}, NoRouteError, r"is forest \(auroc 0.880, 1 mJ\)"),
        ({"min_auroc": 0.879, "max_model_joules": 1e-5}, NoRouteError, "forest .* and lean"),
        ({"max_model_joules": 5e-7}, NoRouteError, r"lr \(auroc 0.840, 1 µJ\)"),
        ({"max_model_joules": 0}, NoRouteError, "at most 0 J"),
        ({"model": "weak", "min_auroc": 0.8}, NoRouteError, "weak"),
        ({"model": "lean", "explainable": True}, NoRouteError, "name one of lr"),
        ({"min_average_precision": 0.5}, NoRouteError, "have no average_precision"),
        ({"model": "svm"}, NotFoundError, "weak, lr, lean, forest"),
        ({"min_auroc": 85}, InputError, "from 0 to 1"),
        ({"min_auroc": math.nan}, InputError, "from 0 to 1"),
        ({"max_model_joules": math.nan}, InputError, "not an energy"),
    ],
)
def test_refuses_rather_than_downgrade(router, constraints, error, words):
    with pytest.raises(error, match=words):
        router.route(pb.Constraints(**constraints))


def test_a_model_no_better_than_chance_answers_only_by_name():
    router = router_of([card("coin", auroc=0.51)], {"coin": 1})
    with pytest.raises(NoRouteError, match="above chance"):
        router.route(pb.Constraints())
    assert router.route(pb.Constraints(model="coin")).candidate.name == "coin"


def test_the_default_is_chosen_by_validation_and_survives_a_new_profile():
    cards = [
        card("a", auroc=0.9, validation_score=0.85),
        card("b", auroc=0.88),
        card("c", auroc=0.88),
    ]
    floor = floor_of(cards)
    assert default_of(cards, floor, profile({"a": 1, "b": 2, "c": 3})) == "b"
    assert Router(cards, floor, "b", profile({"a": 3, "b": 2, "c": 1})).default.name == "b"


shares = st.integers(45, 99).map(lambda percent: percent / 100)
energies = st.integers(-8, 0).map(lambda power: 10.0**power)


@given(
    models=st.lists(st.tuples(shares, shares, shares, energies, st.booleans()), min_size=1),
    floors=st.dictionaries(st.sampled_from(["auroc", "sensitivity"]), shares),
    budget=st.none() | energies,
    explainable=st.booleans(),
    down=st.sets(st.sampled_from(["m0", "m1", "m2"])),
)
def test_no_route_breaks_a_floor_or_a_budget(models, floors, budget, explainable, down):
    cards = [
        card(f"m{n}", "trees", auroc, validated, explains, sensitivity=sensitivity)
        for n, (auroc, validated, sensitivity, _, explains) in enumerate(models)
    ]
    joules = {f"m{n}": model[3] for n, model in enumerate(models)}
    best = max(model[0] for model in models)
    allowed = [
        c
        for c in cards
        if c.figures["auroc"].value >= best - 0.05
        and c.figures["auroc"].low > 0.5
        and all(c.figures[figure].low >= floor for figure, floor in floors.items())
        and (budget is None or joules[c.name] <= budget)
        and (c.explainable or not explainable)
        and c.name not in down
    ]
    constraints = pb.Constraints(
        max_model_joules=budget,
        explainable=explainable,
        **{f"min_{f}": v for f, v in floors.items()},
    )

    route = router_of(cards, joules).fallback(constraints, down)

    assert (route is None) == (not allowed)
    if route is None:
        return
    chosen = route.candidate.card
    assert chosen in allowed
    assert router_of(cards[::-1], joules).fallback(constraints, down).candidate.card == chosen
    if not down:
        assert router_of(cards, joules).route(constraints).candidate.card == chosen
    if floors:
        assert joules[chosen.name] == min(joules[c.name] for c in allowed)
    elif budget is not None:
        assert chosen.figures["auroc"].value == max(c.figures["auroc"].value for c in allowed)
