"""Independent answers: scikit-learn pipelines in a plain loop, and ridge in 200-digit arithmetic."""

from functools import cache
from itertools import combinations_with_replacement

import mpmath
import numpy as np
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler


def regression(n_rows=120, n_columns=3, seed=0, targets=None):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns)) * random.uniform(0.5, 2, n_columns) + random.normal(
        size=n_columns
    )
    signal = X @ random.normal(size=(n_columns, targets or 1)) + X[:, :1] * X[:, -1:] + 3
    y = signal + random.normal(size=signal.shape)
    return X, y if targets else y[:, 0]


def classification(n_rows=120, n_columns=3, seed=0):
    X, y = regression(n_rows, n_columns, seed)
    noise = np.random.default_rng(seed + 1).logistic(size=n_rows)
    return X, ((y - np.median(y)) / y.std() * 2 + noise > 0).astype(int)


def pipeline(final, degree=1, standardize=False):
    before = [StandardScaler()] if standardize is True else []
    after = [StandardScaler()] if standardize else []
    return make_pipeline(*before, PolynomialFeatures(degree, include_bias=False), *after, final)


def ridge(alpha, degree=1, standardize=False, fit_intercept=True):
    return pipeline(linear_model.Ridge(alpha, fit_intercept=fit_intercept, solver="svd"), degree, standardize)


_LOGISTIC_DEFAULTS = linear_model.LogisticRegression().get_params()
STRENGTH = "alpha" if "alpha" in _LOGISTIC_DEFAULTS else "C"
"""scikit-learn 1.10 deprecates C for its inverse, alpha."""


def logistic_regression(alpha=1.0, **options):
    """With the penalty spelt as the installed release wants it. Only 1.7 needs it named."""
    if "l1_ratio" in options and _LOGISTIC_DEFAULTS.get("penalty") == "l2":
        options["penalty"] = "elasticnet"
    strength = {"alpha": alpha} if STRENGTH == "alpha" else {"C": 1 / alpha if alpha else np.inf}
    return linear_model.LogisticRegression(**strength, **options)


def logistic(alpha, degree=1, standardize=False, fit_intercept=True):
    options = {"solver": "newton-cholesky", "tol": 1e-12, "max_iter": 500}
    return pipeline(logistic_regression(alpha, fit_intercept=fit_intercept, **options), degree, standardize)


def on_host(model):
    """The same estimator as an instance of a subclass, which every study leaves to the host runner."""
    return _subclass(type(model))(**model.get_params(deep=False))


@cache
def _subclass(kind):
    name = f"Own{kind.__name__}"
    globals()[name] = type(name, (kind,), {"__module__": __name__})  # Where pickle looks for it.
    return globals()[name]


def fit(peer, X, y, weight=None):
    steps = [name for name, _ in peer.steps if name != "polynomialfeatures" and weight is not None]
    return peer.fit(X, y, **{f"{name}__sample_weight": weight for name in steps})


def loop(make, score, X, y, degrees, alphas, splits, weight=None, **options):
    """(train or test, degree, alpha, split). ``score(fitted, X, y, weight)``."""
    splits = list(splits)
    scores = np.empty((2, len(degrees), len(alphas), len(splits)))
    for d, a, s in np.ndindex(scores.shape[1:]):
        sides = [(X[rows], y[rows], None if weight is None else weight[rows]) for rows in splits[s]]
        fitted = fit(make(alphas[a], degrees[d], **options), *sides[0])
        scores[:, d, a, s] = [score(fitted, *side) for side in sides]
    return scores


def mse(fitted, X, y, weight):
    errors = (fitted.predict(X).reshape(y.shape) - y) ** 2
    return np.average(errors, axis=0, weights=weight).mean()


def log_loss(fitted, X, y, weight):
    of_truth = fitted.predict_proba(X)[np.arange(len(y)), y]
    return np.average(-np.log(np.maximum(of_truth, np.finfo(float).eps)), weights=weight)


@mpmath.workdps(200)
def exact_ridge(X, y, X_new, alpha, degree, standardize):
    """Predictions at ``X_new``. Alpha 0 is the limit from above."""
    n_rows = len(X)

    def scaled(columns, divide):
        means = [mpmath.fsum(column[:n_rows]) / n_rows for column in columns]
        columns = [column - mean for column, mean in zip(columns, means, strict=True)]
        spreads = [mpmath.sqrt(mpmath.fsum(column[:n_rows] ** 2) / n_rows) for column in columns]
        return [c / s if divide and s > 1e-150 else c for c, s in zip(columns, spreads, strict=True)]

    columns = list(np.vectorize(mpmath.mpf, otypes=[object])(np.vstack([X, X_new]).T.astype(float)))
    columns = scaled(columns, True) if standardize is True else columns
    terms = [
        np.prod(f, axis=0) for k in range(1, degree + 1) for f in combinations_with_replacement(columns, k)
    ]
    terms = np.array(scaled(terms, bool(standardize))).T
    train, mean = mpmath.matrix(terms[:n_rows].tolist()), mpmath.fsum(y) / n_rows
    system = train.T * train + mpmath.mpf(alpha or "1e-60") * mpmath.eye(train.cols)
    slopes = mpmath.lu_solve(system, train.T * mpmath.matrix([mpmath.mpf(v) - mean for v in y]))
    return np.array([float(v + mean) for v in mpmath.matrix(terms[n_rows:].tolist()) * slopes])
