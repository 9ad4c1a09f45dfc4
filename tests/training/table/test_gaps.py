import numpy as np
import pytest

from labwatt.backends.onnx_runtime import Graph
from labwatt.lab.guard.table import TableGuard
from labwatt.lab.refusal import RefusalCode
from labwatt.training.table import even_gaps
from labwatt.training.table.family import LabelledRows
from tests.support.chemistry import blanked, train

ROWS = 600
SICK = np.arange(ROWS) % 2 == 1


def refusal(schema, row):
    return TableGuard(schema).check(np.float32([row])).refusals.get(0)


def refusal_rate(bundle):
    return bundle.cards["lr"].figures["refusal_rate"].value


def marker(random, separation, blank_chance=0.0):
    return blanked(random.normal(20 + separation * SICK, 1), blank_chance, random)


@pytest.fixture(scope="module")
def redundant(tmp_path_factory):
    """An age that says nothing, and ten markers of which any few tell the outcome."""
    random = np.random.default_rng(0)
    columns = {"Age": random.integers(20, 80, ROWS)}
    columns |= {f"Marker {n}": marker(random, 1.5, 0.12) for n in range(10)}
    return train(tmp_path_factory.mktemp("redundant"), columns, SICK)[0]


@pytest.mark.parametrize("as_released", [False, True])
def test_gaps_are_judged_together(redundant, as_released):
    schema = redundant.manifest.spec.inputs
    if as_released:
        schema = schema.model_copy(update={"max_missing_influence": None})
    assert not any(field.required for field in schema.fields[1:])
    assert refusal(schema, [30, np.nan, np.nan, *[20] * 8]) is None
    for results in (0, 1, 2):
        refused = refusal(schema, [30, *[20] * results, *[np.nan] * (10 - results)])
        assert refused.code == RefusalCode.TOO_MANY_MISSING


def test_ordinary_gaps_are_scored(redundant):
    assert refusal_rate(redundant) <= 0.02


def test_an_influential_field_is_optional_where_the_model_works_without_it(tmp_path):
    random = np.random.default_rng(1)
    columns = {"Diameter": marker(random, 2.2, 0.35), "Marker": marker(random, 1.8)}
    bundle, _ = train(tmp_path, columns, SICK)
    diameter = bundle.manifest.spec.inputs.fields[0]
    assert diameter.influence > 0.4
    assert (diameter.required, refusal_rate(bundle)) == (False, 0)


def test_it_is_required_where_the_model_is_blind_without_it(tmp_path):
    random = np.random.default_rng(2)
    columns = {"Diameter": marker(random, 2.5, 0.3), "Marker": marker(random, 0)}
    bundle, said = train(tmp_path, columns, SICK)
    assert bundle.manifest.spec.inputs.fields[0].required
    assert "'Diameter' is required" in said and "on them AUROC is 0." in said
    lacking = np.bincount(SICK[np.isnan(columns["Diameter"])])
    assert (
        f"{lacking[0]} 'negative', {lacking[1]} 'positive', because 'Diameter' is missing" in said
    )
    assert "`required = false` under [fields.Diameter]" in said

    again, _ = train(tmp_path, columns, SICK, schema="[fields.Diameter]\nrequired = false")
    assert refusal_rate(again) == 0


def test_it_is_required_where_only_the_healthy_lack_it(tmp_path):
    random = np.random.default_rng(3)
    columns = {"Hormone": marker(random, 3, np.where(SICK, 0, 0.6)), "Marker": marker(random, 1)}
    bundle, said = train(tmp_path, columns, SICK)
    assert bundle.manifest.spec.inputs.fields[0].required
    assert "the 0 that are 'positive' are too few" in said
    assert "who gets tested" in said


def sensitivity_with_gaps(bundle, panel, random):
    """On new sick patients who lack the first markers. None if they are refused."""
    rows = np.float32(random.normal(20.7, 1, (500, 9)))
    rows[:, :panel] = np.nan
    if TableGuard(bundle.manifest.spec.inputs).check(rows).refusals:
        return None
    probabilities = Graph(bundle.model("lr").graph)({"features": rows})["probabilities"]
    return np.mean(probabilities[:, 1] >= bundle.cards["lr"].cutoff)


@pytest.mark.parametrize("panel", [1, 2])
@pytest.mark.parametrize("is_evened_out", [True, False])
def test_a_gap_that_only_the_healthy_have_does_not_clear_the_sick(
    tmp_path, monkeypatch, panel, is_evened_out
):
    if not is_evened_out:
        # A model that has learned the gap after all must be stopped by the guard.
        monkeypatch.setattr(even_gaps, "_LEAST_DIFFERENCE", 1)
    random = np.random.default_rng(6)
    untested = ~SICK & (random.random(ROWS) < 0.6)
    columns = {f"Marker {n}": marker(random, 0.7) for n in range(9)}
    for n in range(panel):
        columns[f"Marker {n}"][untested] = np.nan
    bundle, said = train(tmp_path, columns, SICK)
    sensitivity = sensitivity_with_gaps(bundle, panel, random)
    if is_evened_out:
        assert sensitivity > 0.7 and refusal_rate(bundle) == 0
    else:
        assert sensitivity is None and "of 'positive' are no longer found" in said


def test_a_field_that_one_class_always_lacks_loses_no_value():
    labels = np.repeat([0, 1, 2], 100)
    values = np.float32(np.where(labels == 2, np.nan, np.arange(300)))
    evened = even_gaps.with_even_gaps(LabelledRows(values[:, np.newaxis], labels, 3, (0,))).features
    assert set(evened[~np.isnan(evened)].tolist()) == set(range(200))
    assert np.isnan(evened).mean() == pytest.approx(2 / 3)


def test_healthy_rows_with_no_results_are_no_evidence_for_an_empty_specimen(tmp_path):
    random = np.random.default_rng(4)
    untested = ~SICK & (random.random(ROWS) < 0.3)
    columns = {"Age": random.normal(50 + 8 * SICK, 10)}
    columns |= {f"Marker {n}": np.where(untested, np.nan, marker(random, 1.2)) for n in range(5)}
    schema = train(tmp_path, columns, SICK)[0].manifest.spec.inputs
    assert refusal(schema, [60, *[np.nan] * 5]).code == RefusalCode.TOO_MANY_MISSING


def test_no_guard_has_seen_the_rows_that_it_is_judged_on(tmp_path):
    random = np.random.default_rng(5)
    columns = {"Marker": marker(random, 2)}
    columns["Marker"][7] = 400
    _, said = train(tmp_path, columns, SICK)
    assert "0 of 300 'negative' (0.0%), 1 of 300 'positive' (0.3%)" in said
    assert "`reach_max = 400` under [fields.Marker]" in said
