"""``Tabular``, against scikit-learn's imputer and one-hot encoder in a plain loop."""

import pickle

import numpy as np
import pandas as pd
import peers
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import jaxml as jm
from jaxml.studies.study import Study

CV, ALPHAS = KFold(3, shuffle=True, random_state=0), [0.1, 10.0]


def table(gaps=True, n_rows=90):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"age": random.normal(40, 9, n_rows), "dose": random.normal(size=n_rows)})
    X["city"] = random.choice(["NA", "None", "Oslo"], n_rows)
    X["smokes"] = random.random(n_rows) < 0.4
    X.loc[7, "city"] = "Lima"  # So one fold never trains on it.
    y = X["age"] / 9 + X["dose"] * X["smokes"] + 2 * (X["city"] == "NA") + random.normal(size=n_rows)
    X.loc[::11, "city"] = None
    if gaps:
        X.loc[::5, "age"] = np.nan
    return X, y.to_numpy()


def peer(last):
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((SimpleImputer(), ["age", "dose"]), (one_hot, ["city", "smokes"]))
    return peers.on_host(make_pipeline(columns, last))


@pytest.mark.parametrize("gaps", [False, True])
def test_a_sweep_equals_encoding_within_each_fold(gaps):
    (X, y), standardize = table(gaps, 150), not gaps
    model, grid = jm.Tabular(jm.Ridge(standardize=standardize)), {"degree": [1, 2], "model__alpha": ALPHAS}
    found = jm.sweep(model, X, y, grid, cv=CV, predictions=True)
    assert "host" not in found.path and ("once per split" in found.path_reason) == gaps
    for degree, alpha in [(1, 0.1), (2, 0.1), (2, 10.0)]:
        other, at = peer(peers.ridge(alpha, degree, standardize)), {"degree": degree, "model__alpha": alpha}
        assert_allclose(found.predictions.sel(at), cross_val_predict(other, X, y, cv=CV), rtol=1e-7)
        scores = cross_validate(other, X, y, cv=CV, scoring="neg_mean_squared_error", return_train_score=True)
        assert_allclose(found.train["mse"].sel(at), -scores["train_score"], rtol=1e-7)
    degree, alpha = found.best_params.values()
    expected = peer(peers.ridge(alpha, degree, standardize)).fit(X, y).predict(X)
    assert_allclose(pickle.loads(pickle.dumps(found.best_model)).predict(X), expected, rtol=1e-7)


@pytest.mark.parametrize(
    "inner", [jm.LocalRegression(bandwidth=9.0), DecisionTreeRegressor(max_depth=2), linear_model.Ridge()]
)
def test_any_model_gives_what_its_own_fits_give(inner):
    X, y = table()
    found = jm.cross_validate(jm.Tabular(inner), X, y, cv=CV, predictions=True)
    assert (found.path == "host") == isinstance(inner, DecisionTreeRegressor)
    assert_allclose(found.predictions, cross_val_predict(peer(inner), X, y, cv=CV), rtol=1e-7)


def test_leading_steps_may_follow_the_encoding():
    (X, y), inner = table(), make_pipeline(StandardScaler(with_std=False), linear_model.Ridge())
    found = jm.sweep(jm.Tabular(inner), X, y, {"ridge__alpha": [10.0]}, cv=CV, predictions=True)
    assert "host" not in found.path
    expected = cross_val_predict(peer(linear_model.Ridge(10.0)), X, y, cv=CV)
    assert_allclose(found.predictions[0], expected, rtol=1e-7)


def test_whole_weights_equal_repeated_rows():
    (X, y), counts = table(), np.arange(90) % 3
    rows, fold = np.repeat(np.arange(90), counts), np.arange(90) // 45
    weighted, repeated = (
        jm.cross_validate(
            jm.Tabular(jm.Ridge()), X.iloc[r], y[r], sample_weight=w, cv=[(fold[r] == 0, fold[r] == 1)]
        )
        for r, w in [(np.arange(90), counts), (rows, None)]
    )
    assert_allclose(weighted.best_score, repeated.best_score)
    assert_allclose(weighted.best_model.coef_, repeated.best_model.coef_)


def test_a_classifier_on_polars_with_unseen_categories_and_gaps():
    X, y = table()
    labels = np.where(y > np.median(y), "NA", "yes")
    found = jm.cross_validate(jm.Tabular(peers.on_host(peers.logistic(1.0))), pl.from_pandas(X), labels)
    model = found.best_model
    assert found.metric == "log_loss" and model.classes_.tolist() == ["NA", "yes"]
    assert model.term_names_ == [
        *("age", "dose", "city=Lima", "city=NA", "city=None", "city=Oslo", "city=(missing)"),
        *("smokes=False", "smokes=True"),
    ]
    new = pd.DataFrame(
        {"age": [np.nan, 30], "dose": [np.nan] * 2, "city": ["Rome", "NA"], "smokes": [True] * 2}
    )
    expected = peer(peers.logistic(1.0)).fit(X, labels).predict_proba(new)
    for frame in (new, pl.from_pandas(new), new.assign(extra=1).iloc[:, ::-1], new.assign(dose=None)):
        assert_allclose(model.predict_proba(frame), expected, rtol=1e-6)
    assert not hasattr(jm.Tabular(jm.Ridge()), "predict_proba")


