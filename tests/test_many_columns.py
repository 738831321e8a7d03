"""Hundreds of columns first take a quicker method, which must hand on what it cannot vouch for."""

import numpy as np
import peers
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, KFold

import jaxml as jm

N_ROWS, N_COLUMNS = 1200, 260


def data(kind):
    random = np.random.default_rng(0)
    X = random.standard_normal((N_ROWS, N_COLUMNS))
    if kind == "correlated":
        X += random.standard_normal((N_ROWS, 1))
    y = X[:, :9] @ random.standard_normal(9) + random.standard_normal(N_ROWS)
    return X * (np.geomspace(1e-3, 1e3, N_COLUMNS) if kind == "far scales" else 1), y


def both(model, peer, kind, alphas):
    options = {"cv": KFold(2), "scoring": "neg_mean_squared_error"}
    search = GridSearchCV(peer, {"alpha": alphas}, **options).fit(*data(kind))
    result = jm.sweep(model, *data(kind), {"alpha": alphas}, cv=KFold(2))
    assert_allclose(result.test["mse"].mean("split"), -search.cv_results_["mean_test_score"], rtol=1e-8)
    return result, search.best_estimator_.coef_


@pytest.mark.parametrize("kind", ["plain", "correlated", "far scales"])
def test_ridge(kind):
    result, coef = both(jm.Ridge(), linear_model.Ridge(solver="cholesky"), kind, [1e-3, 1.0, 100.0])
    assert result.path == "moments"
    assert_allclose(result.best_model.coef_, coef, rtol=1e-7)


@pytest.mark.parametrize(("standardize", "fit_intercept"), [(True, True), (False, False), (True, False)])
def test_ridge_with_weights_and_targets(standardize, fit_intercept):
    (X, y), alphas = peers.regression(400, 130, targets=3), [1e-3, 1.0, 100.0]
    options, weight = {"standardize": standardize, "fit_intercept": fit_intercept}, np.arange(400) % 3 / 2
    result = jm.sweep(jm.Ridge(**options), X, y, {"alpha": alphas}, cv=3, sample_weight=weight)
    train, test = peers.loop(peers.ridge, peers.mse, X, y, [1], alphas, result.splits, weight, **options)
    assert_allclose([result.train["mse"], result.test["mse"]], [train[0], test[0]], rtol=1e-8)
    refitted = peers.fit(peers.ridge(**result.best_params, **options), X, y, weight)
    assert_allclose(result.best_model.predict(X), refitted.predict(X), atol=1e-8)


@pytest.mark.parametrize("decades", [2, 3, 4, 5, 6, 7])
@pytest.mark.parametrize("weak", [1, 130])
def test_ridge_keeps_its_digits_as_directions_fade(decades, weak):
    """The test rows vary freely where the training rows hardly do, which magnifies any error."""
    random, alphas = np.random.default_rng(decades), [0.0, 1e-12, 1e-6, 1.0]
    X, y = random.standard_normal((500, 130)), random.standard_normal(500)
    X[:400, -weak:] *= np.geomspace(10.0**-decades, 1, weak)
    X = X @ np.linalg.qr(random.standard_normal((130, 130)))[0]
    result = jm.sweep(jm.Ridge(), X, y, {"alpha": alphas}, cv=[(np.arange(400), np.arange(400, 500))])
    peers_fits = (linear_model.Ridge(alpha, solver="svd").fit(X[:400], y[:400]) for alpha in alphas)
    expected = [np.mean((fit.predict(X[400:]) - y[400:]) ** 2) for fit in peers_fits]
    assert_allclose(result.test["mse"][:, 0], expected, rtol=2e-8)


@pytest.mark.parametrize("l1_ratio", [1.0, pytest.param(0.5, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("kind", "path"), [("plain", "thresholding"), ("correlated", "thresholding + homotopy")]
)
def test_lasso(kind, path, l1_ratio):
    peer = linear_model.ElasticNet(l1_ratio=l1_ratio, tol=1e-11, max_iter=10**5, precompute=True)
    result, coef = both(jm.ElasticNet(l1_ratio=l1_ratio), peer, kind, [0.02, 0.1, 0.5])
    assert result.path == path
    assert_allclose(result.best_model.coef_, coef, atol=1e-7)
    assert_array_equal(result.best_model.coef_ == 0, coef == 0)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("varies", [True, False])
def test_predict_names_a_bad_cell_even_in_a_column_without_a_coefficient(bad, varies):
    X, y = data("plain")
    X = np.asfortranarray(X[:50, :3] * [1, varies, 1])
    model = jm.Ridge().fit(X, y[:50])
    X[4, 1] = bad
    with pytest.raises(ValueError, match="column 1, row 4"):
        model.predict(X)
