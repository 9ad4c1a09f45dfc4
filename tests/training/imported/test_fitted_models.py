"""Each graph is compared with the library's own answer for the user's own frame."""

import lightgbm
import numpy as np
import onnx
import pytest
import xgboost
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from labwatt import InputError
from labwatt.backends.trees.ensemble import read_trees
from tests.support.own_models import (
    COLUMNS,
    NUMBERS,
    WORDS,
    is_positive,
    pipeline,
    specimens,
    with_categories,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

OLD, NEW = specimens(), specimens(seed=1)
WHOLE_OLD, WHOLE_NEW = specimens(gaps=False), specimens(seed=1, gaps=False)


def xgb(**settings):
    return xgboost.XGBClassifier(**{"n_estimators": 12, "n_jobs": 1} | settings)


def lgbm(**settings):
    small = {"min_child_samples": 4, "min_data_per_group": 4, "cat_smooth": 1}
    return lightgbm.LGBMClassifier(n_estimators=12, n_jobs=1, verbose=-1, **small, **settings)


def forest():
    return ensemble.RandomForestClassifier(10, random_state=0)


def histograms(**settings):
    return ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=4, **settings)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-6)


def runs_on_the_kernel(graph):
    return any(map(read_trees, onnx.load_from_string(graph).graph.node))


@pytest.mark.parametrize(
    "model",
    [
        pipeline(LogisticRegression()),
        pipeline(forest()),
        pipeline(histograms(), sparse_threshold=0),
        pipeline(ensemble.GradientBoostingClassifier(n_estimators=10)),
        pipeline(MLPClassifier((4,), max_iter=60, learning_rate_init=0.05, random_state=0)),
        pipeline(CalibratedClassifierCV(LinearSVC(), cv=2)),
        CalibratedClassifierCV(pipeline(xgb(), sparse_threshold=1), cv=2),
        CalibratedClassifierCV(pipeline(forest()), method="isotonic", cv=2),
        pipeline(CalibratedClassifierCV(lgbm(), ensemble=False, cv=2)),
        ensemble.VotingClassifier(
            [("a", pipeline(forest())), ("b", pipeline(LogisticRegression()))],
            voting="soft",
            weights=[1, 3],
        ),
        pipeline(lgbm()),
        pipeline(xgb(), sparse_threshold=0),
        pipeline(xgb(), sparse_threshold=1),
        GridSearchCV(pipeline(LogisticRegression()), {"logisticregression__C": [0.1, 1]}, cv=2),
        make_pipeline(
            make_column_transformer(
                (preprocessing.OneHotEncoder(drop="first", max_categories=4), ["Smear"]),
                (preprocessing.TargetEncoder(), [1]),
                (preprocessing.FunctionTransformer(np.log1p), slice("Marker", "Marker")),
                remainder=make_pipeline(SimpleImputer(), preprocessing.MinMaxScaler(), PCA()),
            ),
            SelectKBest(k=5),
            LogisticRegression(),
        ),
        make_pipeline(
            make_column_transformer(
                (preprocessing.OrdinalEncoder(), WORDS), remainder="passthrough"
            ),
            forest(),
        ),
    ],
)
def test_a_pipeline_with_categories_and_gaps_keeps_its_probabilities(wrap, model):
    model.fit(OLD[COLUMNS], is_positive(OLD))
    wrapped = wrap(model, NEW)
    assert_same(wrapped.probabilities, model.predict_proba(NEW[COLUMNS]))
    assert not {"Index", "Smear"} & wrapped.required


@pytest.mark.parametrize(
    "model",
    [
        xgb(enable_categorical=True, max_cat_to_onehot=1, base_score=0.2),
        xgb(enable_categorical=True, max_cat_to_onehot=9, num_parallel_tree=2),
        xgb(enable_categorical=True, booster="dart", rate_drop=0.3),
        xgb(enable_categorical=True, missing=0),
        lgbm(),
        lgbm(zero_as_missing=True, sigmoid=1.7),
        lgbm(use_missing=False),
        lgbm(boosting_type="rf", subsample=0.7, subsample_freq=1),
        histograms(),
        GridSearchCV(xgb(enable_categorical=True), {"max_depth": [2]}, cv=2),
    ],
)
def test_boosted_trees_keep_their_categories_and_run_on_the_kernel(wrap, model):
    model.fit(with_categories(OLD), is_positive(OLD))
    wrapped = wrap(model, NEW)
    assert_same(wrapped.probabilities, model.predict_proba(with_categories(NEW)))
    assert runs_on_the_kernel(wrapped.graph)
    assert set(wrapped.fields["Smear"].words) == {"neg", "negative", "few", "many"}


def test_categories_that_come_as_codes_are_split_as_codes(wrap):
    old, new = (each.assign(Score=each.Score % 7) for each in (OLD, NEW))
    model = lgbm().fit(
        old[NUMBERS], old.Score.isin([1, 4]) | is_positive(old), categorical_feature=["Score"]
    )
    new.loc[:3, "Score"] = [np.nan, 9, 0, 6]
    assert_same(wrap(model, new).probabilities, model.predict_proba(new[NUMBERS]))


