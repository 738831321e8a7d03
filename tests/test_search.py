"""``SweepCV`` against ``GridSearchCV``."""

import pickle
import warnings
from inspect import signature

import numpy as np
import pandas as pd
import peers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR

import jaxml as jm

X, Y = peers.regression()
TWO = peers.classification()[1]
THREE = (Y + np.random.default_rng(1).normal(size=120) * Y.std()).argsort().argsort() // 40
WORDS = np.array(["no", "yes"])[TWO]
WEIGHT, GROUPS = np.random.default_rng(2).uniform(0.2, 3, 120), np.arange(120) // 6
TABLE = pd.DataFrame(X, columns=list("abc")).assign(kind=np.array(["p", "q"])[np.arange(120) % 2])
TEXTS = [f"{word} w{row % 7} v{row % 3}" for row, word in enumerate(np.roll(WORDS, 1))]

ALPHAS, SMALL = {"alpha": [300.0, 0.1, 10.0]}, {"alpha": [0.5, 0.01, 0.1]}
PENALTIES = {peers.STRENGTH: [0.01, 1.0, 30.0]}
LOGISTIC = LogisticRegression(solver="newton-cholesky", tol=1e-10)
POLYNOMIAL = make_pipeline(StandardScaler(), PolynomialFeatures(), StandardScaler(), Ridge())
BY_DEGREE = {"ridge__alpha": ALPHAS["alpha"], "polynomialfeatures__degree": [1, 2]}
LAST = {"ridge__alpha": ALPHAS["alpha"]}
ENCODED = make_column_transformer((OneHotEncoder(drop="first"), ["kind"]), (StandardScaler(), ["a", "c"]))
COMPILED, MIXED, HOST = "compiled", "mixed", "host"


class Doubled(Ridge):
    def predict(self, X):
        return 2 * super().predict(X)


class Strict(jm.Ridge):
    def score(self, X, y):
        return -abs(y - self.predict(X)).max()


def size_of_coefficients(model, X, y):
    return -abs(model.coef_).sum()


def two_scores(model, X, y):
    return {"fit": model.score(X, y), "size": size_of_coefficients(model, X, y)}


def case(route, model, grid, y=Y, X=X, fit=None, **options):
    return route, model, grid, X, y, fit or {}, options


