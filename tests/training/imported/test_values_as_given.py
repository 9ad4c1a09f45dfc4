"""The model sees each value as its user's own code would, or the user is asked."""

import json
import tomllib

import numpy as np
import pytest
import xgboost
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from labwatt import InputError
from labwatt.lab.field_reader import FieldReader
from labwatt.lab.refusal import Refusal
from tests.support.own_models import COLUMNS, NUMBERS, is_positive, network, pipeline, specimens

OLD, NEW = specimens(), specimens(seed=1)
TREES = xgboost.XGBClassifier(n_estimators=12, n_jobs=1).fit(OLD[NUMBERS], is_positive(OLD))
PIPELINE = pipeline(LogisticRegression()).fit(OLD[COLUMNS], OLD.Outcome)


def graded(table, second="2+"):
    grades = np.array(["neg", "trace", "1+", second])[table.Score.astype(int) // 8]
    return table.assign(Smear=grades, Ward="day")


DIPSTICK = pipeline(LogisticRegression()).fit(graded(OLD)[COLUMNS], OLD.Outcome)


def with_cell(column, text):
    table = NEW.astype({column: object})
    table.loc[3, column] = text
    return table


def assert_same(wrapped, expected):
    np.testing.assert_allclose(wrapped.probabilities, expected, rtol=0, atol=2e-6)


@pytest.mark.parametrize(
    ("model", "table", "options", "problem"),
    [
        (network()[0], NEW, {}, "takes 3 columns and does not name them"),
        (network()[0], NEW, {"fields": "Marker,Index"}, "--fields names 2"),
        (network()[0], NEW, {"fields": "Marker,Marker,Score"}, "two of the model's inputs"),
        (network()[0], NEW, {"fields": "Marker,Index,Outcome"}, "which here is the outcome"),
        (network()[0], NEW, {"fields": "Marker,Index,Ward"}, "say which number each stands for"),
        (TREES, NEW, {"fields": "Index,Marker,Score"}, "where the model has 'Marker'"),
        (TREES, NEW.drop(columns="Index"), {}, "takes 'Index', which .* does not have"),
        (TREES, with_cell("Index", "<0.5"), {}, "line 5: 'Index' is '<0.5'"),
        (TREES, with_cell("Index", "2-4"), {}, "line 5: 'Index' is '2-4'"),
        (TREES, with_cell("Index", -999), {}, "has -999 where it was not done"),
        (TREES, with_cell("Index", -999), {"not_done": "number"}, "-999 beside other gaps"),
        (DIPSTICK, graded(NEW, "++"), {}, r"has '\+\+', which the model knows only as '2\+'"),
        (PIPELINE, with_cell("Ward", "icu"), {}, "reads the 'icu' in 'Ward' as 'ICU'"),
        (PIPELINE, NEW.assign(Ward=NEW.Ward + " ward"), {}, "the model knows only"),
    ],
)
def test_nothing_is_guessed(wrap, model, table, options, problem):
    with pytest.raises(InputError, match=problem):
        wrap(model, table, **options)


def test_a_code_for_not_done_reaches_the_model_as_the_user_says(wrap):
    coded = NEW.fillna({"Index": -999})
    wrapped = wrap(TREES, coded, not_done="number")
    assert_same(wrapped, TREES.predict_proba(coded[NUMBERS]))
    assert wrapped.fields["Index"].missing == ("-999",)
    assert_same(wrap(TREES, coded, not_done="gap"), TREES.predict_proba(NEW[NUMBERS]))


def with_zeros(table):
    return table.assign(Marker=table.Marker.where(table.Marker > OLD.Marker.quantile(0.4), 0))


@pytest.mark.parametrize("given", ["file", "file with missing=0", "estimator", "pipeline"])
def test_xgboost_that_took_zeros_for_gaps_is_asked_about(wrap, tmp_path, given):
    old, new = (with_zeros(table).fillna({"Index": 0}) for table in (OLD, NEW))
    is_dense = "missing" in given
    as_matrix = np.array if is_dense else csr_matrix
    model = xgboost.XGBClassifier(n_estimators=12, n_jobs=1, missing=0 if is_dense else np.nan)
    if given == "pipeline":
        model = make_pipeline(MaxAbsScaler(), model)
    model.fit(as_matrix(old[NUMBERS].to_numpy()), is_positive(old))
    own = model.predict_proba(as_matrix(new[NUMBERS].to_numpy()))
    if "file" in given:
        model.save_model(tmp_path / "model.json")
        model = tmp_path / "model.json"
    with pytest.raises(InputError, match="add --zeros gap if it was trained on a sparse"):
        wrap(model, new, fields=NUMBERS)
    with pytest.raises(InputError, match=r"differs from 'Own' .* --zeros"):
        wrap(model, new.assign(Own=own[:, 1]), fields=NUMBERS, expect="Own")
    assert_same(wrap(model, new, fields=NUMBERS, zeros="gap"), own)


def test_xgboost_that_took_zeros_as_numbers_is_asked_about_only_if_few_rows_show_it(wrap):
    old, new = with_zeros(OLD), with_zeros(NEW)
    model = xgboost.XGBClassifier(n_estimators=12, n_jobs=1).fit(old[NUMBERS], is_positive(old))
    assert_same(wrap(model.get_booster(), new), model.predict_proba(new[NUMBERS]))
    few = new.drop(new.index[(new[NUMBERS] == 0).any(axis=1)][5:])
    with pytest.raises(InputError, match="or else --zeros number"):
        wrap(model.get_booster(), few)
    own = model.predict_proba(few[NUMBERS])
    assert_same(wrap(model.get_booster(), few, zeros="number"), own)
    assert_same(wrap(model, few), own)


def test_the_missing_number_of_an_old_xgboost_file_is_kept(wrap):
    booster = TREES.get_booster().copy()
    booster.set_attr(scikit_learn='{"missing": -999}')
    assert_same(wrap(booster, NEW.fillna({"Index": -999})), TREES.predict_proba(NEW[NUMBERS]))


def test_codes_that_xgboost_does_not_store_are_asked_for(wrap, tmp_path):
    def coded(table):
        rows = np.column_stack([table.Score % 3, table.Marker])
        names = {"feature_names": ["Score", "Marker"], "feature_types": ["c", "q"]}
        return xgboost.DMatrix(rows, is_positive(table), enable_categorical=True, **names)

    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, coded(OLD), 8)
    stored = json.loads(booster.save_raw("json"))
    # Releases before 3 wrote NaN as the threshold of a split on categories.
    for tree in stored["learner"]["gradient_booster"]["model"]["trees"]:
        for node in tree["categories_nodes"]:
            tree["split_conditions"][node] = np.nan
    (tmp_path / "old.json").write_text(json.dumps(stored))
    table = NEW.assign(Score=(NEW.Score % 3 + 1).astype(int))
    with pytest.raises(InputError, match="does not store which has which"):
        wrap(booster, table)
    said = {"Score": {"numbers": {"1": 0, "2": 1, "3": 2}}}
    wrapped = wrap(tmp_path / "old.json", table, fields_said=said)
    np.testing.assert_allclose(wrapped.probabilities[:, 1], booster.predict(coded(NEW)), atol=2e-6)


