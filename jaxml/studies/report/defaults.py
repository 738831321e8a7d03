"""The model, grid and metrics for a data set about which nothing else is known."""

import math
from typing import Any

import numpy as np

from jaxml.estimators.least_squares import Ridge
from jaxml.estimators.logistic import LogisticRegression
from jaxml.estimators.tabular import Tabular
from jaxml.studies.report.dataset import Dataset

_MAX_TERMS = {2: 500, 3: 500, 4: 40, 5: 40, 6: 40}
"""By degree. High ones are of use for a few columns only."""
_RIDGE_WORK, _LOGISTIC_WORK = 1e11, 1e7
"""Rows x terms**2 and rows x coefficients: each a few seconds on two cores."""


def default_model(data: Dataset, **params: Any) -> Tabular:
    model = LogisticRegression(standardize=True) if data.classify else Ridge(standardize=True)
    return Tabular(model.set_params(**params))


def default_grid(data: Dataset) -> dict[str, Any]:
    return {"degree": default_degrees(data), "alpha": default_alphas(data)}


def default_degrees(data: Dataset) -> list[int]:
    n_rows, outputs = len(data.y), _n_outputs(data)
    levels = [column.nunique() for _, column in data.X.items() if column.dtype.kind not in "biuf"]
    width = data.X.shape[1] - len(levels) + sum(levels)
    degrees = [1]
    for degree, limit in _MAX_TERMS.items():
        terms = math.comb(width + degree, degree)
        quick = (
            n_rows * terms * outputs <= _LOGISTIC_WORK if data.classify else n_rows * terms**2 <= _RIDGE_WORK
        )
        # One level of each category follows from the others, so it takes no rows to learn.
        free = math.comb(width - len(levels) + degree, degree)
        if quick and terms * outputs <= limit and free <= 0.8 * n_rows:
            degrees.append(degree)
    return degrees


def default_alphas(data: Dataset) -> list[float]:
    """The loss is a sum over rows, so the alpha that shrinks everything grows with their total weight."""
    n_rows = len(data.y)
    unit = 0 if data.weight is None else round(math.log10(data.weight.mean()))
    first, step = -3, 0.5
    if data.classify:  # Each fit iterates, longest where a faint penalty lets the classes all but separate.
        first, step = -2, 1 if n_rows * data.X.shape[1] * _n_outputs(data) > _LOGISTIC_WORK else 0.5
    return (10.0 ** (unit + np.arange(first, math.ceil(math.log10(n_rows)) + 1.25, step))).tolist()


def default_metrics(data: Dataset) -> list[str]:
    """To judge by. The first also chooses."""
    if not data.classify:
        return ["rmse", "mae", "r2"]
    return ["log_loss", "accuracy", "roc_auc" if _n_outputs(data) == 1 else "balanced_accuracy"]


def _n_outputs(data: Dataset) -> int:
    count = len(np.unique(data.y)) if data.classify else 1
    return count if count > 2 else 1
