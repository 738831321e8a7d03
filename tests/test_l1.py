"""The lasso, the elastic net and L1 logistic regression."""

import numpy as np
import peers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import linear_model
from sklearn.datasets import load_iris

import jaxml as jm

EXACT = {"tol": 1e-14, "max_iter": 10**6}


def net(ratio):
    def make(alpha, degree=1, standardize=False, fit_intercept=True):
        final = linear_model.ElasticNet(alpha, l1_ratio=ratio, fit_intercept=fit_intercept, **EXACT)
        return peers.pipeline(final, degree, standardize)

    return make


def saga(ratio):
    def make(alpha, degree=1, standardize=False):
        final = peers.logistic_regression(alpha, l1_ratio=ratio, solver="saga", tol=1e-10, max_iter=10**5)
        return peers.pipeline(final, degree, standardize)

    return make


def assert_optimal(model, X, y, weight=None, tolerance=1e-8):
    """By the subgradient conditions, which hold even where the solution is not unique."""
    share = np.full(len(y), 1 / len(y)) if weight is None else weight / weight.sum()
    residual, ratio = y - model.predict(X), getattr(model, "l1_ratio", 1.0)
    pull = (share * residual) @ (X - share @ X) - model.alpha * (1 - ratio) * model.coef_
    limit, slack = model.alpha * ratio, tolerance * (X.std(axis=0) * y.std() + 1e-6)
    assert abs(share @ residual) <= tolerance * (y.std() + 1e-6)
    assert (
        np.where(model.coef_ == 0, abs(pull) - limit, abs(pull - limit * np.sign(model.coef_))) <= slack
    ).all()


@pytest.mark.parametrize(
    ("ratio", "columns", "degrees", "options", "path"),
    [
        (1.0, 3, [1, 3], {"standardize": True}, "homotopy"),
        (1.0, 3, [1, 2], {"standardize": "terms", "fit_intercept": False}, "homotopy"),
        (0.5, 3, [1, 2], {}, "homotopy"),
        (1.0, 150, [1], {"standardize": True}, "wide homotopy"),
        (0.05, 150, [1], {"fit_intercept": False}, "wide homotopy"),
    ],
)
@pytest.mark.sampled
def test_scores_and_coefficients_match_scikit_learn(ratio, columns, degrees, options, path):
    (X, y), alphas = peers.regression(45, columns), [0.01, 0.1, 1.0]
    weight = np.random.default_rng(0).uniform(0.2, 2, 45)
    model = jm.Lasso(**options) if ratio == 1 else jm.ElasticNet(l1_ratio=ratio, **options)
    result = jm.sweep(model, X, y, {"degree": degrees, "alpha": alphas}, cv=3, sample_weight=weight)
    train, test = peers.loop(net(ratio), peers.mse, X, y, degrees, alphas, result.splits, weight, **options)
    assert result.path == path
    assert_allclose(result.test["mse"], test, rtol=1e-7)
    assert_allclose(result.train["mse"], train, rtol=1e-7)
    peer = peers.fit(net(ratio)(**result.best_params, **options), X, y, weight)
    assert_allclose(result.best_model.predict(X), peer.predict(X), atol=1e-7)


@pytest.mark.parametrize("solver", ["auto", "newton"])
@pytest.mark.slow
def test_zeros_are_exact_in_raw_powers_for_several_targets(solver):
    X, y = peers.regression(targets=2)
    found, peer = jm.Lasso(0.3, degree=2, solver=solver).fit(X, y), net(1.0)(0.3, 2).fit(X, y)[-1]
    assert 0 < np.count_nonzero(peer.coef_) < peer.coef_.size
    assert_array_equal(found.coef_ == 0, peer.coef_ == 0)
    assert_allclose(found.coef_, peer.coef_, atol=1e-8)
    assert_allclose(found.intercept_, peer.intercept_, atol=1e-8)


@given(st.integers(0, 10**6), st.sampled_from([8, 100]), st.floats(-4, 0.2))
def test_optimal_on_tied_duplicated_and_badly_scaled_columns(seed, n_columns, log_alpha):
    random = np.random.default_rng(seed)
    X = random.integers(0, random.integers(2, 4), (24, n_columns)) * 1.0
    y, weight = X[:, 0] - X[:, 3] + random.integers(0, 3, 24), random.integers(0, 3, 24) + np.eye(24)[0]
    X[:, 1], X[:, 2], X[:, 4], X[:, 5] = X[:, 0], 1 - X[:, 3], 0.1, X[:, 0] + X[:, 3]
    X[:, 6], X[:, 7] = 1.7e9 + X[:, 6], X[:, 7] * 1e5
    model = jm.Lasso(10**log_alpha).fit(X, y, weight)
    assert model.coef_[4] == 0
    assert_optimal(model, X, y, weight, 1e-6)


@pytest.mark.slow
def test_a_path_longer_than_its_first_working_set():
    X, y = peers.regression(300, 900)
    result = jm.sweep(jm.Lasso(), X, y, {"alpha": [0.002]}, cv=2)
    assert np.count_nonzero(result.best_model.coef_) > 280
    assert_optimal(result.best_model, X, y)


@pytest.mark.parametrize("degree", [2, 4])
@pytest.mark.slow
def test_raw_years(degree):
    x = np.arange(2000.0, 2011)[:, None]
    y = (x[:, 0] - 2005) ** degree
    assert jm.Lasso(1e-12, degree=degree).fit(x, y).score(x, y) > 0.9999


@pytest.mark.slow
def test_fifth_powers_of_years_stop_where_only_rounding_is_left():
    x = np.arange(2000.0, 2021)[:, None]
    result = jm.sweep(jm.Lasso(degree=5), x, (x[:, 0] - 2005) ** 4, {"alpha": [1e-6, 1e-3]}, metrics="r2")
    assert (result.test["r2"] > 0.999).all()


