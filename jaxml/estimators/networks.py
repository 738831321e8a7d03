"""Multi-layer perceptrons."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from jaxml.core.data import Data, check_count, unknown
from jaxml.core.protocol import Hyper, Job
from jaxml.engine.compiled import Fitted
from jaxml.estimators.base import Classifier
from jaxml.estimators.trained import TrainedEstimator
from jaxml.models.stepped.network import ACTIVATIONS, Network
from jaxml.models.stepped.trained import Functions, Trained

_PREDICTION_CELLS = 2**15


@dataclass(eq=False, repr=False, kw_only=True)
class _Penalised(TrainedEstimator):
    alpha: float | None = None
    epochs: int = 100
    standardize: bool = True

    _default_rate: ClassVar[float] = 0.002


@dataclass(eq=False, repr=False)
class _Perceptron(_Penalised):
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"

    def _functions(
        self, data: Data, members: np.ndarray, swept: Mapping[str, np.ndarray]
    ) -> Iterator[tuple[np.ndarray, Functions, Hyper]]:
        if not isinstance(self.activation, str) or self.activation not in ACTIVATIONS:
            raise unknown("activation", self.activation, ACTIVATIONS)
        given = self.hidden_layer_sizes
        hidden = [
            check_count("Each of hidden_layer_sizes", size, 1)
            for size in (given if isinstance(given, Iterable) else [given])
        ]
        sizes = (data.X.shape[1], *hidden, data.n_outputs)
        yield members, Network(sizes, self.activation, data.classes is not None), {}

    def _adopt(self, job: Job, fitted: Fitted) -> None:
        super()._adopt(job, fitted)
        self._network = cast(Network, cast(Trained, fitted.model).functions)

    def _eta(self, X: Any) -> np.ndarray:
        """A few rows at a time, so that the hidden layers stay in the cache."""
        matrix = self._features(X)
        forward, sizes = partial(self._network.eta, self.params_, own={}), self._network.sizes
        eta, size = np.empty((len(matrix), sizes[-1])), max(_PREDICTION_CELLS // max(sizes), 64)
        for start in range(0, len(matrix), size):
            eta[start : start + size] = self._scalings.around(forward, matrix[start : start + size])
        return eta[:, 0] if self._one_column and sizes[-1] == 1 else eta


class MLPRegressor(MultiOutputMixin, RegressorMixin, _Perceptron):
    """Dense layers, trained on ``sum(weight * (y - eta)**2) / 2 + alpha / 2 * |weights|**2``.

    ``standardize`` scales both X and y by the training rows, and the objective is in those units.
    The default ``alpha`` is 3, or less on under 60 rows or on weights that average under 1.
    ``activation`` is "relu", "tanh", "logistic" or "identity". Adam's default rate is 0.002; the other
    parameters are as for ``FunctionModel``. ``params_`` lists each layer's weights and biases.

    >>> x = np.linspace(2000, 2010, 200)[:, None]
    >>> y = 1e6 * (x[:, 0] - 2005) ** 2
    >>> MLPRegressor().fit(x, y).score(x, y) > 0.95
    True
    """

    _scales_y: ClassVar[bool] = True

    def predict(self, X: Any) -> np.ndarray:
        return self._eta(X)


class MLPClassifier(Classifier, _Perceptron):
    """Dense layers, trained on the logistic loss for two classes and on the softmax loss for more.

    The parameters are as for ``MLPRegressor``.

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> MLPClassifier().fit(X, y).predict([[0, 1], [1, 1]]).tolist()
    ['differ', 'same']
    """
