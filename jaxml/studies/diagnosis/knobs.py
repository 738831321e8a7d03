"""Which of a model's parameters play the parts of degree and alpha, and which values are worth trying."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures

from jaxml.core.data import Data
from jaxml.engine.host_fit import configure
from jaxml.estimators.least_squares import LinearRegression, Ridge
from jaxml.estimators.linear import LinearEstimator
from jaxml.estimators.local import LocalRegression
from jaxml.estimators.logistic import LogisticRegression
from jaxml.estimators.regressors import HuberRegression, PoissonRegression
from jaxml.estimators.tabular import Tabular
from jaxml.estimators.tabular.encoder import Encoder
from jaxml.estimators.trained import TrainedEstimator
from jaxml.models.stepped.trained import alpha_for
from jaxml.studies.diagnosis.columns import Columns
from jaxml.studies.stages.parts import runs_compiled

BARE = "linear"
"""The step that an outside linear model becomes, in a pipeline that gives it polynomial terms."""
_QUADRATIC_TERMS, _NEXT_TERMS, _FURTHER_TERMS = 1400, 600, 200
"""The most terms for degree 2, for any other degree that is one above the model's, and beyond."""
_MAX_PASS_FLOPS, _MAX_HOST_CELLS = 1e11, 5e7
_DIRECT_ALPHAS, _OTHER_ALPHAS = 17, 8
_PORTABLE = (Ridge, LogisticRegression, PoissonRegression, HuberRegression)
_COUNTS = ("min_samples_leaf", "min_child_samples", "n_neighbors")


class Knob(NamedTuple):
    """A parameter, with values on both sides of the model's own. The nearest come first."""

    key: str
    own: Any
    simpler: list[Any]
    richer: list[Any]
    obstacle: str = ""
    """Why a richer value, though it exists, is not tried."""


class Setting(NamedTuple):
    """What the choice of values depends on."""

    X: Any
    """A sample of the rows, as the model receives them."""
    data: Data
    """Of that sample."""
    n_rows: int
    n_train: int


@dataclass(frozen=True)
class Family:
    model: Any
    """The user's model, or an equivalent that has the parameters which it lacks."""
    degree: Knob | None
    alpha: Knob | None
    is_ours: bool = False
    """Whether its last step is one of jaxml's models."""
    n_terms: int = 0
    """At the highest degree, if one kernel fits every degree and alpha. Otherwise 0."""
    direct: bool = False
    """Whether that kernel solves for all the alphas at once."""
    portable: bool = False
    """Whether NumPy can take that kernel's place, given more rows than terms."""

    @property
    def has_terms(self) -> bool:
        """Whether its degree counts polynomial or spline terms, rather than depth or width."""
        return self.degree is not None and self.degree.key.endswith(("degree", "n_knots"))

    def inside(self, outer: Any, key: str, prefix: str) -> "Family":
        """For a model that holds this family's as its parameter ``key``."""
        degree, alpha = (knob and knob._replace(key=prefix + knob.key) for knob in (self.degree, self.alpha))
        same = self.model is outer.get_params()[key]
        return replace(
            self, model=outer if same else configure(outer, {key: self.model}), degree=degree, alpha=alpha
        )


def family_of(model: Any, setting: Setting) -> Family:
    params = model.get_params(deep=False)
    if type(model) is Tabular:
        X = Encoder(model.max_categories or setting.n_rows).fit_transform(setting.X)
        inner = family_of(model.model, setting._replace(X=X))
        return inner.inside(model, "model", "")
    if isinstance(model, Pipeline):
        return _of_pipeline(model, setting)
    if params.keys() & {"param_grid", "param_distributions"}:  # A search would overrule any change.
        return Family(model, None, None)
    for key in ("estimator", "regressor"):
        if hasattr(params.get(key), "predict"):
            inner = family_of(params[key], setting).inside(model, key, f"{key}__")
            return Family(inner.model, inner.degree, inner.alpha)
    if isinstance(model, LinearEstimator):
        return _of_linear(model, setting)
    if "fit_intercept" in params:
        return _of_pipeline(Pipeline([(BARE, model)]), setting)
    return Family(
        model, _capacity(model, setting), _smoothing(model, setting, np.ones(1)), runs_compiled(model)
    )


