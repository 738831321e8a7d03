"""What it takes to set two models' scores side by side: the same data, and the same splits."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.core.data import Data, take_rows
from jaxml.metrics import Metric
from jaxml.metrics.registry import find_recipe
from jaxml.stats.resampled import Overlap
from jaxml.studies.scores import Scores

_SAMPLED_ROWS = 64
_PATHS_AGREE_TO = 1e-9


class Origin(NamedTuple):
    """Enough of a data set to tell it from another."""

    y: int
    X: int
    """A checksum of some rows only, because reading them all would slow every study."""
    weight: np.ndarray | None
    """None if all are 1."""

    @classmethod
    def of(cls, data: Data) -> "Origin":
        rows = np.linspace(0, data.n_rows - 1, min(data.n_rows, _SAMPLED_ROWS)).astype(int)
        plain = not data.weighted and len(data.live_rows) == data.n_rows
        return cls(
            _checksum(data.y), _checksum(take_rows(data.X, rows)), None if plain else data.weight.copy()
        )


def _checksum(values: Any) -> int:
    """The same for an array, a frame or a list of the same numbers."""
    if sparse.issparse(values):
        return _checksum(np.concatenate([values.tocoo().data, values.tocoo().col]))
    try:
        return zlib.crc32(np.ascontiguousarray(values, float).data)
    except (TypeError, ValueError):
        cells = values if isinstance(values, list) else np.asarray(values, object).tolist()
        return zlib.crc32(repr(cells).encode())


class Yardstick(NamedTuple):
    """What a result remembers of a metric. The ``Metric`` itself holds functions that do not pickle."""

    name: str
    higher_is_better: bool
    definition: str

    @classmethod
    def of(cls, metric: Metric) -> "Yardstick":
        recipe = find_recipe(metric)
        return cls(metric.name, metric.higher_is_better, f"{recipe.name} {recipe.options}" if recipe else "")


@dataclass(frozen=True, eq=False)
class Contender:
    """One model's scores, as a single column."""

    scores: Scores
    metric: Yardstick
    picked_from: int
    """The number of candidates that it was the best of."""
    resolution: float
    origin: Origin

    @property
    def mean(self) -> float:
        return float(self.scores.mean[0])

    def overlap(self) -> Overlap:
        plan, weight = self.scores.plan, self.origin.weight
        if not self.scores.varies:
            raise ValueError(
                "Leave-one-out gives this metric one pooled score, with no spread to test it by. "
                "Use cv=jm.kfold(5, repeats=10)."
            )
        if np.count_nonzero(self.scores.weight) < 2:
            raise ValueError(
                "A test on splits needs a score on at least 2 of them. Use more, stratified folds; or for "
                "a single split, give jm.compare the models and the data, and it tests on the rows."
            )
        return Overlap.of_plan(plan, np.ones(plan.n_rows) if weight is None else weight)


class Pairable:
    """A result whose held-out scores ``compare`` can set beside another's."""

    def _remember(
        self, metrics: list[Metric], test: dict[str, Scores], data: Data, resolution: float
    ) -> None:
        self._test, self._origin, self._resolution = test, Origin.of(data), resolution
        self._yardsticks = {metric.name: Yardstick.of(metric) for metric in metrics}
        self.metric = metrics[0].name

    def _picked(self) -> tuple[int, int]:
        """The candidate that stands for the result, and the number that it was the best of."""
        return 0, 1

    def _contender(self, metric: str) -> Contender:
        if metric not in self._test:
            raise ValueError(
                f"A result has no {metric!r}, only {', '.join(self._test)}: run it with metrics={metric!r}."
            )
        scores, (column, size) = self._test[metric], self._picked()
        scores.plan.check_whole_groups()
        return Contender(
            replace(scores, values=scores.values[:, [column]]),
            self._yardsticks[metric],
            size,
            self._resolution if metric == self.metric else 0.0,
            self._origin,
        )


def contenders_by(metric: str, results: Mapping[Any, Pairable]) -> dict[Any, Contender]:
    return {name: result._contender(metric) for name, result in results.items()}


def shared_metrics(results: list[Pairable]) -> list[str]:
    return [name for name in results[0]._test if all(name in each._test for each in results)]


def check_paired(contenders: Mapping[Any, Contender], same_rows: bool) -> None:
    (first, one), *others = contenders.items()
    for name, other in others:
        both = f"{first!r} and {name!r} cannot be paired, because they"
        weight, other_weight = (np.asarray(each.origin.weight) for each in (one, other))
        if one.origin.y != other.origin.y or not np.array_equal(weight, other_weight):
            raise ValueError(
                f"{both} were scored on different data: y or sample_weight differs. Run both on the same."
            )
        if one.origin.X != other.origin.X and not same_rows:
            raise ValueError(
                f"{both} were scored on different data: X differs. Run both on the same X, or if they saw "
                "different columns of the same rows, pass same_rows=True."
            )
        if not one.scores.plan.same_splits(other.scores.plan):
            raise ValueError(
                f"{both} were scored on different splits. Run one again with cv=the_other.splits, or give "
                "jm.compare the models and the data."
            )
        if one.metric != other.metric:
            raise ValueError(f"{both} have different metrics of one name. Score both by the same.")


def without_rounding(table: np.ndarray, resolution: Any) -> np.ndarray:
    """Make equal the scores in a row that only rounding parts, so that no model differs from its twin."""
    table = table.copy()
    for first, second in combinations(table.T, 2):
        with np.errstate(invalid="ignore"):
            close = abs(first - second) <= _PATHS_AGREE_TO * np.minimum(abs(first), abs(second)) + resolution
        second[close] = first[close]
    return table
