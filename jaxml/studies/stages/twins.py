"""scikit-learn's linear models, and the steps before them, as the jaxml models with the same optimum.

Only what is listed here is recognised. A subclass, or any other option that is not at its default, is not.
"""

import inspect
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config, linear_model
from sklearn.base import clone
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from jaxml.core.data import Data
from jaxml.core.warning_traps import held_back
from jaxml.estimators.base import Estimator
from jaxml.estimators.lasso import ElasticNet, Lasso
from jaxml.estimators.least_squares import LinearRegression, Ridge
from jaxml.estimators.logistic import LogisticRegression

_TIGHTEST_TOL, _LOOSEST_TOL = 1e-10, 1e-6
_IDLE = {"copy", "copy_X", "n_jobs", "order", "random_state", "selection", "verbose", "warm_start"}
"""Options that do not move the optimum."""
_TRANSLATED = {"alpha", "C", "class_weight", "fit_intercept", "l1_ratio", "penalty"}


class Kind(NamedTuple):
    twin: type[Any]
    batched: tuple[str, ...] = ()
    solvers: tuple[str, ...] = ()


KINDS: dict[type, Kind] = {
    linear_model.LinearRegression: Kind(LinearRegression),
    linear_model.Ridge: Kind(Ridge, ("alpha",), ("cholesky", "svd")),
    linear_model.Lasso: Kind(Lasso, ("alpha",)),
    linear_model.ElasticNet: Kind(ElasticNet, ("alpha", "l1_ratio")),
    # Not liblinear, which penalises the intercept.
    linear_model.LogisticRegression: Kind(
        LogisticRegression,
        ("alpha", "C"),
        ("lbfgs", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky", "sag", "saga"),
    ),
}


class Unlike(Exception):
    """Why some fits are left to the host runner."""


class Folded(NamedTuple):
    """The steps just before the last that its twin does itself."""

    length: int = 0
    standardize: bool | str = False
    expansion: int | None = None
    """The position of ``PolynomialFeatures``, counted from the end of all the steps."""


class Twin(NamedTuple):
    model: Estimator
    swept: dict[str, np.ndarray]
    same: np.ndarray
    """Per candidate: whether its values are ones at which the two are known to agree."""


def fold(steps: list[Any]) -> Folded:
    *before, last = steps
    if type(last) not in KINDS:
        return Folded()
    intercept = last.fit_intercept is True

    def scales(position: int, *, centred: bool) -> bool:
        if len(before) < -position or type(step := before[position]) is not StandardScaler:
            return False
        return set(_changed(step)) <= _IDLE | (set() if centred else {"with_mean"})

    after = scales(-1, centred=not intercept)  # An intercept takes up the means.
    step: Any = before[-1 - after] if len(before) > after else None
    if not (
        type(step) is PolynomialFeatures
        and isinstance(step.degree, Integral)
        and set(_changed(step)) <= _IDLE | {"degree", "include_bias"}
        # Unless it is centred away or has an intercept beside it, a column of ones is a penalised intercept.
        and (intercept or after or not step.include_bias)
    ):
        return Folded(int(after), after and "terms")
    if (after or intercept) and scales(-2 - after, centred=True):
        return Folded(2 + after, after or "columns", -2 - after)
    return Folded(1 + after, after and "terms", -2 - after)


def translate(steps: list[Any], swept: Mapping[str, np.ndarray], count: int, data: Data) -> Twin:
    """``swept`` has the ``count`` candidates' values, by scikit-learn's names."""
    last, folded, kind = steps[-1], fold(steps), KINDS[type(steps[-1])]
    _check_options(last, kind, data)
    given = last.get_params() | {"degree": 1 if folded.expansion is None else steps[folded.expansion].degree}

    def values(name: str) -> np.ndarray:
        if name not in swept and not isinstance(given[name], Real):
            raise Unlike(f"{type(last).__name__} has an {name} that is not one number")
        return np.broadcast_to(swept.get(name, given[name]), count)

    degree = values("degree")
    same = np.array([isinstance(each, Integral) and int(each) > 0 for each in degree.tolist()])
    hyper = {"degree": np.where(same, degree, 1).astype(int)}
    options: dict[str, Any] = {"standardize": folded.standardize, "fit_intercept": bool(last.fit_intercept)}
    if kind.twin is LogisticRegression:
        hyper["alpha"], options["l1_ratio"] = _logistic_penalty(given, swept, values)
        options["class_weight"] = last.class_weight
        same &= np.isfinite(hyper["alpha"]) & (hyper["alpha"] >= 0)
    elif kind.batched:
        hyper |= {name: values(name).astype(float) for name in kind.batched}
        # At alpha 0 these solvers give no particular answer for collinear columns.
        same &= np.isfinite(hyper["alpha"]) & (hyper["alpha"] > 0)
        same &= np.abs(hyper.get("l1_ratio", 0) - 0.5) <= 0.5
    if kind.twin not in (LinearRegression, Ridge):
        options["tol"] = float(np.clip(last.tol, _TIGHTEST_TOL, _LOOSEST_TOL))
    return Twin(kind.twin(**options), {name: each[same] for name, each in hyper.items()}, same)


def _logistic_penalty(given: dict[str, Any], swept: Any, values: Any) -> tuple[np.ndarray, float]:
    """Releases spell it as ``penalty`` and ``C``, as ``l1_ratio`` and ``C``, or with ``alpha``."""
    penalty = given.get("penalty", "deprecated")
    ratio = {"l2": 0.0, "l1": 1.0, None: 0.0}.get(penalty, given["l1_ratio"] or 0.0)
    if given["C"] == "deprecated":
        return values("alpha").astype(float), ratio
    if "alpha" in swept or given.get("alpha", 1) != 1:
        raise Unlike("LogisticRegression has both alpha and C")
    with np.errstate(all="ignore"):
        inverse = values("C").astype(float)
        return np.where(inverse > 0, (penalty is not None) / inverse, np.nan), ratio


def _check_options(last: Any, kind: Kind, data: Data) -> None:
    name = type(last).__name__
    for option, (value, default) in _changed(last).items():
        numbers = isinstance(value, Real) and isinstance(default, Real)
        if not (
            option in _IDLE | _TRANSLATED
            or (option == "precompute" and value is True)
            or (option == "solver" and value in kind.solvers)
            # An earlier stop than the default's is taken to be meant as part of the model.
            or (option == "max_iter" and numbers and value > default)
            or (option == "tol" and numbers and value < default)
        ):
            raise Unlike(f"{name} with {option}={value!r:.40} is not known to equal a compiled model")
    if data.weighted and get_config()["enable_metadata_routing"]:
        raise Unlike("with metadata routing, each step decides whether it takes the weights")
    # scikit-learn judges its own options, and their combinations, on a few made-up rows.
    y = np.tile(np.arange(2.0) if data.classes is None else data.classes, 2)
    plain = {key: 1.0 for key in kind.batched if isinstance(getattr(last, key, None), Real)}
    try:
        with held_back():
            clone(last).set_params(**plain).fit(np.zeros((len(y), 1)), y)
    except (TypeError, ValueError) as error:
        raise Unlike(f"{name} refuses its options") from error


def _changed(step: Any) -> dict[str, tuple[Any, Any]]:
    """The value and the default of each option where they differ."""
    parameters = inspect.signature(type(step)).parameters
    pairs = {name: (getattr(step, name), parameter.default) for name, parameter in parameters.items()}
    return {
        name: (value, default)
        for name, (value, default) in pairs.items()
        if not (value is default or (np.isscalar(value) and value == default))
    }