@pytest.mark.parametrize("spread", [3e7, 3e8])
@pytest.mark.slow
def test_start_and_end_times_whose_difference_matters(spread):
    random = np.random.default_rng(1)
    start, duration = 1.7e9 + random.uniform(0, spread, 300), random.exponential(20, 300)
    X, y = np.column_stack([start, start + duration]), duration + random.normal(size=300)
    # Both coefficients are penalised, so the slope in the duration shrinks by 2 alpha / variance.
    assert_allclose(jm.Lasso().fit(X, y).coef_[1], 1 - 2 / duration.var(), atol=0.01)
    assert jm.LogisticRegression(l1_ratio=1.0).fit(X, y > 15).score(X, y > 15) > 0.95


def test_the_ends_of_an_elastic_net_are_least_squares_and_ridge():
    X, y = peers.regression()
    result = jm.sweep(jm.ElasticNet(), X, y, {"l1_ratio": [0, 1], "alpha": [0, 0.5]}, cv=3)
    plain, ridge = (
        jm.cross_validate(m, X, y, cv=3).test["mse"] for m in (jm.LinearRegression(), jm.Ridge(40.0))
    )
    assert_allclose(result.test["mse"].sel(alpha=0), [plain, plain])
    assert_allclose(result.test["mse"].sel(alpha=0.5, l1_ratio=0), ridge)


@pytest.mark.parametrize(
    ("data", "ratio", "path"),
    [
        (peers.classification(90, 4), 1.0, "shared curvature"),
        (load_iris(return_X_y=True), 0.7, "shared curvature"),
        (peers.classification(39, 100), 1.0, "proximal Newton"),
        ((peers.regression(30, 70)[0], np.arange(30) % 3), 0.9, "proximal Newton"),
    ],
)
@pytest.mark.sampled
def test_logistic_matches_scikit_learn(data, ratio, path):
    model, alphas = jm.LogisticRegression(l1_ratio=ratio, standardize=True), [1.0, 3.0]
    result = jm.sweep(model, *data, {"alpha": alphas}, cv=3)
    expected = peers.loop(saga(ratio), peers.log_loss, *data, [1], alphas, result.splits, standardize=True)
    assert result.path == path
    assert_allclose(result.test["log_loss"], expected[1, 0], rtol=1e-5)
    peer = saga(ratio)(**result.best_params, standardize=True).fit(*data)[-1]
    assert_array_equal(result.best_model.coef_ == 0, peer.coef_ == 0)


def test_prostate_lasso(reference):
    expected, read = reference
    frame = read("prostate.csv")
    X = frame[expected["prostate"]["terms"][1:]]
    X, train = (X - X.mean()) / X.std(), frame["train"] == 1
    model = jm.Lasso(0.2091, standardize=True).fit(X[train], frame["lpsa"][train])
    published = expected["prostate"]["published"]["table_3_3"]["lasso"]["coef"]
    assert [f"{value:.3f}" for value in (model.intercept_, *model.coef_ + 0.0)] == published


def test_a_far_row_does_not_hide_a_wide_lassos_columns():
    random = np.random.default_rng(0)
    X = random.uniform(0, 9, (60, 300))
    y = 3 * X[:, 0] - 2 * X[:, 1] + random.normal(size=60)
    X[5, :2] = 1e12
    assert_allclose(jm.Lasso(0.1).fit(X, y).coef_[:2], [2.5, -2.5], atol=0.3)


def test_more_copies_of_a_column_than_the_working_set_holds():
    X, y = peers.regression(60, 300)
    alone = jm.Lasso(0.05).fit(X, y)
    copies = np.hstack([X, np.repeat(X[:, [abs(alone.coef_).argmax()]], 600, axis=1)])
    assert_allclose(jm.Lasso(0.05).fit(copies, y).predict(copies), alone.predict(X), atol=1e-8)


@pytest.mark.slow
def test_a_class_of_one_row_under_a_slight_penalty():
    """With four classes the penalty is flat along a shift of them all, so steps along it never shrink."""
    random, alpha = np.random.default_rng(0), 1e-4
    X = random.normal(size=(1000, 30))
    y = np.append(3, (X[1:, :3] + random.gumbel(size=(999, 3))).argmax(axis=1))
    model = jm.LogisticRegression(alpha=alpha, l1_ratio=1.0).fit(X, y)
    pull = (np.eye(4)[y] - model.predict_proba(X)).T @ X / alpha
    assert_allclose(pull[model.coef_ != 0], np.sign(model.coef_[model.coef_ != 0]), atol=1e-4)
    assert abs(pull).max() < 1 + 1e-4


@pytest.mark.parametrize(
    ("model", "far", "slope"),
    [
        (jm.HuberRegression(alpha=0.1, l1_ratio=1.0, delta=1.0), 1, lambda y, eta: np.clip(y - eta, -1, 1)),
        (jm.LogisticRegression(1e-4, l1_ratio=1.0), 1e3, lambda y, eta: y - expit(eta)),
    ],
)
def test_wide_fits_whose_first_steps_keep_more_terms_than_there_is_room_for(model, far, slope):
    random = np.random.default_rng(2)
    X = random.normal(size=(60, 400))
    y = X[:, :5] @ [2, -2, 1, 1, -1] + random.normal(size=60)
    X[5], y = far * X[5], 1 * (y > 0) if hasattr(model, "predict_proba") else y
    coef = model.fit(X, y).coef_.ravel()
    pull = slope(y, X @ coef + model.intercept_) @ X / model.alpha
    assert_allclose(pull[coef != 0], np.sign(coef[coef != 0]), atol=1e-6)
    assert abs(pull).max() < 1 + 1e-6