SEARCHES = {
    "defaults": case(COMPILED, Ridge(), ALPHAS),
    "train scores": case(
        COMPILED, Ridge(), ALPHAS, return_train_score=True, scoring="neg_mean_squared_error"
    ),
    "no refit": case(COMPILED, Ridge(), ALPHAS, refit=False),
    "empty grid": case(COMPILED, Ridge(), {}),
    "repeated values": case(COMPILED, Ridge(), {"alpha": [1.0, 50.0, 1.0]}),
    "list of metrics": case(
        COMPILED, Ridge(), ALPHAS, scoring=["r2", "neg_max_error"], refit="neg_max_error"
    ),
    "no choice": case(COMPILED, Ridge(), ALPHAS, scoring=("r2", "explained_variance"), refit=False),
    "one named score": case(COMPILED, Ridge(), ALPHAS, scoring={"score": "r2"}, refit="score"),
    "dict of metrics": case(
        COMPILED,
        Ridge(),
        ALPHAS,
        scoring={
            "mse": make_scorer(metrics.mean_squared_error, greater_is_better=False),
            "pinball": make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False),
        },
        refit=lambda results: int(results["mean_test_mse"].argmin()),
        return_train_score=True,
    ),
    "weights": case(COMPILED, Ridge(), ALPHAS, fit={"sample_weight": WEIGHT * (np.arange(120) % 9 > 0)}),
    "groups": case(COMPILED, Ridge(), ALPHAS, fit={"groups": GROUPS}, cv=GroupKFold(5)),
    "shuffled": case(COMPILED, Ridge(), ALPHAS, cv=KFold(5, shuffle=True, random_state=0)),
    "time series": case(COMPILED, Ridge(), ALPHAS, cv=TimeSeriesSplit(5)),
    "jaxml's splitter": case(COMPILED, Ridge(), ALPHAS, cv=jm.kfold(5)),
    "leave-one-out": case(
        COMPILED, Ridge(), ALPHAS, Y[:24], X[:24], cv=LeaveOneOut(), scoring="neg_mean_squared_error"
    ),
    "two targets": case(
        COMPILED, Ridge(), ALPHAS, np.column_stack([Y, X[:, 0] ** 2]), scoring="neg_root_mean_squared_error"
    ),
    "frame": case(COMPILED, Ridge(), ALPHAS, pd.Series(Y, index=np.arange(120)[::-1]), TABLE[list("abc")]),
    "polynomial": case(COMPILED, POLYNOMIAL, BY_DEGREE),
    "list of grids": case(
        COMPILED, Ridge(), [ALPHAS, {"alpha": [1.0, 30.0, 99.0], "solver": ["svd"]}], scoring="r2"
    ),
    "least squares": case(COMPILED, LinearRegression(), {"fit_intercept": [False, True]}),
    "lasso": case(COMPILED, Lasso(tol=1e-12), SMALL),
    "ties among empty models": case(COMPILED, Lasso(), {"alpha": [300.0, 100.0, 200.0]}),
    "elastic net": case(COMPILED, ElasticNet(tol=1e-12), SMALL),
    "after PCA": case(COMPILED, make_pipeline(PCA(3, whiten=True), Ridge()), LAST),
    "after encoding": case(COMPILED, make_pipeline(ENCODED, Ridge()), LAST, X=TABLE),
    "logistic": case(COMPILED, LOGISTIC, PENALTIES, TWO),
    "text labels": case(
        COMPILED,
        LOGISTIC,
        PENALTIES,
        WORDS,
        scoring={"f1": make_scorer(metrics.f1_score, pos_label="no"), "auc": "roc_auc"},
        refit="f1",
    ),
    "weighted classes": case(COMPILED, LOGISTIC, PENALTIES, TWO, fit={"sample_weight": WEIGHT}),
    "jaxml's model": case(COMPILED, jm.Ridge(), ALPHAS),
    "two kinds of model": case(
        MIXED, Pipeline([("m", Ridge())]), [{"m": [SVR()], "m__C": [1, 9]}, {"m__alpha": [1, 9, 99]}]
    ),
    "a bad value": case(MIXED, Ridge(), {"alpha": [0.1, -1.0, 10.0, 300.0]}, error_score=-5),
    "alpha of zero": case(MIXED, Ridge(), {"alpha": [0.0, 0.1, 10.0, 300.0]}, return_train_score=True),
    "neighbours": case(HOST, KNeighborsClassifier(), {"n_neighbors": [1, 999, 9]}, WORDS),
    "subclass": case(HOST, Doubled(), ALPHAS),
    "own score": case(HOST, Strict(), ALPHAS),
    "unknown option": case(HOST, Ridge(positive=True), ALPHAS),
    "scoring function": case(HOST, Ridge(), ALPHAS, scoring=size_of_coefficients),
    "function with two scores": case(HOST, Ridge(), ALPHAS, scoring=two_scores, refit="size"),
    "weights of one step": case(HOST, POLYNOMIAL, BY_DEGREE, fit={"ridge__sample_weight": WEIGHT}),
    "unweighted score": case(HOST, Ridge(), ALPHAS, fit={"sample_weight": WEIGHT}, scoring="neg_max_error"),
    "order of rows": case(
        HOST, SGDRegressor(shuffle=False), SMALL, cv=ShuffleSplit(3, test_size=0.25, random_state=0)
    ),
    "constant test set": case(HOST, Ridge(), ALPHAS, np.where(np.arange(120) < 24, 1.0, Y)),
    "pooled by jaxml": case(
        HOST, Ridge(), ALPHAS, Y[:9], X[:9], cv=LeaveOneOut(), scoring="neg_root_mean_squared_error"
    ),
    "unseen class": case(HOST, LOGISTIC, PENALTIES, np.sort(THREE), cv=KFold(3)),
    "unsupervised": case(HOST, KMeans(n_init=1, random_state=0), {"n_clusters": [2, 3]}, None),
    "kernel": case(HOST, SVC(kernel="precomputed"), {"C": [0.01, 1]}, TWO, X @ X.T),
    "several labels": case(HOST, KNeighborsClassifier(), {"p": [1, 2]}, np.column_stack([TWO, THREE > 0])),
    "sparse": case(HOST, KNeighborsRegressor(), {"p": [1, 2]}, X=sparse.csr_array(X)),
    "text": case(
        HOST, make_pipeline(CountVectorizer(), MultinomialNB()), {"multinomialnb__alpha": [1, 9]}, TWO, TEXTS
    ),
}


