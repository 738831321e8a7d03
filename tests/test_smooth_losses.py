"""Logistic regression and users' losses, on the shared-curvature and the plain path."""

import jax
import jax.numpy as jnp
import numpy as np
import peers
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.linear_model import PoissonRegressor

import jaxml as jm

PATHS = [("auto", "shared curvature"), ("newton", "vmap")]


def check(X, y, degrees, alphas, path, *, weight=None, solver="auto", budget=2**29, **options):
    model, grid = jm.LogisticRegression(solver=solver, **options), {"degree": degrees, "alpha": alphas}
    result = jm.sweep(model, X, y, grid, cv=3, sample_weight=weight, memory_budget=budget)
    train, test = peers.loop(
        peers.logistic, peers.log_loss, X, y, degrees, alphas, result.splits, weight, **options
    )
    assert path in (None, result.path)
    assert_allclose(result.test["log_loss"], test, rtol=1e-5)
    assert_allclose(result.train["log_loss"], train, rtol=1e-5)
    refitted = peers.fit(peers.logistic(**result.best_params, **options), X, y, weight)
    assert_allclose(result.best_model.predict_proba(X), refitted.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("standardize", "fit_intercept"), [(False, True), (True, True), (False, False), (True, False)]
)
@pytest.mark.parametrize(("solver", "path"), PATHS)
@pytest.mark.sampled
def test_logistic(solver, path, standardize, fit_intercept):
    X, y = peers.classification(200)
    weight = np.random.default_rng(0).uniform(0.1, 3, 200)
    options = {"standardize": standardize, "fit_intercept": fit_intercept}
    check(X, y, [1, 2], [0.0, 0.01, 1.0, 100.0], path, weight=weight, solver=solver, **options)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("solver", "path"), PATHS)
@pytest.mark.sampled
def test_nearly_separable_real_data(solver, path, standardize):
    X, y = load_breast_cancer(return_X_y=True)
    check(X, y, [1], np.logspace(-4, 3, 8), path, solver=solver, standardize=standardize)


def test_rare_positives_and_rare_categories_in_tiles():
    X, y = peers.classification(6000)
    y *= np.random.default_rng(0).random(6000) < 0.03
    X = np.column_stack([X, np.arange(6000)[:, None] % 500 == np.arange(12)])
    check(X, y, [1], [1e-4, 1e-2, 1.0], "shared curvature", budget=2**20)


@pytest.mark.parametrize(
    ("standardize", "fit_intercept"), [(False, True), (True, True), (False, False), (True, False)]
)
@pytest.mark.parametrize(("solver", "path"), [("auto", "dual shared curvature"), ("newton", "vmap")])
@pytest.mark.sampled
def test_wide(solver, path, standardize, fit_intercept):
    options = {"solver": solver, "standardize": standardize, "fit_intercept": fit_intercept}
    check(*peers.classification(30, 12), [2], [0.01, 10.0], path, weight=np.linspace(0.5, 2, 30), **options)


@pytest.mark.slow
def test_duplicate_columns_without_a_penalty_share_their_coefficient():
    X, y = peers.classification(200, 2)
    single = jm.LogisticRegression(0).fit(X, y).coef_[0]
    assert_allclose(
        jm.LogisticRegression(0).fit(X[:, [0, 0, 1]], y).coef_[0], single[[0, 0, 1]] / [2, 2, 1], rtol=1e-6
    )


def test_own_logistic_loss_equals_the_built_in():
    X, y = peers.classification(200)
    grid, metrics = {"degree": [1, 2], "alpha": [0.0, 0.01, 1.0, 100.0]}, ["log_loss", "accuracy", "roc_auc"]
    model = jm.LinearClassifier(lambda y, eta: jnp.logaddexp(0, eta) - y * eta)
    own = jm.sweep(model, X, y, grid, cv=3, metrics=["loss", *metrics])
    built_in = jm.sweep(jm.LogisticRegression(), X, y, grid, cv=3, metrics=metrics)
    assert own.path == "shared curvature"
    assert_allclose(own.test["loss"], built_in.test["log_loss"], rtol=1e-7)
    for metric in metrics:
        assert_allclose(own.test[metric], built_in.test[metric], rtol=1e-7)
    assert_allclose(own.best_model.predict_proba(X), built_in.best_model.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("solver", ["auto", "newton"])
@pytest.mark.slow
def test_own_squared_loss_equals_ridge_in_any_unit(solver):
    X, y = peers.regression()
    grid = {"degree": [1, 2], "alpha": [0.0, 1.0]}
    expected = jm.sweep(jm.Ridge(), X, y, grid).test["mse"]
    for unit, origin in [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e6)]:
        result = jm.sweep(jm.LinearModel(jm.losses.squared, solver=solver), X, y * unit + origin, grid)
        assert_allclose(2 * result.test["loss"] / unit**2, expected, rtol=1e-7)


def poisson(y, eta):
    return jnp.exp(eta) - y * eta