def test_nested_cv_equals_a_search_in_each_fold():
    X, y = table()
    found = jm.nested_cv(jm.Tabular(jm.Ridge()), X, y, {"alpha": ALPHAS}, cv=CV, inner_cv=CV)
    scoring = {"cv": CV, "scoring": "neg_mean_squared_error"}
    search = GridSearchCV(peer(linear_model.Ridge()), {"ridge__alpha": ALPHAS}, **scoring)
    assert "host" not in found.path
    assert_allclose(found.test["mse"], -cross_validate(search, X, y, **scoring)["test_score"])


def test_the_bootstrap_equals_a_loop():
    X, y = table()
    found = jm.bootstrap(jm.Tabular(jm.Ridge()), X, y, n_resamples=8)
    fits = [peer(linear_model.Ridge()).fit(X.iloc[train], y[train]) for train, _ in found.splits]
    assert "host" not in found.path and "city=Oslo" in found.to_frame().index
    assert_allclose(found.coef[:, :2], [fit[-1].coef_[:2] for fit in fits], rtol=1e-7)
    for result in (found, pickle.loads(pickle.dumps(found))):
        assert_allclose(result.predict(X[:9]), [fit.predict(X[:9]) for fit in fits], rtol=1e-7)


def test_keeps_the_models_own_loss_and_automatic_grid():
    X, y = table()
    study = Study.of(jm.Tabular(jm.PoissonRegression()), X, np.abs(y), {"alpha": "auto"}, None, None, {})
    study, _ = study.prepare(study.split(CV, None, 0)[1], [])
    assert study.metrics[0].name == "loss" and study.grid.size > 5


def test_reserved_rows_teach_nothing():
    (X, y), model = table(), jm.Tabular(jm.Ridge())
    first = jm.cross_validate(model, X, y, cv=jm.train_val_test_split())
    X.loc[first.splits.reserved, ["age", "city"]] = 1e6, "Rome"
    second = jm.cross_validate(model, X, y, cv=first.splits)
    assert_allclose(second.best_model.coef_, first.best_model.coef_)
    assert second.best_score == pytest.approx(first.best_score) and second.final_scores["mse"] > 1e6


@pytest.mark.parametrize("inner", [jm.Ridge(), DecisionTreeRegressor()])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"p{n}" for n in range(300)], "'extra' has 300 different labels.*identifier"),
        (pd.date_range("2020", periods=300), "dates or times in column 'extra'"),
        ([1.0] * 299 + [np.inf], "infinity at column 'extra', row 299"),
    ],
)
def test_a_column_that_cannot_be_encoded_is_named(inner, column, message):
    X, y = table(n_rows=300)
    with pytest.raises(ValueError, match=message) as caught:
        jm.cross_validate(jm.Tabular(inner), X.assign(extra=column), y)
    assert not isinstance(caught.value, jm.FitError)


def test_bad_new_rows_and_keys_are_named():
    X, y = table()
    model = jm.Tabular(linear_model.Ridge()).fit(X, y)
    with pytest.raises(ValueError, match="'high' at column 'dose', row 0"):
        model.predict(X.assign(dose="high"))
    with pytest.raises(ValueError, match="city"):
        model.predict(X.drop(columns="city"))
    with pytest.raises(ValueError, match="Did you mean 'alpha'"):
        jm.sweep(model, X, y, {"alpah": [1]})
    assert clone(model).set_params(alpha=3).model.alpha == 3


def test_labels_are_found_again_when_they_are_read_as_numbers():
    model = jm.Tabular(linear_model.Ridge()).fit([["1"], ["2"], ["3+"]], [1, 2, 3])
    assert_array_equal(model.encode(np.array([[2], [np.nan]])), [[0, 1, 0], [0, 0, 0]])


CELLS = st.tuples(
    st.none() | st.integers(-9, 9), st.sampled_from([None, "a", "NA", "nan"]), st.integers(0, 3)
)


@given(st.lists(CELLS, min_size=1, max_size=12))
def test_an_encoding_is_that_of_the_repeated_rows(cells):
    cells = [(1, "a", 1), *cells]
    rows, counts = [list(cell[:2]) for cell in cells], [cell[2] for cell in cells]
    model = jm.Tabular(DecisionTreeRegressor()).fit(rows, np.zeros(len(rows)), counts)
    seen = [row for row, count in zip(rows, counts, strict=True) for _ in range(count)]
    mean = np.mean([number for number, _ in seen if number is not None])
    levels = [level for level in ("NA", "a", "nan", None) if level in [label for _, label in seen]]
    found = model.encode(rows)
    assert_allclose(found[:, 0], [mean if number is None else number for number, _ in rows], atol=1e-12)
    assert_array_equal(found[:, 1:], [[label == level for level in levels] for _, label in rows])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("inner", [linear_model.Ridge(), linear_model.LogisticRegression()])
def test_passes_scikit_learns_checks(inner):
    results = check_estimator(jm.Tabular(inner), on_fail=None)
    assert not {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}


def test_an_outside_classifier_that_takes_one_class_still_does():
    X, y = pd.DataFrame({"size": np.arange(12.0), "kind": list("ab") * 6}), np.arange(12) >= 8
    model = jm.Tabular(DecisionTreeClassifier())
    assert not model.fit(X[:8], y[:8]).predict(X).any()
    result = jm.cross_validate(model, X, y, cv=KFold(3), metrics="accuracy")
    assert result.test["accuracy"].values[2] == 0 and not result.status.any()
    with pytest.raises(ValueError, match="rows"):
        model.fit(X, y[:8])
