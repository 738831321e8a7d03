"""A model made of the user's own functions."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, cast

import jax
import numpy as np
from sklearn.base import RegressorMixin

from jaxml.core.data import Data, unknown
from jaxml.core.protocol import Hyper, Job
from jaxml.engine.compiled import Fitted
from jaxml.estimators.frozen import Frozen
from jaxml.estimators.parameters import OwnKeywords
from jaxml.estimators.trained import TrainedEstimator
from jaxml.metrics import Term
from jaxml.models.stepped.own_functions import (
    NotTraceable,
    OwnFunctions,
    OwnLoss,
    as_columns,
    check_rows_apart,
    freeze,
)
from jaxml.models.stepped.trained import Functions, Trained


@dataclass(eq=False, repr=False)
class _Parameters(OwnKeywords, TrainedEstimator):
    """Apart from ``FunctionModel``, where the method ``predict`` would become the parameter's default."""

    init: Callable[..., Any]
    predict: Callable[..., Any]
    loss: Callable[..., Any]
    hyper: dict[str, Any] | None = None


class FunctionModel(RegressorMixin, _Parameters):
    """Any model written in JAX, trained on ``sum(weight * loss(y, eta)) + alpha / 2 * |theta|**2``.

    Args:
        init: ``init(key, n_features, **hyper)`` gives the first parameters, as any pytree.
        predict: ``predict(params, X, **hyper)`` gives eta, with shape (rows,) or (rows, outputs).
        loss: ``loss(y, eta)`` gives one value per row. Single columns arrive as vectors.
        hyper: Values for the keywords of ``init`` and ``predict``, which a grid sweeps by their bare names.
            Floats share one compilation unless they set a shape or an ``if``; other values have one each.
        alpha: The penalty, on every parameter.
        learning_rate: For the gradient of the objective per unit of weight. None is 0.01 for Adam, and
            leaves other solvers to find their own.
        epochs: Passes over the rows, or the steps of a solver without batches. One run serves all counts.
        batch_size: The most rows in a batch, or None for all of them.
        seed: For the first parameters and the shuffling.
        solver: "adam", "sgd", "gradient_descent", "lbfgs" or "newton"; an Optax optimiser, or a function
            such as ``optax.adamw`` that makes one of a rate; or a function like those of ``jm.solvers``,
            which gets ``learning_rate``, ``batch_size`` and ``seed`` if it names them.
        standardize: Scale X by each training set's means and standard deviations.

    >>> import jax.numpy as jnp
    >>> model = FunctionModel(
    ...     lambda key, n_features: jnp.zeros(2),
    ...     lambda params, X: params[0] * jnp.exp(params[1] * X[:, 0]),
    ...     lambda y, eta: (y - eta) ** 2,
    ...     solver="lbfgs",
    ... )
    >>> model.fit([[0], [1], [2]], [3, 6, 12]).predict([[3]]).round(4).tolist()
    [24.0]
    """

    _keywords_field: ClassVar[str] = "hyper"

    def __setattr__(self, name: str, value: Any) -> None:
        """The parameter ``predict`` must not hide the method."""
        super().__setattr__("_predict" if name == "predict" else name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | {"predict": self._predict}

    @property
    def batched(self) -> tuple[str, ...]:
        return *super().batched, *self.own_keywords()

    @property
    def loss_keys(self) -> tuple[str, ...]:
        return ("loss",)

    def loss_term(self) -> Term:
        return Term("eta", OwnLoss(self.loss))

    def predict(self, X: Any) -> np.ndarray:  # type: ignore[override]
        """eta: what the user's ``predict`` gives for the fitted ``params_``."""
        matrix = self._features(X)

        def current(params: Any, X: Any) -> Any:
            return as_columns(self._predict(*jax.device_put((params, X)), **self._own), len(X))

        eta = self._scalings.around(partial(self._frozen, current, self.params_), matrix)
        return eta[:, 0] if self._one_column and eta.shape[1] == 1 else eta

    def _own_functions(self) -> Iterable[tuple[Callable[..., Any], int]]:
        return (self.init, 2), (self._predict, 2)

    def _adopt(self, job: Job, fitted: Fitted) -> None:
        super()._adopt(job, fitted)
        self._own = self._keywords_for(self._predict, 2, self.hyper or {})
        functions, own = cast(Trained, fitted.model).functions, fitted.fit.params.own
        example = np.random.default_rng(0).uniform(0.1, 1, (3, self.n_features_in_))
        self._frozen = Frozen(lambda params, X: functions.eta(params, X, own), self.params_, example)

    def _functions(
        self, data: Data, members: np.ndarray, swept: Mapping[str, np.ndarray]
    ) -> Iterator[tuple[np.ndarray, Functions, Hyper]]:
        self._check_functions()
        names = sorted(set(swept) - set(super().batched))
        settings = {
            member: {**(self.hyper or {}), **{name: swept[name].item(member) for name in names}}
            for member in members.tolist()
        }
        for alike in _groups(settings, _floats):
            first = next(iter(alike.values()))
            traced = _floats(first)
            try:
                frozen = [(alike, self._freeze(data, first, traced))]
            except NotTraceable:
                traced = [name for name in traced if self._can_trace(data, first, name)]
                groups = _groups(alike, lambda setting, traced=traced: traced)
                frozen = [(group, self._freeze(data, next(iter(group.values())), traced)) for group in groups]
            for group, functions in frozen:
                check_rows_apart(functions)
                values = {name: np.array([each[name] for each in group.values()], float) for name in traced}
                yield np.array(list(group)), functions, values

    def _check_functions(self) -> None:
        for name, function in {"init": self.init, "predict": self._predict, "loss": self.loss}.items():
            if not callable(function):
                raise TypeError(f"{name} must be a function, not {function!r}.")
        if not isinstance(self.hyper, dict | None):
            raise TypeError(f"hyper must be a dict of keywords for init and predict, not {self.hyper!r}.")
        named = [p.name for p in self._signature_parameters() if p.kind is not p.VAR_KEYWORD]
        if clash := sorted({*named, *(self.hyper or {})} & set(self._get_param_names())):
            raise ValueError(f"The keyword {clash[0]!r} is also a parameter of FunctionModel: rename it.")
        for name in self.hyper or {}:
            if name not in named and not self.takes_any_keyword:
                raise unknown("keyword in hyper", name, named)

    def _freeze(self, data: Data, setting: dict[str, Any], traced: list[str]) -> OwnFunctions:
        def call(function: Callable[..., Any], first: Any, second: Any, own: dict[str, Any]) -> Any:
            return function(first, second, **self._keywords_for(function, 2, setting | own))

        return freeze(partial(call, self.init), partial(call, self._predict), self.loss, traced, data)

    def _can_trace(self, data: Data, setting: dict[str, Any], name: str) -> bool:
        try:
            self._freeze(data, setting, [name])
        except NotTraceable:
            return False
        return True


def _floats(setting: dict[str, Any]) -> list[str]:
    return [name for name, value in setting.items() if isinstance(value, float)]


def _groups(
    settings: dict[int, dict[str, Any]], free: Callable[..., list[str]]
) -> Iterable[dict[int, dict[str, Any]]]:
    """Settings that differ in their ``free`` keywords only."""
    groups: dict[Any, dict[int, dict[str, Any]]] = {}
    for member, setting in settings.items():
        labels = tuple(
            (name, type(value), value if isinstance(value, int | float | str) else id(value))
            for name, value in setting.items()
            if name not in free(setting)
        )
        groups.setdefault(labels, {})[member] = setting
    return groups.values()
