"""``solver=`` on the linear estimators."""

from functools import partial

import jax
import numpy as np
import optax
import peers
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import jaxml as jm
from jaxml.estimators.linear_solvers import NAMES

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=(47, 2))
X = Z * [300, 0.01] + [2000, 1]
Y = Z @ [2, -1] + RANDOM.normal(size=47)
COUNTS = RANDOM.integers(0, 3, 47)
CLASSES = np.digitize(Y, [-1, 1])
SCALED = StandardScaler().fit(X, sample_weight=COUNTS).transform(X)
EXACT = {"solver": "newton-cholesky", "tol": 1e-12}

EVERY = {"auto", "newton"}
SMOOTH = EVERY | {"adam", "sgd", "gradient_descent", "lbfgs", "proximal"}
PROBLEMS = {
    "ridge": (jm.Ridge(0.01), np.c_[Y, Y**2], linear_model.Ridge(0.01, solver="svd"), set(NAMES)),
    "softmax": (
        jm.LogisticRegression(0.01, class_weight={0: 2}),
        CLASSES,
        peers.logistic_regression(0.01, class_weight={0: 2}, **EXACT),
        SMOOTH,
    ),
    "elastic net": (
        jm.ElasticNet(0.1),
        Y,
        linear_model.ElasticNet(0.1, tol=1e-14),
        EVERY | {"proximal"},
    ),
    "quantile": (
        jm.QuantileRegression(alpha=0, quantile=0.3),
        Y,
        linear_model.QuantileRegressor(quantile=0.3, alpha=0),
        EVERY,
    ),
}


def assert_same_fit(model, peer, rtol=2e-5):
    assert model.status_ == jm.Status.OK
    assert_allclose(model.coef_, peer.coef_, rtol=rtol)
    assert_allclose(model.intercept_, peer.intercept_, rtol=10 * rtol)


def fit_weighted(model, y):
    """Rows without weight hold numbers that would wreck any fit."""
    return model.fit(np.where(COUNTS[:, None] > 0, X, 1e200), y, COUNTS)


def fit_repeated(peer, y, columns=X):
    return clone(peer).fit(columns.repeat(COUNTS, axis=0), y.repeat(COUNTS, axis=0))


@pytest.mark.parametrize("solver", NAMES)
@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.sampled
def test_a_solver_reaches_the_optimum_or_names_those_that_would(problem, solver, compilations):
    model, y, peer, accepted = PROBLEMS[problem]
    model = clone(model).set_params(solver=solver)
    if solver in accepted:
        return assert_same_fit(fit_weighted(model, y), fit_repeated(peer, y))
    with pytest.raises(ValueError, match=f"'{solver}' cannot minimise") as error:
        model.fit(X, y)
    assert set(str(error.value).partition("one of: ")[2].rstrip(".").split(", ")) == accepted
    assert not compilations


@pytest.mark.parametrize("unit", [1e-8, 1e4])
def test_the_default_rate_suits_counts_in_any_unit(unit):
    y = np.exp(Y / 4)
    peer = fit_repeated(linear_model.PoissonRegressor(alpha=0, **EXACT), y, SCALED)
    model = fit_weighted(jm.PoissonRegression(0, solver="adam"), unit * y)
    assert_allclose(model.predict(X), unit * peer.predict(SCALED), rtol=1e-5)


def test_huber_with_mini_batches_zeroes_its_gradient():
    model = fit_weighted(jm.HuberRegression(alpha=0, delta=0.3, solver="sgd", batch_size=5), Y)
    assert_allclose(COUNTS * np.clip(Y - model.predict(X), -0.3, 0.3) @ np.c_[SCALED, Y**0], 0, atol=1e-4)


def portland(read):
    houses = read("portland_housing.csv")
    return houses[["area", "bedrooms"]].to_numpy(float), houses["price"].to_numpy() / 1000


def assert_portland_thetas(model, reference):
    printed = reference[0]["portland"]["published"]["theta_area_bedrooms"]
    assert [f"{model.intercept_:.2f}", f"{model.coef_[0]:.4f}", f"{model.coef_[1]:.3f}"] == printed


@pytest.mark.parametrize("solver", ["gradient_descent", "sgd", "normal_equations"])
@pytest.mark.sampled
def test_portland_as_it_is(reference, solver):
    model = jm.LinearRegression(solver=solver).fit(*portland(reference[1]))
    assert_portland_thetas(model, reference)
    assert model.rank_ == 2 and model.summary().std_error.notna().all()


def test_a_textbook_rate_needs_standardised_houses(reference):
    model = jm.LinearRegression(solver="gradient_descent", learning_rate=0.01)
    with pytest.raises(jm.FitError, match=r"diverged.*lower learning_rate"):
        model.fit(*portland(reference[1]))
    assert_portland_thetas(model.set_params(standardize=True).fit(*portland(reference[1])), reference)


def descend(terms, y, weight, alpha, rate, epochs, mean=lambda eta: eta):
    """Gradient descent as a textbook has it."""
    design, theta = np.c_[np.ones(len(terms)), terms], np.zeros(terms.shape[1] + 1)
    for _ in range(epochs):
        gradient = design.T @ (weight * (mean(design @ theta) - y)) + alpha * np.append(0, theta[1:])
        theta = theta - rate * gradient / weight.sum()
    return theta