def _of_linear(model: Any, setting: Setting) -> Family:
    if type(model) is LinearRegression:
        # Scaling changes nothing without a penalty, and makes one treat the terms alike.
        model = Ridge(0.0, **model.get_params() | {"standardize": model.standardize or model.fit_intercept})
    X = _numbers(setting)
    degree = _polynomial("degree", int(model.degree), X.shape[1], setting, _MAX_PASS_FLOPS)
    powers = [X.var(axis=0), (X**model.degree).var(axis=0)]
    alpha = _smoothing(model, setting, np.ones(1) if model.standardize else np.concatenate(powers))
    highest = max([degree.own, *degree.richer])
    if not runs_compiled(model):
        return Family(model, degree, alpha)
    size = math.comb(X.shape[1] + highest, highest)
    portable = type(model) in _PORTABLE and model.solver == "auto" and not getattr(model, "l1_ratio", 0)
    return Family(model, degree, alpha, True, size, portable and type(model) is Ridge, portable)


def _of_pipeline(model: Pipeline, setting: Setting) -> Family:
    """A linear last step gets polynomial terms before it, unless it has them."""
    *steps, (name, last) = model.steps
    fitted = clone(Pipeline([*steps, (name, "passthrough")]))
    setting = setting._replace(X=fitted.fit_transform(setting.X, setting.data.labels))
    if isinstance(last, LinearEstimator) or "fit_intercept" not in last.get_params(deep=False):
        family = family_of(last, setting).inside(model, name, f"{name}__")
    else:
        from sklearn import linear_model

        X, own = _numbers(setting), last
        if type(last) is linear_model.LinearRegression:
            last = linear_model.Ridge(0.0, fit_intercept=last.fit_intercept, positive=last.positive)
        if not any(_is_expansion(step) for _, step in steps):
            expansion = PolynomialFeatures(1, include_bias=False)
            fitted = Pipeline([("terms", clone(expansion).fit(X))])
            model = Pipeline([*steps, ("terms", expansion), (name, own)])
        family = Family(last, None, _smoothing(last, setting, X.var(axis=0))).inside(model, name, f"{name}__")
    for key, step in fitted.steps:
        family = replace(family, n_terms=0, direct=False) if _is_expansion(step) else family
        if _is_expansion(step) and hasattr(step, "n_knots"):
            return replace(family, degree=_count(f"{key}__n_knots", step.n_knots, 2, 8 * step.n_knots))
        if _is_expansion(step):
            limit = _MAX_HOST_CELLS**2 / setting.n_rows
            return replace(
                family, degree=_polynomial(f"{key}__degree", step.degree, step.n_features_in_, setting, limit)
            )
    return family


def _is_expansion(step: Any) -> bool:
    polynomial = isinstance(step, PolynomialFeatures) and isinstance(step.degree, Integral)
    return polynomial or hasattr(step, "n_knots")


def _numbers(setting: Setting) -> np.ndarray:
    columns = Columns.of(setting.X)
    return np.broadcast_to([[-1.0], [1.0]], (2, setting.X.shape[1])) if columns is None else columns.numbers


def _polynomial(key: str, own: int, n_columns: int, setting: Setting, most_flops: float) -> Knob:
    affordable = math.sqrt(most_flops / setting.n_rows)
    further = min(max(setting.n_train / 4, 64), _FURTHER_TERMS)
    limits = {own + 1: _QUADRATIC_TERMS if own == 1 else _NEXT_TERMS, own + 2: further}
    limits |= {own + 4: further} if own <= 2 else {}
    size = {degree: math.comb(n_columns + degree, degree) for degree in limits}
    higher = [degree for degree in limits if size[degree] <= min(limits[degree], affordable)]
    lower = _whole(np.geomspace(own - 1, 1, 5)) if own > 1 else []
    obstacle = f"degree {own + 1} would make {size[own + 1] - 1:,} terms, too many to try on every split"
    return Knob(key, own, lower, higher, "" if higher else obstacle)