@pytest.mark.parametrize("solver", ["auto", "newton"])
@pytest.mark.parametrize("rate", [0.2, 1e6])
def test_poisson(rate, solver):
    X, _ = peers.regression(200)
    y = np.random.default_rng(0).poisson(rate * np.exp(X @ [0.5, -0.3, 0.1]))
    model = jm.LinearModel(poisson, jnp.exp, solver=solver, tol=1e-8)
    result = jm.sweep(model, X, y, {"alpha": [2.0]}, metrics="mse", predictions=True)
    for train, test in result.splits:
        peer = PoissonRegressor(alpha=2 / len(train), solver="newton-cholesky", tol=1e-12 * rate).fit(
            X[train], y[train]
        )
        assert_allclose(result.predictions[0, test], peer.predict(X[test]), rtol=1e-6)
    assert_allclose(
        result.best_model.predict(X), np.exp(X @ result.best_model.coef_ + result.best_model.intercept_)
    )


def huber(y, eta, delta):
    distance = jnp.abs(y - eta)
    return jnp.where(distance < delta, (y - eta) ** 2 / 2, delta * (distance - delta / 2))


def log_cosh(y, eta, delta):
    return jnp.logaddexp((y - eta) / delta, (eta - y) / delta)


@pytest.mark.parametrize("solver", ["auto", "newton"])
@pytest.mark.parametrize("loss", [huber, log_cosh])
@pytest.mark.sampled
def test_robust_losses_that_are_straight_at_the_start(loss, solver):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = jm.LinearModel(loss, loss_params={"delta": 1.35}, solver=solver)
    result = jm.sweep(model, X, y, {"alpha": [0.0, 0.1, 10.0]})
    fitted, spread = result.best_model, X.std(axis=0)

    def objective(scaled):
        slopes = scaled[1:] / spread
        penalty = result.best_params["alpha"] / 2 * slopes @ slopes
        return loss(y, scaled[0] + (X - X.mean(axis=0)) @ slopes, 1.35).sum() + penalty

    with jax.enable_x64(True):
        peer = minimize(
            jax.jit(jax.value_and_grad(objective)), np.zeros(11), jac=True, method="BFGS", tol=1e-9
        )
    assert not result.status.any()
    assert_allclose(fitted.coef_ * spread, peer.x[1:], atol=1e-4)


def test_quasi_separation_has_no_finite_optimum():
    X, y = peers.classification(2000)
    rare = np.isin(np.arange(2000), np.flatnonzero(y)[:3])
    with pytest.warns(jm.FitWarning, match="no finite optimum"):
        jm.LogisticRegression(0).fit(np.column_stack([X, rare]), y)


def test_newton_under_the_callers_jit_and_vmap_in_float32():
    def solve(target):
        return jm.solvers.newton(lambda p: poisson(target, p["eta"]).sum(), {"eta": jnp.zeros(2)}, tol=1e-4)

    targets = jnp.array([[1.0, 50.0], [0.1, 7.0]])
    with jax.numpy_rank_promotion("raise"):
        params, _, residual, status = jax.jit(jax.vmap(solve))(targets)
    assert params["eta"].dtype == jnp.float32 and not status.any() and (residual <= 1e-4).all()
    assert_allclose(params["eta"], np.log(targets), atol=1e-5)


def test_newton_crosses_negative_curvature():
    with jax.enable_x64(True):
        fit = jm.solvers.newton(
            lambda p: 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2, jnp.array([0.0, 1.0])
        )
    assert fit.status == jm.Status.OK
    assert_allclose(fit.params, 1, atol=1e-7)


def test_separable_classes_need_few_steps_at_every_alpha():
    X, y = load_wine(return_X_y=True)
    alphas = np.geomspace(1e-2, 1e4, 20)
    result = jm.sweep(jm.LogisticRegression(standardize=True), X, y, {"alpha": alphas})
    assert result.path == "shared curvature" and result.steps.max() < 25
    expected = peers.loop(
        peers.logistic, peers.log_loss, X, y, [1], alphas[:1], result.splits, standardize=True
    )
    assert_allclose(result.test["log_loss"][0], expected[1][0, 0], rtol=1e-4)


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("model", [jm.LogisticRegression, jm.PoissonRegression])
def test_a_far_row_that_costs_nothing_changes_nothing_or_is_named(model, alpha):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 3))
    y = 1 * (X @ [-1, 1, 0.5] + random.logistic(size=500) > 0)
    expected, y[0] = model(alpha=alpha).fit(X[1:], y[1:]).coef_, 0
    X[0, 0] = 1e6
    assert_allclose(model(alpha=alpha).fit(X, y).coef_, expected, atol=1e-6)
    for X[0, 0] in (1e8, 1e10, 1e25):
        with pytest.raises(jm.FitError, match="outlier"):
            model(alpha=alpha).fit(X, y)


@pytest.mark.parametrize(
    ("n_rows", "budget"), [(1023, 2**29), (1025, 2**18), (33_000, 2**25), (33_000, 2**20)]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_rows_in_any_number_of_tiles_stored_or_not(n_rows, budget, n_classes):
    random = np.random.default_rng(n_rows)
    X, weight = random.normal(size=(n_rows, 3)), random.integers(3, size=n_rows)
    y = (X[:, :n_classes] + random.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    X[weight == 0] *= 1e6
    check(np.asfortranarray(X), y, [1, 2], [0.1, 100], "shared curvature", weight=weight, budget=budget)


def test_a_sweep_on_a_cpu_compiles_no_loop(compilations):
    X, y = peers.classification(333, 7)
    jm.sweep(jm.LogisticRegression(), X, y, {"alpha": [0.1, 1, 10]}, device="cpu")
    assert compilations and "jit(_fit)" not in {each["fun_name"] for each in compilations}
