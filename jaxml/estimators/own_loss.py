"""Linear estimators with the user's own loss."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pkgutil import resolve_name
from typing import Any, ClassVar, cast

import jax
import numpy as np
from sklearn.base import RegressorMixin

from jaxml import losses
from jaxml.core.data import Data
from jaxml.core.protocol import Hyper, Job
from jaxml.core.rowwise import by_cell
from jaxml.core.tracing import RowFunction, check_loss, trace_rowwise
from jaxml.engine.compiled import Fitted
from jaxml.estimators.frozen import Frozen
from jaxml.estimators.iterative import IterativeClassifier, RidgeByDefault
from jaxml.estimators.parameters import OwnKeywords, check_numbers
from jaxml.metrics import Term
from jaxml.models.basis import Design
from jaxml.models.linear import Linear
from jaxml.models.objective import ImpliedProbability, Objective
from jaxml.models.stepped.linear import Stepped

_EXAMPLE = np.array([-31.0, -2.3, -0.4, 0.1, 0.7, 4.9, 170.0])
_FAMILIES = (losses.squared, "gaussian"), (losses.logistic, "binomial"), (losses.poisson, "poisson")


class _OwnLoss(OwnKeywords, RidgeByDefault):
    """A linear model with the user's ``loss(y, eta, **loss_params)``."""

    loss: Callable[..., Any]
    loss_params: Mapping[str, Any] | None

    _keywords_field: ClassVar[str] = "loss_params"

    def _own_functions(self) -> Iterable[tuple[Callable[..., Any], int]]:
        return [(self.loss, 2)]

    @property
    def _family(self) -> str | None:
        return next((family for loss, family in _FAMILIES if loss is self.loss), None)

    def loss_term(self) -> Term:
        return Term("eta", self._traced())

    @property
    def loss_keys(self) -> tuple[str, ...]:
        return "loss", "loss_params", *self.own_keywords()

    def _traced(self, swept: tuple[str, ...] = ()) -> RowFunction:
        """As a function of y, eta, and the values of the ``swept`` keywords."""
        if not callable(self.loss):
            raise TypeError(
                f"loss must be a function loss(y, eta), such as jm.losses.squared, not {self.loss!r}."
            )
        if not isinstance(self.loss_params, Mapping | None):
            raise TypeError(f"loss_params must be a dict such as {{'delta': 1.0}}, not {self.loss_params!r}.")
        loss = partial(self.loss, **(self.loss_params or {}))
        return trace_rowwise(
            "loss",
            lambda y, eta, *values: loss(y, eta, **dict(zip(swept, values, strict=True))),
            2,
            len(swept),
        )

    def _own_objective(self, data: Data, hyper: Hyper) -> Objective:
        swept = tuple(name for name in self.own_keywords() if name in hyper)
        loss = self._traced(swept)
        objective = self._objective(loss, data, parameters=swept)
        shape = check_loss(loss, objective.classifier, tuple(float(hyper[name][0]) for name in swept))
        return replace(objective, shape=shape)

    def _adopt(self, job: Job, fitted: Fitted) -> None:
        super()._adopt(job, fitted)
        model: Any = fitted.model.linear if isinstance(fitted.model, Stepped) else fitted.model
        self._link = model.inverse_link and Frozen(partial(by_cell, model.inverse_link), _EXAMPLE)


@dataclass
class _Imported:
    """Unpickles as the object of this name."""

    name: str

    def __reduce__(self) -> Any:
        return resolve_name, (self.name,)


@dataclass(eq=False, repr=False)
class LinearModel(RegressorMixin, _OwnLoss):
    """Regression with any ``loss(y, eta, **loss_params)`` that returns one value per row.

    Predictions are ``inverse_link(eta)``, or eta itself.

    >>> import jax.numpy as jnp
    >>> poisson = LinearModel(lambda y, eta: jnp.exp(eta) - y * eta, inverse_link=jnp.exp, alpha=0)
    >>> poisson.fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6).tolist()
    [8.0]
    """

    loss: Callable[..., Any]
    inverse_link: Callable[[Any], Any] | None = None
    loss_params: Mapping[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        # pickle cannot find JAX's functions by the names that they carry.
        name = getattr(self.inverse_link, "__name__", "")
        for module in (jax.numpy, jax.nn):
            if name and getattr(module, name, None) is self.inverse_link:
                return super().__getstate__() | {"inverse_link": _Imported(f"{module.__name__}:{name}")}
        return super().__getstate__()

    @property
    def batched(self) -> tuple[str, ...]:
        numbers = [name for name, value in self.own_keywords().items() if isinstance(value, Real)]
        return *super().batched, *filter(self._takes_array, numbers)

    def _takes_array(self, name: str) -> bool:
        """A loss that branches on a keyword with ``if`` needs its value when it is compiled."""
        try:
            self._traced((name,))
        except (TypeError, ValueError):
            return False
        return True

    def _hyper(self, swept: Mapping[str, np.ndarray]) -> Hyper:
        own = (name for name in self.own_keywords() if name in swept)
        return super()._hyper(swept) | {name: check_numbers(name, swept[name], low=-np.inf) for name in own}

    def _model(self, design: Design, data: Data, hyper: Hyper) -> Linear:
        link = self._traced_link()
        return Linear(design, self._own_objective(data, hyper), link)

    def predict(self, X: Any) -> np.ndarray:
        eta = self._eta(X)
        return self._link(lambda eta: cast(RowFunction, self._traced_link())(eta), eta) if self._link else eta

    def _traced_link(self) -> RowFunction | None:
        return None if self.inverse_link is None else trace_rowwise("inverse_link", self.inverse_link, 1)


@dataclass(eq=False, repr=False)
class LinearClassifier(_OwnLoss, IterativeClassifier):
    """Binary classification with any ``loss(y, eta, **loss_params)``, where y is 0 or 1.

    It predicts the second class where eta > 0. Its probability is the one for which eta minimises the
    expected loss, which for the logistic loss is the sigmoid.

    >>> import jax.numpy as jnp
    >>> model = LinearClassifier(lambda y, eta: jnp.exp((1 - 2 * y) * eta))
    >>> model.fit([[-2], [-1], [1], [2]], [0, 0, 1, 1]).predict([[-3]]).tolist()
    [0]
    """

    loss: Callable[..., Any]
    loss_params: Mapping[str, Any] | None = None

    def _model(self, design: Design, data: Data, hyper: Hyper) -> Linear:
        if data.n_outputs > 1:
            raise ValueError(
                f"Only binary classification is supported by LinearClassifier, but y has {data.n_outputs} "
                "classes. Compare one class with the rest, or use jm.LogisticRegression."
            )
        return Linear(design, self._own_objective(data, hyper), ImpliedProbability(self._traced()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _probability(self, eta: np.ndarray) -> np.ndarray:
        return self._link(lambda eta: by_cell(ImpliedProbability(self._traced()), eta), eta)
