"""The models that ``jaxml compare`` knows by name."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

import jaxml as jm
from jaxml.core.data import check_choice, check_data
from jaxml.studies.compare import default_splits
from jaxml.studies.report.dataset import Dataset
from jaxml.studies.report.defaults import default_alphas, default_degrees, default_model
from jaxml.studies.report.splits import folds

NAMES = ("baseline", "linear", "quadratic", "cubic", "boosting", "forest")
_DEGREES = {"linear": 1, "quadratic": 2, "cubic": 3}


def usual_names(data: Dataset) -> list[str]:
    return ["baseline", "linear", *["quadratic"] * (2 in default_degrees(data)), "boosting"]


def entrant(name: str, data: Dataset, seed: int) -> tuple[Any, dict[str, Any]]:
    """A model and its grid. The test is corrected for every candidate, so the grids are coarse."""
    check_choice("model", name, NAMES)
    if name in _DEGREES:
        alphas = default_alphas(data)
        grid = {"alpha": np.geomspace(alphas[0] * 100, alphas[-1] / 10, 5)}
        return default_model(data, degree=_DEGREES[name]), grid
    if name == "baseline":
        return jm.Tabular(DummyClassifier() if data.classify else DummyRegressor()), {}
    from sklearn import ensemble

    if name == "boosting":
        kinds = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
        return jm.Tabular(_relatively_weighted(kinds[data.classify])(max_depth=3, random_state=seed)), {}
    kinds = ensemble.RandomForestRegressor, ensemble.RandomForestClassifier
    return jm.Tabular(kinds[data.classify](min_samples_leaf=3, random_state=seed)), {}


def _relatively_weighted(kind: Any) -> Any:
    """Boosting makes no split on less than a fixed weight, so small weights would leave it a constant."""

    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        return kind.fit(self, X, y, None if sample_weight is None else sample_weight / sample_weight.mean())

    return type(kind.__name__, (kind,), {"fit": fit})


def shared_splits(data: Dataset, count: int | None, seed: int) -> Any:
    if data.time is not None:
        return folds(data, count, seed)
    if count is not None:
        return folds(data, count, seed, repeats=10)
    return default_splits(
        check_data(data.X, data.y, data.weight, classifier=data.classify, numeric=False), data.groups
    )