def fit_both(model, grid, X, y, fit, **options):
    """Each search, after checking that they give the same kinds of warning."""
    fitted, categories = [], []
    for kind in (jm.SweepCV, GridSearchCV):
        with warnings.catch_warnings(record=True, action="always") as caught:
            fitted.append(kind(model, grid, **options).fit(X, y, **fit))
        categories.append({warning.category for warning in caught})
    assert categories[0] == categories[1]
    return fitted


def ranked_by_rounding(search, score):
    """Whether different scores on the splits have the same mean, but for the last digits."""
    table = np.unique([search.cv_results_[f"split{n}_{score}"] for n in range(search.n_splits_)], axis=1)
    return "accuracy" not in score and (np.diff(np.sort(table.mean(axis=0))) < 1e-14).any()


def assert_same(found, expected):
    assert list(found.cv_results_) == list(expected.cv_results_)
    for key, values in expected.cv_results_.items():
        if key.startswith("rank") and ranked_by_rounding(expected, key.removeprefix("rank_")):
            continue
        if key.startswith(("param", "rank")):
            assert repr(found.cv_results_[key]) == repr(values), key
        elif key.endswith("_time"):
            assert found.cv_results_[key].shape == values.shape and (found.cv_results_[key] >= 0).all()
        else:
            assert_allclose(found.cv_results_[key], values, rtol=1e-5, atol=1e-7, err_msg=key)
    fitted = {name for name in vars(expected) if name.endswith("_")}
    assert {name for name in vars(found) if name.endswith("_")} == fitted | {"result_"}
    for name in fitted - {"cv_results_", "best_score_", "refit_time_"}:
        assert repr(getattr(found, name)) == repr(getattr(expected, name)), name
    assert getattr(found, "best_score_", 0) == pytest.approx(getattr(expected, "best_score_", 0), rel=1e-5)


def route_of(search):
    paths = search.result_.path.split(" + ")
    return COMPILED if "host" not in paths else HOST if len(paths) == 1 else MIXED


@pytest.mark.parametrize("name", SEARCHES)
def test_equals_grid_search(name):
    route, model, grid, X, y, fit, options = SEARCHES[name]
    found, expected = fit_both(model, grid, X, y, fit, **options)
    assert_same(found, expected)
    assert route_of(found) == route, found.result_.path_reason
    assert route == COMPILED or "because" in found.result_.path_reason
    assert found.result_.path in repr(found.result_)
    if found.refit:
        assert found.predict(X) == pytest.approx(expected.predict(X))
        assert repr(found.result_.best_params) == repr(expected.best_params_)


@pytest.mark.parametrize(
    ("model", "grid", "y", "cv"),
    [
        (Ridge(), ALPHAS, Y + 30, 5),
        (LOGISTIC, PENALTIES, TWO, 5),
        (LOGISTIC, PENALTIES, TWO + 1, 5),
        (LOGISTIC, PENALTIES, WORDS, 5),
        (LOGISTIC, PENALTIES, THREE, 5),
        (LOGISTIC, PENALTIES, np.where(np.arange(120) < 24, THREE % 2, THREE), KFold(5)),
    ],
    ids=["values", "0 and 1", "1 and 2", "words", "three classes", "an untested class"],
)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.sampled
def test_every_scoring_name(model, grid, y, cv):
    fitted, test = clone(model).fit(X, y), slice(24 if isinstance(cv, KFold) else None)

    def applies(name):
        try:
            score = get_scorer(name)(fitted, X[test], y[test])
        except Exception:
            return False
        is_continuous = any(word in name for word in ("error", "deviance", "r2", "variance"))
        return np.isfinite(score) and is_continuous == isinstance(model, Ridge) and "mutual" not in name

    names = list(filter(applies, get_scorer_names()))
    if set(y) == {1, 2}:  # scikit-learn would hand this scorer's flipped scores on to roc_auc.
        names.remove("average_precision")
    found, expected = fit_both(model, grid, X, y, {"sample_weight": None}, scoring=names, refit=False, cv=cv)
    assert len(names) > 10 and route_of(found) == COMPILED
    assert_same(found, expected)


@given(st.lists(st.sampled_from([1e-3, 0.5, 7.0, 1e4]), min_size=3, max_size=3), st.integers(0, 99))
def test_any_data_gives_the_same_ranks(alphas, seed):
    assert_same(*fit_both(Ridge(), {"alpha": alphas}, *peers.regression(seed=seed), {}))