def test_numbers_that_an_encoder_takes_become_words(wrap):
    old, new = (each.assign(Score=(each.Score % 3 * 10).astype(int)) for each in (OLD, NEW))
    encoder = make_column_transformer(
        (preprocessing.OneHotEncoder(), ["Score"]), ("passthrough", ["Marker"])
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(old, old.Outcome)
    wrapped = wrap(model, new)
    assert_same(wrapped.probabilities, model.predict_proba(new))
    assert list(wrapped.fields) == ["Marker", "Score"]
    assert wrapped.fields["Score"].words == ("0", "10", "20")


@pytest.mark.parametrize(
    "classifier", [lgbm(), make_pipeline(preprocessing.StandardScaler(), forest())]
)
def test_a_frame_of_float32_is_computed_as_float32(wrap, classifier):
    old, new = (each.astype(dict.fromkeys(NUMBERS, "float32")) for each in (OLD, NEW))
    classifier.fit(old[NUMBERS], is_positive(old))
    assert_same(
        wrap(classifier, new, as_frame=True).probabilities, classifier.predict_proba(new[NUMBERS])
    )


def test_a_booster_that_stopped_early_needs_its_rounds(wrap, tmp_path):
    model = xgb(n_estimators=60, learning_rate=1, early_stopping_rounds=4)
    model.fit(
        OLD[NUMBERS], is_positive(OLD), eval_set=[(NEW[NUMBERS], is_positive(NEW))], verbose=False
    )
    assert_same(wrap(model, NEW).probabilities, model.predict_proba(NEW[NUMBERS]))
    model.save_model(tmp_path / "model.ubj")
    with pytest.raises(InputError, match=f"add --rounds {model.best_iteration + 1} if"):
        wrap(tmp_path / "model.ubj", NEW)
    wrapped = wrap(tmp_path / "model.ubj", NEW, rounds=model.best_iteration + 1, zeros="number")
    assert_same(wrapped.probabilities, model.predict_proba(NEW[NUMBERS]))


def test_a_lightgbm_file_keeps_its_categories(wrap, tmp_path):
    model = lgbm().fit(with_categories(OLD), is_positive(OLD))
    model.booster_.save_model(tmp_path / "model.txt")
    wrapped = wrap(tmp_path / "model.txt", NEW)
    assert_same(wrapped.probabilities, model.predict_proba(with_categories(NEW)))


@pytest.mark.parametrize("model", [forest(), lgbm(), histograms()])
def test_classes_are_matched_by_name_and_may_be_merged(wrap, model):
    model.fit(OLD[NUMBERS], OLD.Stage.str.upper())
    high, low, mid = model.predict_proba(NEW[NUMBERS]).T
    assert_same(wrap(model, NEW, "Stage").probabilities, np.column_stack([high, low, mid]))
    assert_same(wrap(model, NEW, "Stage", ["high", "mid"]).probabilities[:, 1], high + mid)


@pytest.mark.parametrize("objective", ["multi:softprob", "multi:softmax"])
def test_numbered_classes_are_asked_for(wrap, objective):
    model = xgb(objective=objective).fit(
        OLD[NUMBERS], OLD.Stage.map({"low": 0, "mid": 1, "high": 2})
    )
    with pytest.raises(InputError, match="--classes"):
        wrap(model, NEW, "Stage")
    wrapped = wrap(model, NEW, "Stage", classes="low,mid,high")
    assert wrapped.classes == ("high", "low", "mid")
    assert_same(wrapped.probabilities, model.predict_proba(NEW[NUMBERS])[:, [2, 0, 1]])


def test_a_model_whose_1_is_the_negative_class_is_not_served_upside_down(wrap):
    model = xgb().fit(OLD[NUMBERS], 1 - is_positive(OLD))
    with pytest.raises(InputError, match="scores 'positive' below 'negative'"):
        wrap(model, NEW)
    wrapped = wrap(model, NEW, classes="positive,negative")
    assert_same(wrapped.probabilities[:, 1], model.predict_proba(NEW[NUMBERS])[:, 0])


def test_votes_that_are_exactly_at_a_cutoff_stay_at_or_above_it(wrap):
    model = forest().fit(OLD[NUMBERS], OLD.Outcome)
    own, served = model.predict_proba(NEW[NUMBERS])[:, 1], wrap(model, NEW).probabilities[:, 1]
    assert (own == 0.7).any()
    assert ((served.astype(float) >= 0.7) == (own >= 0.7)).all()


def test_only_a_field_that_cannot_be_missing_is_required(wrap):
    filled = make_column_transformer((SimpleImputer(), ["Index"]), ("passthrough", ["Marker"]))
    model = make_pipeline(filled, LogisticRegression()).fit(OLD, OLD.Outcome)
    wrapped = wrap(model, NEW.assign(Marker=NEW.Marker.mask(NEW.index < 5)))
    assert wrapped.required == {"Marker"}
    assert "does not provide for a gap in 'Marker'" in wrapped.notices
    assert wrapped.record.rows_compared == len(NEW) - 5


@pytest.mark.parametrize("model", [KNeighborsClassifier(1), CalibratedClassifierCV(SVC(), cv=2)])
def test_a_model_that_holds_rows_needs_consent(wrap, model):
    model.fit(WHOLE_OLD[NUMBERS], WHOLE_OLD.Outcome)
    with pytest.raises(InputError, match="--keep-training-rows"):
        wrap(model, WHOLE_NEW)
    wrapped = wrap(model, WHOLE_NEW, keep_training_rows=True)
    np.testing.assert_allclose(
        wrapped.probabilities, model.predict_proba(WHOLE_NEW[NUMBERS]), atol=1e-5
    )


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        (LinearRegression(), "is a regressor"),
        (xgboost.XGBRegressor(n_estimators=2, n_jobs=1), "is a regressor"),
        (lightgbm.LGBMRegressor(n_estimators=2, n_jobs=1, verbose=-1), "is a regressor"),
        (FixedThresholdClassifier(forest(), threshold=0.2), r"threshold of its own \(0.2\)"),
        (LinearSVC(), "does not give the probabilities"),
        (xgboost.XGBClassifier(booster="gblinear", n_estimators=2, n_jobs=1), "is linear"),
        (
            make_pipeline(preprocessing.FunctionTransformer(lambda x: x / 2), forest()),
            "The step FunctionTransformer",
        ),
    ],
)
def test_what_cannot_be_served_is_refused(wrap, model, problem):
    with pytest.raises(InputError, match=problem):
        wrap(model.fit(WHOLE_OLD[NUMBERS], is_positive(WHOLE_OLD)), WHOLE_NEW)