def test_a_sweep_equals_a_numpy_loop_at_each_epoch_count_and_a_wild_rate_fails_alone(compilations):
    grid = {"degree": [1, 2], "alpha": [0, 3], "learning_rate": [0.01, 0.05, 900], "epochs": [1, 4, 30]}
    columns, (train, test) = Z + 0.5, np.split(np.arange(47), [35])
    options = {"cv": [(train, test)], "sample_weight": COUNTS}
    with pytest.warns(jm.FitWarning, match="12 of 36 fits diverged"):
        result = jm.sweep(jm.Ridge(solver="gradient_descent"), columns, Y, grid, **options)
    assert (result.status.sel(learning_rate=900) == jm.Status.DIVERGED).all()
    scores = result.test["mse"].isel(split=0).drop_sel(learning_rate=900).to_series()
    for (degree, alpha, rate, epochs), score in scores.items():
        terms = PolynomialFeatures(degree, include_bias=False).fit_transform(columns)
        theta = descend(terms[train], Y[train], COUNTS[train], alpha, rate, epochs)
        errors = (theta[0] + terms[test] @ theta[1:] - Y[test]) ** 2
        assert_allclose(score, np.average(errors, weights=COUNTS[test]), rtol=1e-10)
    assert "stopped at epochs=30" in repr(result.best_model.summary())
    compilations.clear()
    others = {"learning_rate": [0.02, 0.03, 0.04], "epochs": [2, 3, 9]}
    jm.sweep(jm.Ridge(solver="gradient_descent"), columns, Y, grid | others, refit=False, **options)
    assert not compilations


def own_descent(objective, init, *, max_iter, tol):
    """It claims success wherever it ends."""
    params = jax.lax.fori_loop(0, max_iter, lambda _, x: x - 0.3 * jax.grad(objective)(x), init)
    return params, max_iter, 0.0, jm.Status.OK


@pytest.mark.parametrize("solver", [optax.sgd(0.3), own_descent])
def test_other_solvers_work_on_the_mean_loss_in_the_models_terms(solver):
    model = fit_weighted(jm.LogisticRegression(2, standardize=True, solver=solver, epochs=7), Y > 0)
    theta = descend(SCALED, Y > 0, COUNTS, 2, 0.3, 7, lambda eta: 1 / (1 + np.exp(-eta)))
    assert_allclose(model.decision_function(X), theta[0] + SCALED @ theta[1:], rtol=1e-9)


def test_a_false_claim_of_success_is_overruled():
    model = jm.LinearRegression(solver=own_descent, max_iter=3)
    with pytest.warns(jm.FitWarning, match="did not converge"):
        model.fit(Z, Y)
    assert_same_fit(model.set_params(max_iter=None).fit(Z, Y), linear_model.LinearRegression().fit(Z, Y))


def test_shuffling_depends_on_the_seed_and_not_on_held_out_rows():
    model = jm.Ridge(solver="sgd", learning_rate=0.2, schedule="inverse_time", batch_size=4, epochs=300)
    train, test = np.arange(3, 44), np.array([0, 1, 2, 44, 45, 46])
    result = jm.sweep(model, Z, Y, {"seed": [0, 1]}, cv=[(train, test)], refit=False)
    alone = clone(model).set_params(seed=1).fit(Z[train], Y[train])
    first, second = result.test["mse"].values.ravel()
    assert first != second
    assert_allclose(second, np.mean((alone.predict(Z[test]) - Y[test]) ** 2), rtol=1e-10)
    assert_allclose(alone.coef_, linear_model.Ridge().fit(Z[train], Y[train]).coef_, rtol=0.01)


def test_solvers_that_differ_in_a_fixed_option_are_told_apart():
    solvers = [partial(jm.solvers.sgd, learning_rate=0.1, batch_size=size) for size in (4, 8)]
    first, second = (jm.Ridge(solver=solver, epochs=1).fit(Z, Y).coef_[0] for solver in solvers)
    assert first > second > 0


def test_dependent_and_constant_columns_get_the_least_norm():
    columns = np.c_[Z, 5 * Z[:, 0], np.full(47, 0.1)]
    model = jm.LinearRegression(solver="lbfgs").fit(columns, Y)
    assert_allclose(model.coef_[:3], np.linalg.pinv(columns[:, :3] - columns[:, :3].mean(0)) @ Y, rtol=1e-5)
    assert_array_equal([model.coef_[3], model.rank_], [0, 2])


def test_filip_is_beyond_the_normal_equations(reference):
    table = reference[1]("nist/Filip.csv")
    with pytest.warns(jm.FitWarning, match="did not converge"):
        jm.LinearRegression(degree=10, solver="normal_equations").fit(table.drop(columns="y"), table["y"])


def test_partly_separable_classes_have_no_optimum():
    columns = np.c_[Z[:, 1], (Y > 2) * 1.0]
    with pytest.warns(jm.FitWarning, match="no finite optimum"):
        jm.LogisticRegression(0, solver="lbfgs").fit(columns, Y > 0)
