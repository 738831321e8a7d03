"""jaxml and its peers on each kind of job.

Each function does its imports and other set-up, then returns the call to time. That call gives the mean
held-out score of each candidate, with alpha as the last axis, and refits the best where its library does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import jaxml as jm

Call = Callable[[], np.ndarray]
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Problem:
    X: np.ndarray
    y: np.ndarray
    alphas: np.ndarray
    degrees: tuple[int, ...]
    cv: Any
    standardize: bool

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return list(self.cv.split(self.X, self.y))


def own_logistic_loss(y: Any, eta: Any) -> Any:
    import jax.numpy as jnp

    return jnp.logaddexp(0, eta) - y * eta


def _jaxml(model: Any, problem: Problem) -> Call:
    def call() -> np.ndarray:
        grid = {"degree": problem.degrees, "alpha": problem.alphas}
        result = jm.sweep(model, problem.X, problem.y, grid, cv=problem.cv, progress=False)
        return result.test[result.metric].values.mean(axis=-1)

    return call


def jaxml_ridge(problem: Problem) -> Call:
    return _jaxml(jm.Ridge(standardize=problem.standardize), problem)


def jaxml_logistic(problem: Problem) -> Call:
    return _jaxml(jm.LogisticRegression(tol=TOLERANCE), problem)


def jaxml_own_loss(problem: Problem) -> Call:
    return _jaxml(jm.LinearClassifier(own_logistic_loss, tol=TOLERANCE), problem)


def grid_search(problem: Problem, n_jobs: int) -> Call:
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    steps = [PolynomialFeatures(include_bias=False)]
    steps = [StandardScaler(), *steps, StandardScaler()] if problem.standardize else steps
    grid = {"polynomialfeatures__degree": problem.degrees, "ridge__alpha": problem.alphas}
    search = GridSearchCV(
        make_pipeline(*steps, Ridge()),
        grid,
        cv=problem.splits(),
        scoring="neg_mean_squared_error",
        n_jobs=n_jobs,
        refit=False,
    )
    return lambda: (
        -search.fit(problem.X, problem.y).cv_results_["mean_test_score"].reshape(len(problem.degrees), -1)
    )


def cvmatrix_eigh(problem: Problem) -> Call:
    """Fold matrices for the highest degree, whose leading blocks serve the lower ones.

    It cannot standardise the columns within each fold before expanding them, so it does that once on all
    rows. That is less work, and the reason why its standardised scores differ a little.
    """
    from cvmatrix.cvmatrix import CVMatrix
    from sklearn.preprocessing import PolynomialFeatures

    tests, scaled = [test for _, test in problem.splits()], problem.standardize

    def call() -> np.ndarray:
        X = (problem.X - problem.X.mean(axis=0)) / problem.X.std(axis=0) if scaled else problem.X
        terms = PolynomialFeatures(max(problem.degrees), include_bias=False).fit_transform(X)
        matrices = CVMatrix(scale_X=scaled, scale_Y=False, ddof=0, copy=False)
        matrices.fit(terms, problem.y)
        scores = np.zeros((len(problem.degrees), len(problem.alphas)))
        for test in tests:
            (gram, cross), (mean, spread, y_mean, _) = matrices.training_XTX_XTY(test)
            held_out, target = terms[test], problem.y[test, None] - y_mean
            for line, degree in enumerate(problem.degrees):
                size = math.comb(X.shape[1] + degree, degree) - 1
                values, vectors = np.linalg.eigh(gram[:size, :size])
                coef = vectors @ (vectors.T @ cross[:size] / (values[:, None] + problem.alphas))
                coef = coef / spread[:, :size].T if scaled else coef
                scores[line] += ((held_out[:, :size] @ coef - mean[:, :size] @ coef - target) ** 2).mean(
                    axis=0
                )
        return scores / len(tests)

    return call


def ridge_cv(problem: Problem, gcv_mode: str) -> Call:
    from sklearn.linear_model import RidgeCV

    search = RidgeCV(problem.alphas, gcv_mode=gcv_mode, store_cv_results=True)
    return lambda: search.fit(problem.X, problem.y).cv_results_.mean(axis=0)[None]


def logistic_cv(problem: Problem, solver: str) -> Call:
    from sklearn.linear_model import LogisticRegressionCV

    # From the largest alpha down, the order that its warm starts are made for.
    search = LogisticRegressionCV(
        Cs=1 / problem.alphas[::-1],
        cv=problem.splits(),
        solver=solver,
        tol=TOLERANCE,
        max_iter=1000,
        scoring="neg_log_loss",
        n_jobs=-1,
    )

    def call() -> np.ndarray:
        scores = search.fit(problem.X, problem.y).scores_
        scores = scores[1] if isinstance(scores, dict) else scores
        return -scores.reshape(-1, len(problem.alphas)).mean(axis=0)[None, ::-1]

    return call


def optax_lbfgs(problem: Problem) -> Call:
    import jax
    import jax.numpy as jnp
    import optax

    weights = np.array([np.bincount(train, minlength=len(problem.y)) for train, _ in problem.splits()], float)

    def fit_and_score(X: Any, y: Any, weight: Any, alpha: Any) -> Any:
        def rows(theta: Any) -> Any:
            return own_logistic_loss(y, theta[0] + X @ theta[1:])

        def objective(theta: Any) -> Any:
            return (weight @ rows(theta) + alpha / 2 * theta[1:] @ theta[1:]) / weight.sum()

        def step(carried: Any) -> Any:
            theta, state = carried
            value, gradient = optax.value_and_grad_from_state(objective)(theta, state=state)
            update, state = solver.update(
                gradient, state, theta, value=value, grad=gradient, value_fn=objective
            )
            return theta + update, state

        def unfinished(carried: Any) -> Any:
            count, gradient = (optax.tree.get(carried[1], name) for name in ("count", "grad"))
            return (count == 0) | ((count < 1000) & (jnp.abs(gradient).max() > TOLERANCE))

        solver, start = optax.lbfgs(), jnp.zeros(X.shape[1] + 1)
        theta = jax.lax.while_loop(unfinished, step, (start, solver.init(start)))[0]
        return (1 - weight) @ rows(theta) / (1 - weight).sum()

    batched = jax.jit(jax.vmap(jax.vmap(fit_and_score, (None, None, None, 0)), (None, None, 0, None)))

    def call() -> np.ndarray:
        with jax.enable_x64(True):
            return np.asarray(batched(problem.X, problem.y, weights, problem.alphas)).mean(axis=0)[None]

    return call