@pytest.mark.parametrize("model", [forest(), xgb(), lgbm()])
def test_an_unfitted_model_is_refused(wrap, model):
    with pytest.raises(InputError, match="has not been fitted"):
        wrap(model, NEW)


def test_a_conversion_that_differs_is_refused(wrap):
    class Shifted(preprocessing.StandardScaler):
        def transform(self, rows):
            return super().transform(rows) + 0.001

    model = make_pipeline(Shifted(), LogisticRegression()).fit(
        WHOLE_OLD[NUMBERS], WHOLE_OLD.Outcome
    )
    with pytest.raises(InputError, match="would differ from its own probabilities"):
        wrap(model, WHOLE_NEW)


@pytest.mark.parametrize(
    "model",
    [
        LinearDiscriminantAnalysis(),
        ensemble.StackingClassifier([("trees", forest()), ("boosted", xgb())], cv=2),
        ensemble.StackingClassifier([("trees", forest())], cv=2, passthrough=True),
    ],
)
def test_models_that_the_converter_gets_wrong_in_float64_are_exact(wrap, model):
    model.fit(WHOLE_OLD[NUMBERS], is_positive(WHOLE_OLD))
    assert_same(wrap(model, WHOLE_NEW).probabilities, model.predict_proba(WHOLE_NEW[NUMBERS]))


def test_a_sampler_is_not_served_and_so_needs_no_consent(wrap):
    class Sampler(preprocessing.FunctionTransformer):
        neighbours = fit_resample = None

    sampler = Sampler()
    model = make_pipeline(sampler, forest()).fit(WHOLE_OLD[NUMBERS], WHOLE_OLD.Outcome)
    sampler.neighbours = KNeighborsClassifier().fit(WHOLE_OLD[NUMBERS], WHOLE_OLD.Outcome)
    assert_same(wrap(model, WHOLE_NEW).probabilities, model.predict_proba(WHOLE_NEW[NUMBERS]))


def test_a_difference_that_the_table_does_not_reach_is_refused(wrap):
    class Cornered(preprocessing.StandardScaler):
        def transform(self, rows):
            return super().transform(rows) + np.c_[(rows.Marker > 24) & (rows.Score > 24)]

    model = make_pipeline(Cornered(), LogisticRegression())
    model.fit(WHOLE_OLD[NUMBERS], WHOLE_OLD.Outcome)
    with pytest.raises(InputError, match="on other mixtures of the table's values"):
        wrap(model, WHOLE_NEW[(WHOLE_NEW.Marker <= 24) | (WHOLE_NEW.Score <= 24)])


def test_gaps_are_tried_although_the_table_has_none(wrap):
    model = ensemble.BaggingClassifier(n_estimators=3, random_state=0)
    model.fit(WHOLE_OLD[NUMBERS].round(), WHOLE_OLD.Outcome)
    whole = WHOLE_NEW.assign(**WHOLE_NEW[NUMBERS].round())
    assert_same(wrap(model, whole).probabilities, model.predict_proba(whole[NUMBERS]))
    with pytest.raises(InputError, match="where values are missing"):
        wrap(model, whole, fields_said={"Index": {"required": False}})


def test_trees_on_which_the_converter_would_hang_are_refused(wrap):
    model = ensemble.BaggingClassifier(n_estimators=3, random_state=0)
    with pytest.raises(InputError, match="its trees were trained on gaps"):
        wrap(model.fit(OLD[NUMBERS].round(), OLD.Outcome), NEW)
