"""The scikit-learn estimators. Each is a choice of loss; ``fit`` is a sweep of one candidate on all rows."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from numbers import Real
from pkgutil import resolve_name
from typing import Any, Self, cast

import jax
import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxml import losses
from jaxml.core.compiling import float64
from jaxml.core.data import Data, check_count, check_data, check_features, feature_names, unknown
from jaxml.core.plan import Plan
from jaxml.core.protocol import Hyper, Job, Route
from jaxml.core.status import FitError, FitWarning, Status, describe_failures
from jaxml.core.tracing import RowFunction, check_loss, trace_rowwise
from jaxml.engine.compiled import Fitted, run_compiled
from jaxml.engine.outcome import Outcome, Request
from jaxml.features import Terms
from jaxml.models.basis import Design, expand, in_original_units
from jaxml.models.linear import Linear, routes
from jaxml.models.objective import ImpliedProbability, Objective

_PREDICTION_CELLS = 2**18


class LinearEstimator(BaseEstimator):
    """Minimises ``sum(weight * loss(y, eta)) + alpha / 2 * |theta|**2``, the intercept unpenalised."""

    batched = ("degree", "alpha")
    """The parameters that a kernel takes as arrays. Sweeping any other compiles once per value."""
    _plain_solver = "qr"
    degree: int
    standardize: bool | str
    fit_intercept: bool
    solver: str
    intercept_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = check_data(X, y, sample_weight, classifier=isinstance(self, ClassifierMixin))
        return self.fit_checked(data)

    def fit_checked(self, data: Data, fitted: Fitted | None = None) -> Self:
        """Fit to validated data, or adopt the fit that a study has already made."""
        if fitted is None:
            job = Job(data, Plan.refit_only(data.n_rows))
            found = self.routes(job, np.zeros(1, int), {})
            fitted = run_compiled(found, Outcome(job, Request(progress=False), 1)).find(0)
        assert fitted is not None and isinstance(fitted.model, Linear)
        status = Status(int(fitted.fit.status))
        message = f"{type(self).__name__}: {describe_failures(np.array([status]))}."
        if status == Status.NOT_FINITE:
            raise FitError(message)
        self._adopt(data, fitted.model.design.terms, fitted)
        self.status_ = status
        if status != Status.OK:
            warnings.warn(f"{message} The coefficients are the solver's last.", FitWarning, stacklevel=3)
        return self

    def routes(self, job: Job, candidates: np.ndarray, swept: Mapping[str, np.ndarray]) -> list[Route]:
        """Check the parameters, and say how to fit candidates that differ in the ``batched`` ones only."""
        if self.solver not in ("auto", self._plain_solver):
            raise unknown("solver", self.solver, ["auto", self._plain_solver])
        if self.standardize not in (False, True, "terms"):
            raise ValueError(f"standardize must be False, True or 'terms', not {self.standardize!r}.")
        if self.fit_intercept not in (False, True):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        hyper: Hyper = {
            "degree": _check_degrees(swept.get("degree", [self.degree])),
            "alpha": _check_alphas(swept.get("alpha", [getattr(self, "alpha", 0.0)])),
        }
        hyper = {name: np.broadcast_to(values, len(candidates)) for name, values in hyper.items()}
        standardize = "terms" if self.standardize == "terms" else bool(self.standardize)
        model = self._model(
            Design(Terms(job.data.X.shape[1], 1), standardize, bool(self.fit_intercept)), job.data
        )
        found = routes(model, job, hyper, fast=self.solver == "auto")
        return [route._replace(candidates=candidates[route.candidates]) for route in found]

    def _model(self, design: Design, data: Data) -> Linear:
        return Linear(design)

    def _adopt(self, data: Data, terms: Terms, fitted: Fitted) -> None:
        # A sweep's kernel has room for its highest degree, whose further terms are zero here.
        self._terms = Terms(terms.n_columns, int(self.degree))
        self._frame, self._coef = fitted.basis, fitted.fit.params.coef[:, : self._terms.size]
        self._one_column = data.labels.ndim == 1
        raw = in_original_units(self._terms, self._frame, self._coef)[0]
        squeeze = self._one_column and data.classes is None
        self.coef_, self.intercept_ = (raw[0, 1:], float(raw[0, 0])) if squeeze else (raw[:, 1:], raw[:, 0])
        self.n_features_in_ = terms.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if data.feature_names is not None:
            self.feature_names_in_ = data.feature_names
        if data.classes is not None:
            self.classes_ = data.classes
        if fitted.fit.params.rank is None:
            self.n_iter_ = int(fitted.fit.steps)
        elif not hasattr(self, "alpha"):
            self.rank_ = int(fitted.fit.params.rank)

    @property
    def term_names_(self) -> list[str]:
        """The name of each entry of ``coef_``."""
        check_is_fitted(self)
        return self._terms.names(
            getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        )

    def _eta(self, X: Any) -> np.ndarray:
        """In the working basis, where large raw terms do not cancel. NumPy spares a compilation."""
        check_is_fitted(self)
        matrix = check_features(X)
        validate_data(self, X if feature_names(X) is not None else matrix, reset=False, skip_check_array=True)
        eta = np.empty((len(matrix), len(self._coef)))
        size = max(_PREDICTION_CELLS // self._terms.size, 16)
        for start in range(0, len(matrix), size):
            eta[start : start + size] = (
                expand(self._terms, self._frame, matrix[start : start + size], axis=1) @ self._coef.T
            )
        return eta[:, 0] if self._one_column else eta


def _check_degrees(values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        check_count("degree", values.min().item(), 1)
        return values.astype(int)
    return np.array(
        [check_count("degree", int(v) if isinstance(v, float) and v % 1 == 0 else v, 1) for v in values]
    )


def _check_alphas(values: Any) -> np.ndarray:
    if not (isinstance(values, np.ndarray) and values.dtype.kind in "iuf"):
        for value in values:
            if not isinstance(value, Real):
                raise ValueError(f"alpha must be a number >= 0, not {value!r}. Lists belong in a dict grid.")
    alphas = np.asarray(values, float)
    if (bad := ~(np.isfinite(alphas) & (alphas >= 0))).any():
        raise ValueError(f"alpha must be finite and >= 0 (never negative), not {alphas[bad][0]:g}.")
    return alphas


class _LeastSquares(MultiOutputMixin, RegressorMixin, LinearEstimator):
    def predict(self, X: Any) -> np.ndarray:
        return self._eta(X)


class LinearRegression(_LeastSquares):
    """Least squares on polynomial terms. Of equally good solutions it takes the one of least norm.

    >>> model = LinearRegression(degree=2).fit([[0], [1], [2], [3]], [1, 3, 7, 13])
    >>> model.coef_.round(9).tolist(), model.term_names_, model.rank_
    ([1.0, 1.0], ['x0', 'x0^2'], 2)
    """

    def __init__(
        self,
        *,
        degree: int = 1,
        standardize: bool | str = False,
        fit_intercept: bool = True,
        solver: str = "auto",
    ) -> None:
        self.degree, self.standardize, self.fit_intercept, self.solver = (
            degree,
            standardize,
            fit_intercept,
            solver,
        )


class Ridge(_LeastSquares):
    """Minimises ``sum(weight * (y - eta)**2) + alpha * |theta|**2``, as scikit-learn's ``Ridge`` does.

    >>> Ridge(alpha=1.0, standardize=True).fit([[0], [1], [2]], [0, 1, 2]).predict([[100]]).round(9).tolist()
    [75.25]
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        degree: int = 1,
        standardize: bool | str = False,
        fit_intercept: bool = True,
        solver: str = "auto",
    ) -> None:
        self.alpha = alpha
        self.degree, self.standardize, self.fit_intercept, self.solver = (
            degree,
            standardize,
            fit_intercept,
            solver,
        )