def _capacity(model: Any, setting: Setting) -> Knob | None:
    params = model.get_params(deep=False)
    if isinstance(model, LocalRegression):
        own, few = int(model.degree), _numbers(setting).shape[1] <= 10
        return Knob("degree", own, list(range(own))[::-1], list(range(own + 1, 2 + few)))
    if params.get("kernel") in ("poly", "polynomial"):
        own = int(params["degree"])
        return Knob("degree", own, list(range(1, own))[::-1], [own + 1, own + 2])
    if params.get("kernel") == "rbf" and "gamma" in params:
        X = _numbers(setting)
        default = 1 / X.shape[1] / ((X.var() or 1) if params["gamma"] == "scale" else 1)
        gamma = float(params["gamma"] if isinstance(params["gamma"], Real) else default)
        steps = (4, 16, 64)
        return Knob("gamma", params["gamma"], [gamma / n for n in steps], [gamma * n for n in steps])
    if "hidden_layer_sizes" in params:
        own = params["hidden_layer_sizes"]
        sizes = np.atleast_1d(own).tolist()
        wider = tuple(max(min(4 * size, 256), 32) for size in sizes) or (32,)
        return Knob("hidden_layer_sizes", own, [], [wider] if sum(wider) > sum(sizes) else [])
    for key, most in (("max_depth", 64), ("max_leaf_nodes", 1024), ("num_leaves", 1024)):
        if isinstance(params.get(key), Integral) and (own := int(params[key])) > 0:
            return _count(key, own, 1 if key == "max_depth" else 2, min(4 * own + 4, most))
    return Knob("max_depth", params["max_depth"], [8, 4, 2], []) if "max_depth" in params else None


def _count(key: str, own: int, least: int, most: int, steps: int = 3) -> Knob:
    lower, higher = (_whole(np.geomspace(own, end, steps + 1)) for end in (least, max(most, own)))
    return Knob(key, own, [n for n in lower if n < own], [n for n in higher if n > own])


def _smoothing(model: Any, setting: Setting, variances: np.ndarray) -> Knob | None:
    params, data = model.get_params(deep=False), setting.data
    for key in _COUNTS:
        if isinstance(own := params.get(key), Integral):
            knob = _count(key, int(own), 1, min(setting.n_train // 8, 50 * int(own)), 5)
            return Knob(key, own, knob.richer, knob.simpler)
    if isinstance(own := params.get("bandwidth"), Real):
        X = _numbers(setting)
        width = math.sqrt(X.shape[1] if params.get("standardize") else X.var(axis=0).sum() or 1)
        return _ladder("bandwidth", own, width * np.geomspace(0.01, 3, 10), 1.5)
    if isinstance(model, TrainedEstimator) and model.alpha is None:
        usual = float(alpha_for(np.resize(data.weight, setting.n_train)))
        return cast(Knob, _smoothing(configure(model, {"alpha": usual}), setting, variances))._replace(
            own=None
        )
    key = next((key for key in ("C", "alpha", "reg_lambda") if isinstance(params.get(key), Real)), "")
    if not key or params.get("penalty", "l2") is None:
        return None
    variances = variances[(variances > 0) & np.isfinite(variances)]
    low, high = (variances.min(), variances.max()) if len(variances) else (1.0, 1.0)
    direct = type(model).__name__ == "Ridge"
    if type(model).__name__.removeprefix("MultiTask") in ("Lasso", "ElasticNet"):
        ends = np.sqrt([1e-8 * low, high]) * (data.y.std(axis=0).max() or 1)
    else:
        ends = np.array([(1e-4 if direct else 1e-2) * low, 10 * setting.n_train * high]) * data.weight.mean()
    ladder = np.geomspace(ends[0], ends[1], _DIRECT_ALPHAS if type(model) is Ridge else _OTHER_ALPHAS)
    if key != "C":
        return _ladder(key, params[key], ladder, 4)
    knob = _ladder(key, params[key], 1 / ladder, 4)
    return Knob(key, knob.own, knob.richer, knob.simpler if np.isfinite(knob.own) else [])


def _ladder(key: str, own: Any, ladder: np.ndarray, step: float) -> Knob:
    """The count of values is always the same, so that kernels are too."""
    near = [own * step, own / step] if 0 < own < np.inf else []
    values = sorted(float(f"{value:.2g}") for value in [*ladder, *near])
    values = [value if value != own else value * 1.5 for value in values]
    return Knob(key, own, [v for v in values if v > own], [v for v in values[::-1] if v < own])


def _whole(values: Iterable[float]) -> list[int]:
    return list(dict.fromkeys(round(value) for value in values))
