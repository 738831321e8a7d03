"""Adding a solver to ``SOLVERS`` or a problem to ``PROBLEMS`` crosses it with all the others."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import peers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

from jaxml import Status, losses, solvers
from jaxml.solvers import LeastSquares, RowLoss, WithL1, history
from jaxml.solvers.batches import shuffle

SMOOTH = {"ridge", "plain quadratic", "logistic"}
# solver: the problems that it accepts
SOLVERS = {
    "gradient_descent": (solvers.gradient_descent, SMOOTH),
    "sgd": (partial(solvers.sgd, batch_size=8), SMOOTH - {"plain quadratic"}),
    "from_optax": (solvers.from_optax(optax.sgd(0.01, momentum=0.9)), SMOOTH),
    "lbfgs": (solvers.lbfgs, SMOOTH),
    "newton": (solvers.newton, SMOOTH),
    "normal_equations": (solvers.normal_equations, SMOOTH - {"logistic"}),
    "qr": (solvers.qr, {"ridge"}),
    "svd": (solvers.svd, {"ridge"}),
    "proximal": (solvers.proximal, SMOOTH | {"lasso"}),
}
SELF_TUNING = [name for name in SOLVERS if name != "from_optax"]

random = np.random.default_rng(0)
X = random.standard_normal((40, 4)) + 0.5
Y = X @ [2, -1, 0, 0] + 1 + random.standard_normal(40)
WEIGHT = random.integers(0, 3, 40).astype(float)
ALPHAS = np.array([8.0, 20.0])


@pytest.fixture(autouse=True)
def strict_float64():
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"):
        yield


def compiled(function, *arguments):
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})(*arguments)


def zeros(n_columns=4, dtype=float):
    return {"slopes": jnp.zeros(n_columns, dtype), "intercept": jnp.zeros((), dtype)}


def eta(params, X):
    return X @ params["slopes"] + params["intercept"]


def residuals(params, X, y):
    return y - eta(params, X)


def logistic(params, X, y):
    return losses.logistic(y, eta(params, X))


def on_slopes(alpha):
    return {"slopes": alpha, "intercept": 0.0}


def ridge(X, y, weight, alpha):
    return LeastSquares(residuals, X, y, weight=weight, alpha=on_slopes(alpha))


# problem: the objective, and scikit-learn's model for it
PROBLEMS = {
    "ridge": (ridge, linear_model.Ridge),
    "plain quadratic": (lambda *data: lambda params: ridge(*data)(params), linear_model.Ridge),
    "logistic": (
        lambda X, y, weight, alpha: RowLoss(logistic, X, y > 1, weight=weight, alpha=on_slopes(alpha)),
        lambda alpha: peers.logistic_regression(alpha, solver="newton-cholesky", tol=1e-12),
    ),
    "lasso": (
        lambda X, y, weight, alpha: WithL1(ridge(X, y, weight, 0.0), on_slopes(alpha)),
        lambda alpha: linear_model.Lasso(alpha / WEIGHT.sum(), tol=1e-14),
    ),
}


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.sampled
def test_every_solver_finds_the_optimum_or_refuses_by_name(name, problem):
    (solver, accepted), (objective, peer) = SOLVERS[name], PROBLEMS[problem]
    # One problem for each solver runs in float32 too.
    for dtype, atol in [(np.float64, 1e-5), (np.float32, 1e-2)][: 1 + (problem in ("ridge", "lasso"))]:
        data = [array.astype(dtype) for array in (np.where(WEIGHT[:, None] > 0, X, np.nan), Y, WEIGHT)]
        solve = jax.vmap(lambda alpha, data=data: solver(objective(*data, alpha), zeros(4, alpha.dtype)))
        if problem not in accepted:
            with pytest.raises(TypeError, match=f"^{name} "):
                compiled(solve, ALPHAS.astype(dtype))
            continue
        params, steps, residual, status = compiled(solve, ALPHAS.astype(dtype))
        assert not status.any() and (steps < 2000).all()
        assert params["slopes"].dtype == residual.dtype == dtype
        for position, alpha in enumerate(ALPHAS):
            expected = peer(alpha).fit(X, Y > 1 if problem == "logistic" else Y, WEIGHT)
            assert_allclose(params["slopes"][position], expected.coef_.ravel(), atol=atol)
            assert_allclose(params["intercept"][position], expected.intercept_, atol=atol)
            assert_array_equal(params["slopes"][position] == 0, expected.coef_.ravel() == 0)
            assert (expected.coef_ == 0).any() == (problem == "lasso") and expected.coef_.any()


@pytest.mark.parametrize("name", SELF_TUNING)
@pytest.mark.sampled
def test_defaults_solve_the_unscaled_houses_and_ok_means_near_the_optimum(reference, name):
    published, read = reference
    houses = read("portland_housing.csv").to_numpy(float)
    solve = jax.jit(lambda X, y: SOLVERS[name][0](LeastSquares(residuals, X, y), zeros(2)))
    fit = solve(houses[:, :2], houses[:, 2] / 1000)
    assert fit.status == Status.OK
    expected = published["portland"]["recomputed"]["theta_area_bedrooms"]
    assert_allclose([fit.params["intercept"], *fit.params["slopes"]], expected, rtol=1e-5)

    columns, slopes = np.random.default_rng(1).standard_normal((47, 2)), np.array([2.0, -3.0])
    for shift, unit, level, solvable in [
        (0, [1e4, 1e-4], 0, True),
        (0, 1, 1e6, True),
        (2000, 1, 0, False),
        (1.7e9, 1, 0, False),
    ]:
        fit = solve((columns + shift) * unit, columns @ slopes + level)
        assert fit.status == Status.OK or not solvable
        if fit.status == Status.OK:
            assert_allclose(fit.params["slopes"] * np.array(unit), slopes, rtol=1e-4)


@pytest.mark.parametrize("name", ["gradient_descent", "sgd", "lbfgs", "proximal"])
def test_no_optimum_is_not_ok(name):
    x = np.array([[-2.0], [-1], [1], [2]])
    fit = compiled(lambda: SOLVERS[name][0](RowLoss(logistic, x, x[:, 0] > 0), zeros(1)))
    assert fit.status == Status.NOT_CONVERGED


@pytest.mark.slow
def test_dependent_columns():
    x = np.arange(1.0, 5)
    objective = LeastSquares(lambda p, X, y: y - X @ p, np.column_stack([x, 2 * x, 0 * x]), 5 * x)
    fits = {name: compiled(partial(SOLVERS[name][0], objective), jnp.zeros(3)) for name in SELF_TUNING}
    assert_allclose(fits["svd"].params, [1, 2, 0], atol=1e-12)
    for name, fit in fits.items():
        assert fit.status == (Status.NOT_CONVERGED if name in ("qr", "normal_equations") else Status.OK), name
        assert fit.status or objective(fit.params) < 1e-10


@pytest.mark.parametrize(
    "solver", [solvers.gradient_descent, solvers.proximal, solvers.sgd, solvers.from_optax(optax.sgd)]
)
def test_a_rate_that_diverges_is_reported_and_leaves_its_neighbours_alone(solver):
    def solve(rate, start):
        return solver(
            LeastSquares(lambda p, y: y - p, np.full(40, 2.0)), start, learning_rate=rate, max_iter=99
        )

    fit = compiled(jax.vmap(solve), np.array([0.5, 2.02, 1e200, 1e-9, 0.5]), np.array([0, 0, 0, 0, np.nan]))
    assert [Status(s).name for s in fit.status.tolist()] == [
        *("OK", "DIVERGED", "DIVERGED", "NOT_CONVERGED", "NOT_FINITE")
    ]
    assert_allclose(fit.params[0], 2)


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        ("constant", lambda update: 1),
        ("inverse_sqrt", lambda update: (1 + update / 4) ** -0.5),
        ("inverse_time", lambda update: 1 / (1 + update / 4)),
        (optax.exponential_decay(1.0, 1, 0.5), lambda update: 0.5**update),
    ],
)
def test_sgd_follows_the_textbook_update(schedule, factor):
    def run(rate, seed, after):
        options = {"learning_rate": rate, "seed": seed, "schedule": schedule, "batch_size": 10, "tol": 0}
        return history(
            solvers.sgd, LeastSquares(lambda p, X, y: y - X @ p, X, Y), jnp.zeros(4), after, **options
        )

    found, theta, expected = compiled(run, 0.1, 7, np.array([3, 0, 1])), np.zeros(4), [np.zeros(4)]
    for epoch in range(3):
        for number, rows in enumerate(np.reshape(shuffle(40, 40, 7, epoch), (4, 10))):
            theta = theta + 0.1 * factor(4 * epoch + number) * (Y[rows] - X[rows] @ theta) @ X[rows] / 10
        expected.append(theta)
    assert_allclose(found.params, np.array(expected)[[3, 0, 1]], rtol=1e-10)
    assert found.passes.tolist() == [4, 1, 2]


@given(st.integers(1, 64), st.integers(0, 2**31 - 1), st.integers(0, 1000))
def test_a_shuffle_is_a_permutation_whatever_the_padding(n, seed, epoch):
    short, long = (np.asarray(jax.jit(shuffle, static_argnums=0)(k, n, seed, epoch)) for k in (64, 80))
    assert sorted(short[:n]) == list(range(n)) and long.max() < n
    assert_array_equal(short[:n], long[:n])


def test_shuffles_are_uniform():
    orders = np.asarray(jax.vmap(lambda epoch: shuffle(4, 4, 0, epoch))(jnp.arange(24_000)))
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24 and abs(counts - 1000).max() < 130


@pytest.mark.parametrize(
    "solver", [solvers.gradient_descent, solvers.lbfgs, solvers.from_optax(optax.lbfgs()), solvers.proximal]
)
@pytest.mark.sampled
def test_history_equals_separate_runs_and_counts_every_evaluation(solver):
    calls = []

    def objective(x):
        jax.debug.callback(lambda: calls.append(1))
        return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2

    start, after = jnp.array([-1.0, 1.0]), np.array([2, 9])
    found = jax.block_until_ready(compiled(lambda: history(solver, objective, start, after, tol=0)))
    assert found.passes[-1] == len(calls) > 10
    apart = compiled(
        lambda: history(lambda *args, **options: solver(*args, **options), objective, start, after, tol=0)
    )
    assert_allclose(found.params, apart.params, rtol=1e-9)
    assert found.steps.tolist() == apart.steps.tolist() == [2, 9]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: solvers.qr(LeastSquares(lambda p: jnp.exp(p) - 2), 0.0),
            "qr needs residuals that are linear",
        ),
        (lambda: solvers.normal_equations(lambda p: losses.huber(0.0, p), 0.0), "needs a quadratic"),
        (lambda: solvers.sgd(RowLoss(lambda p, y: (y - p).sum(), Y), 0.0), "one value per row"),
        (lambda: RowLoss(logistic, X, Y[1:]), "same number of rows"),
        (lambda: solvers.sgd(ridge(X, Y, None, 0), zeros(), schedule="inverse"), "Did you mean"),
        (lambda: solvers.sgd(ridge(X, Y, None, 0), zeros(), batch_size=0), "batch_size"),
        (lambda: solvers.gradient_descent(jnp.square, 1.0, learning_rate=-1), "learning_rate must be"),
        (lambda: solvers.from_optax(optax.adam)(jnp.square, 1.0), "learning_rate once"),
        (lambda: solvers.from_optax("adam"), "Optax optimiser"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("name", ["gradient_descent", pytest.param("lbfgs", marks=pytest.mark.slow)])
def test_a_saddle_is_no_minimum(name):
    def status(start):
        def objective(x):
            return (x[0] * x[1] - 1) ** 2 + (x[2] - 3) ** 2

        return SOLVERS[name][0](objective, start, max_iter=100).status

    # On the saddle; on a line that leads straight to it; and near a curve of minima.
    starts = jnp.array([[0.0, 0, 3], [0, 0, 0], [1, 2, 0]])
    assert jax.lax.map(status, starts).tolist() == [Status.NOT_CONVERGED, Status.NOT_CONVERGED, Status.OK]