def test_takes_the_same_arguments():
    assert str(signature(jm.SweepCV)) == str(signature(GridSearchCV))


@pytest.mark.parametrize(
    ("grid", "X", "options"),
    [
        ({"alpha": [1.0, -1.0]}, X, {"error_score": "raise"}),
        ({"alpha": [-1.0]}, X, {}),
        ({"alpah": [1.0]}, X, {}),
        ({"alpha": "auto"}, X, {}),
        ([], X, {}),
        (ALPHAS, np.where(X > 3, np.nan, X), {}),
        (ALPHAS, X[:-1], {}),
        (ALPHAS, X, {"scoring": "mse"}),
        (ALPHAS, X, {"scoring": ["r2", "neg_max_error"]}),
        (ALPHAS, X, {"cv": 999}),
        (ALPHAS, X, {"cv": []}),
        (ALPHAS, X, {"refit": lambda results: 9}),
    ],
)
def test_raises_the_same_errors(grid, X, options):
    kinds = []
    for kind in (jm.SweepCV, GridSearchCV):
        with pytest.raises((ValueError, TypeError, IndexError)) as caught:
            kind(Ridge(), grid, **options).fit(X, Y)
        kinds.append(caught.type)
    assert kinds[0] is kinds[1]


def test_a_score_that_raises_is_left_to_scikit_learn():
    def fussy(y, prediction):
        if prediction.std() < 0.01:
            raise ValueError("The predictions are flat.")
        return -abs(y - prediction).mean()

    found, expected = fit_both(Ridge(), {"alpha": [0.1, 1e9, 10.0]}, X, Y, {}, scoring=make_scorer(fussy))
    assert_same(found, expected)
    assert route_of(found) == MIXED


def test_failed_candidates_alone_do_not_end_the_search():
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="non-finite"):
        found = jm.SweepCV(Ridge(), {"alpha": [-1.0, 300.0, 0.1, 10.0]}).fit(X, Y)
    assert found.cv_results_["rank_test_score"][0] == 4 and found.result_.status[0].all()


@pytest.mark.parametrize("model", [Ridge(), Doubled()])
def test_reads_a_generator_of_splits_once(model):
    found = jm.SweepCV(model, ALPHAS, cv=KFold(5).split(X)).fit(X, Y)
    assert_same(found, GridSearchCV(model, ALPHAS).fit(X, Y))


@pytest.mark.parametrize(("weighted_score", "route"), [(True, COMPILED), (False, HOST)])
def test_routes_metadata(weighted_score, route):
    with config_context(enable_metadata_routing=True):
        model = jm.Ridge().set_fit_request(sample_weight=True)
        scorer = get_scorer("r2").set_score_request(sample_weight=weighted_score)
        fit = {"sample_weight": WEIGHT, "groups": GROUPS}
        found, expected = fit_both(model, ALPHAS, X, Y, fit, scoring=scorer, cv=GroupKFold(5))
    assert_same(found, expected)
    assert route_of(found) == route


def test_nests_clones_and_pickles():
    search = jm.SweepCV(Ridge(), ALPHAS)
    X, y = peers.regression(150)
    assert_allclose(cross_val_score(search, X, y), cross_val_score(GridSearchCV(Ridge(), ALPHAS), X, y))
    copy = pickle.loads(pickle.dumps(clone(search).fit(X[:120], y[:120])))
    assert copy.score(X, y) == copy.result_.best_model.score(X, y)


def test_the_result_is_labelled_and_can_be_compared():
    options = {"scoring": "neg_mean_squared_error"}
    found = jm.SweepCV(POLYNOMIAL, BY_DEGREE, **options).fit(X, Y)
    scores = found.result_.test["neg_mean_squared_error"].sel(found.best_params_)
    assert scores.mean() == pytest.approx(found.best_score_)
    other = jm.SweepCV(KNeighborsRegressor(), {"n_neighbors": [60]}, **options).fit(X, Y)
    comparison = jm.compare({"ridge": found.result_, "neighbours": other.result_})
    assert 0 < comparison.pvalue < 1


def test_verbose_names_the_path(capsys):
    jm.SweepCV(Ridge(), ALPHAS, verbose=1).fit(X, Y)
    assert "moments" in capsys.readouterr().out