def test_a_versions_schema_file_keeps_the_order_of_its_fields(wrap):
    first = wrap(TREES, NEW[NEW.columns[::-1]])
    again = wrap(TREES, NEW, fields_said=tomllib.loads(first.schema_file)["fields"])
    assert list(again.fields) == list(first.fields) == NUMBERS[::-1]


def test_grades_keep_their_order(wrap):
    wrapped = wrap(DIPSTICK, graded(NEW))
    assert_same(wrapped, DIPSTICK.predict_proba(graded(NEW)[COLUMNS]))
    smear = wrapped.fields["Smear"]
    assert (smear.kind, smear.words) == ("grade", ("neg", "trace", "1+", "2+"))


def test_grades_that_the_model_takes_as_codes_stay_words_for_callers(wrap):
    codes = {"2+": 24, "neg": 0, "trace": 8, "1+": 16}
    table = NEW.assign(Score=graded(NEW).Smear.mask(NEW.index < 5))
    wrapped = wrap(TREES, table, fields_said={"Score": {"numbers": codes}})
    assert_same(wrapped, TREES.predict_proba(table.assign(Score=table.Score.map(codes))[NUMBERS]))
    reader = FieldReader(wrapped.fields["Score"])
    assert [reader.read(text)[0] for text in ("Negative", "+", "++", "+2")] == [0, 2, 3, 3]
    for text in ("2", "3+"):
        with pytest.raises(Refusal):
            reader.read(text)
    again = wrap(TREES, table, fields_said=tomllib.loads(wrapped.schema_file)["fields"])
    assert_same(again, wrapped.probabilities)


def test_a_schema_says_what_words_and_bounds_stand_for(wrap):
    table = NEW.assign(
        Score=np.where(NEW.Score > 15, "m", "f"), Index=with_cell("Index", "<0.5").Index
    )
    said = {"Score": {"numbers": {"m": 25, "f": 2}}, "Index": {"numbers": {"<0.5": 9}}}
    given = NEW.assign(
        Score=np.where(NEW.Score > 15, 25, 2), Index=with_cell("Index", 9).Index.astype(float)
    )
    assert_same(wrap(TREES, table, fields_said=said), TREES.predict_proba(given[NUMBERS]))


