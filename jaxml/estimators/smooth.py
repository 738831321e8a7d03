"""Estimators with the logistic loss or the user's own, which are fitted iteratively."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from numbers import Real
from pkgutil import resolve_name
from typing import Any, cast

import jax
import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin

from jaxml import losses
from jaxml.core.compiling import float64
from jaxml.core.data import Data, check_count
from jaxml.core.protocol import Job, Route
from jaxml.core.tracing import RowFunction, check_loss, trace_rowwise
from jaxml.estimators.base import LinearEstimator
from jaxml.models.basis import Design
from jaxml.models.linear import Linear
from jaxml.models.objective import ImpliedProbability, Objective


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
