"""Estimators with the squared loss, which has a direct solution."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from jaxml.estimators.base import LinearEstimator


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