def test_a_synonym_is_used_only_if_the_user_states_it(wrap):
    wrapped = wrap(PIPELINE, with_cell("Smear", "heaps"))
    assert_same(wrapped, PIPELINE.predict_proba(with_cell("Smear", "heaps")[COLUMNS]))
    assert "does not know 'heaps' in 'Smear'" in wrapped.notices
    said = {"Smear": {"synonyms": {"heaps": "many"}}}
    wrapped = wrap(PIPELINE, with_cell("Smear", "heaps"), fields_said=said)
    assert_same(wrapped, PIPELINE.predict_proba(with_cell("Smear", "many")[COLUMNS]))


def test_a_value_in_another_unit_is_converted_only_if_the_user_states_the_unit(wrap):
    table = NEW.rename(columns={"Marker": "Marker (g/dL)"}).assign(
        **{"Marker (g/dL)": NEW.Marker / 10}
    )
    as_written = NEW.assign(Marker=NEW.Marker / 10)
    assert_same(wrap(TREES, table), TREES.predict_proba(as_written[NUMBERS]))
    wrapped = wrap(TREES, table, fields_said={"Marker": {"unit": "g/L"}})
    assert_same(wrapped, TREES.predict_proba(NEW[NUMBERS]))
    mixed = with_cell("Marker", "2.1 g/dL").rename(columns={"Marker": "Marker (g/L)"})
    with pytest.raises(InputError, match=r"is '2\.1 g/dL'|contradicts"):
        wrap(TREES, mixed)


def test_columns_that_training_would_drop_and_flags_still_reach_the_model(wrap):
    old, new = (each.assign(Index=each.Index > 4, Score=range(len(each))) for each in (OLD, NEW))
    model = LogisticRegression(max_iter=500).fit(old[NUMBERS], old.Outcome)
    new = new.assign(Index=new.Index | (new.index > 0))
    assert_same(wrap(model, new), model.predict_proba(new[NUMBERS]))


def test_expect_checks_every_row_and_allows_for_rounding(wrap):
    scored = NEW.assign(Mine=TREES.predict_proba(NEW[NUMBERS])[:, 1].astype(float))
    assert wrap(TREES, scored, expect="Mine").record.difference_from_expected < 1e-6
    assert (
        1e-5
        < wrap(TREES, scored.round({"Mine": 3}), expect="Mine").record.difference_from_expected
        < 6e-4
    )
    with pytest.raises(InputError, match="differs from 'Mine'"):
        wrap(TREES, scored.round({"Mine": 0}), expect="Mine")
    scored.loc[200, "Mine"] = abs(scored.Mine[200] - 1e-4)
    with pytest.raises(InputError, match=r"on 1 of 240 rows.*line 202"):
        wrap(TREES, scored, expect="Mine")
    scored.loc[200, "Mine"] = np.nan
    with pytest.raises(InputError, match="line 202: 'Mine' is '', which is no probability"):
        wrap(TREES, scored, expect="Mine")


def test_expect_can_prove_how_a_bound_is_read(wrap):
    own = TREES.predict_proba(with_cell("Index", 3.0)[NUMBERS].astype(float))
    assert_same(wrap(TREES, with_cell("Index", "2-4").assign(Mine=own[:, 1]), expect="Mine"), own)


@pytest.mark.parametrize("filler", ["", "nan"])
def test_a_blank_is_the_text_that_the_model_learned_for_it(wrap, filler):
    old, new = (each.fillna({"Smear": filler}) for each in (OLD, NEW))
    model = pipeline(LogisticRegression()).fit(old[COLUMNS], old.Outcome)
    assert_same(wrap(model, NEW), model.predict_proba(new[COLUMNS]))


def test_an_empty_column_is_left_out_only_if_the_model_ignores_it(wrap):
    with pytest.raises(InputError, match="'Index', which has no values"):
        wrap(TREES, NEW.assign(Index=np.nan))
    with pytest.raises(InputError, match="'Smear', which has no values"):
        wrap(PIPELINE, NEW.assign(Smear=np.nan))
    old, new = (each.assign(Index=np.nan) for each in (OLD, NEW))
    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(old[NUMBERS], is_positive(old))
    wrapped = wrap(model, new)
    assert_same(wrapped, model.predict_proba(new[NUMBERS]))
    assert list(wrapped.fields) == ["Marker", "Score"]