class SmoothEstimator(LinearEstimator):
    """A linear model whose loss is minimised iteratively."""

    _plain_solver = "newton"

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        degree: int = 1,
        standardize: bool | str = False,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 200,
    ) -> None:
        self.alpha, self.tol, self.max_iter = alpha, tol, max_iter
        self.degree, self.standardize, self.fit_intercept, self.solver = (
            degree,
            standardize,
            fit_intercept,
            solver,
        )

    def _objective(self, loss: RowFunction, data: Data) -> Objective:
        name = type(self).__name__
        if not (isinstance(self.tol, Real) and 0 < self.tol < np.inf):
            raise ValueError(f"tol must be a number above 0, not {self.tol!r}.")
        if data.n_targets > 1:
            raise ValueError(f"{name} fits one target, but y has {data.n_targets}: fit each on its own.")
        if data.classes is not None and len(data.classes) > 2:
            raise ValueError(
                f"Only binary classification is supported by {name}, but y has {len(data.classes)} classes. "
                "Compare one class with the rest, or pass a scikit-learn classifier to the study."
            )
        return Objective(
            loss, data.classes is not None, float(self.tol), check_count("max_iter", self.max_iter, 1)
        )


class _BinaryClassifier(ClassifierMixin, SmoothEstimator):
    def decision_function(self, X: Any) -> np.ndarray:
        """eta: positive where the second class is predicted."""
        return self._eta(X)

    def predict(self, X: Any) -> np.ndarray:
        positive = self._eta(X) > 0
        return self.classes_[positive.astype(int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of ``classes_``."""
        probability = self._probability(self._eta(X))
        return np.column_stack([1 - probability, probability])

    def _probability(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class LogisticRegression(_BinaryClassifier):
    """Binary logistic regression. ``alpha`` is scikit-learn's ``1 / C``.

    >>> LogisticRegression().fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"]).predict([[3]]).tolist()
    ['yes']
    """

    def _model(self, design: Design, data: Data) -> Linear:
        return Linear(design, self._objective(_logistic_loss(), data))


@cache
def _logistic_loss() -> RowFunction:
    return trace_rowwise("loss", losses.logistic, 2)


class OwnLoss(SmoothEstimator):
    """A linear model with the user's ``loss(y, eta, **loss_params)``."""

    loss: Callable[..., Any]
    loss_params: Mapping[str, Any] | None

    def routes(self, job: Job, candidates: np.ndarray, swept: Mapping[str, np.ndarray]) -> list[Route]:
        found = super().routes(job, candidates, swept)
        objective = cast(Any, found[0].model).objective
        check_loss(objective.loss, objective.classifier)
        return found

    def traced_loss(self) -> RowFunction:
        if not callable(self.loss):
            raise TypeError(
                f"loss must be a function loss(y, eta), such as jm.losses.squared, not {self.loss!r}."
            )
        return trace_rowwise("loss", partial(self.loss, **(self.loss_params or {})), 2)


@dataclass
class _Imported:
    """Unpickles as the object of this name."""

    name: str

    def __reduce__(self) -> Any:
        return resolve_name, (self.name,)


class LinearModel(RegressorMixin, OwnLoss):
    """Regression with any smooth ``loss(y, eta, **loss_params)`` that returns one value per row.

    Predictions are ``inverse_link(eta)``, or eta itself.

    >>> import jax.numpy as jnp
    >>> poisson = LinearModel(lambda y, eta: jnp.exp(eta) - y * eta, inverse_link=jnp.exp, alpha=0)
    >>> poisson.fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6).tolist()
    [8.0]
    """

    def __init__(
        self,
        loss: Callable[..., Any],
        inverse_link: Callable[[Any], Any] | None = None,
        loss_params: Mapping[str, Any] | None = None,
        *,
        alpha: float = 1.0,
        degree: int = 1,
        standardize: bool | str = False,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 200,
    ) -> None:
        self.loss, self.inverse_link, self.loss_params = loss, inverse_link, loss_params
        shared: Any = {"degree": degree, "standardize": standardize, "fit_intercept": fit_intercept}
        super().__init__(alpha, solver=solver, tol=tol, max_iter=max_iter, **shared)

    def __getstate__(self) -> dict[str, Any]:
        # pickle cannot find jax.numpy's functions by the names that they carry.
        name = getattr(self.inverse_link, "__name__", "")
        by_name = self.inverse_link is not None and getattr(jax.numpy, name, None) is self.inverse_link
        return super().__getstate__() | ({"inverse_link": _Imported(f"jax.numpy:{name}")} if by_name else {})

    def _model(self, design: Design, data: Data) -> Linear:
        link = None if self.inverse_link is None else trace_rowwise("inverse_link", self.inverse_link, 1)
        return Linear(design, self._objective(self.traced_loss(), data), link)

    def predict(self, X: Any) -> np.ndarray:
        eta = self._eta(X)
        if self.inverse_link is None:
            return eta
        with float64():
            return np.array(self.inverse_link(jax.numpy.asarray(eta)))


class LinearClassifier(_BinaryClassifier, OwnLoss):
    """Binary classification with any smooth ``loss(y, eta, **loss_params)``, where y is 0 or 1.

    It predicts the second class where eta > 0. Its probability is the one for which eta minimises the
    expected loss, which for the logistic loss is the sigmoid.

    >>> import jax.numpy as jnp
    >>> model = LinearClassifier(lambda y, eta: jnp.exp((1 - 2 * y) * eta))
    >>> model.fit([[-2], [-1], [1], [2]], [0, 0, 1, 1]).predict([[-3]]).tolist()
    [0]
    """

    def __init__(
        self,
        loss: Callable[..., Any],
        loss_params: Mapping[str, Any] | None = None,
        *,
        alpha: float = 1.0,
        degree: int = 1,
        standardize: bool | str = False,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 200,
    ) -> None:
        self.loss, self.loss_params = loss, loss_params
        shared: Any = {"degree": degree, "standardize": standardize, "fit_intercept": fit_intercept}
        super().__init__(alpha, solver=solver, tol=tol, max_iter=max_iter, **shared)

    def _model(self, design: Design, data: Data) -> Linear:
        loss = self.traced_loss()
        return Linear(design, self._objective(loss, data), ImpliedProbability(loss))

    def _probability(self, eta: np.ndarray) -> np.ndarray:
        with float64():
            return np.array(ImpliedProbability(self.traced_loss())(eta))
