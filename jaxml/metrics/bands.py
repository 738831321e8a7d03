"""Pointwise confidence bands for the curves: percentile intervals on a grid.

Near a curve's bounds, every resample may agree with it although the population need not. So a band is
also at least as wide as a binomial interval on the rows that the point rests on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxml.core import intervals
from jaxml.core.data import check_count
from jaxml.metrics.inputs import Sample
from jaxml.metrics.order import Order, Tally, interpolate, on_envelopes, precision_at
from jaxml.metrics.resampled import (
    Statistic,
    describe_cover,
    make_draws,
    resampling_notes,
    row_masses,
    without_optimism,
)
from jaxml.metrics.terms import ratio

_GRID_POINTS = 101
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Band:
    """An interval for the curve's height at each ``x`` on its own. The whole curve leaves it more often."""

    x: np.ndarray
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: float
    covers: str
    n_undefined: int
    notes: list[str]

    def to_frame(self) -> pd.DataFrame:
        columns = {"estimate": self.estimate, "low": self.low, "high": self.high}
        return pd.DataFrame(columns, pd.Index(self.x, name="x"))


class _Evidence(NamedTuple):
    """What the ends of a band are made from, at each point of the grid."""

    x: np.ndarray
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    negatives: float
    positives: float
    """Numbers of rows; with weights, the number of equal ones that would be as precise."""
    prevalence: float
    tail: float

    def wilson(self, share: Any, count: Any) -> intervals.Ends:
        return intervals.wilson(share, count, 1 - 2 * self.tail)


class Kind(NamedTuple):
    name: str
    height: Callable[[np.ndarray, Tally], np.ndarray]
    ends: Callable[[_Evidence], intervals.Ends]


def make_band(
    kind: Kind, sample: Sample, order: Order, n_resamples: int, level: float, groups: Any, seed: int
) -> Band:
    level, n_resamples = intervals.check_level(level), check_count("n_resamples", n_resamples, 2)
    n_rows, weight, x = len(sample.y), sample.weight, np.linspace(0, 1, _GRID_POINTS)
    draws, unit = make_draws(n_rows, weight, groups, seed), "row" if groups is None else "group"
    statistic = Statistic(
        draws, n_rows, lambda counts: kind.height(x, Tally(order, row_masses(draws, counts, weight)))
    )
    estimate, replicates = kind.height(x, Tally(order, weight)), statistic.replicates(n_resamples)
    notes = resampling_notes(replicates[:, 0], draws, unit, level)
    if kind is COST:
        replicates = without_optimism(estimate, replicates)
    masses = [np.ones(len(rows)) if weight is None else weight[rows] / weight.max() for rows in order.rows]
    negatives, positives = map(intervals.effective_count, masses)
    prevalence = masses[1].sum() / (masses[0].sum() + masses[1].sum())
    low, high = intervals.percentile(replicates, intervals.widened(level, draws.n_units))
    mean, tail = np.nanmean(replicates, axis=0), (1 - level) / 2
    low, high = kind.ends(_Evidence(x, estimate, low, high, mean, negatives, positives, prevalence, tail))
    low, high = np.clip(low, 0, estimate), np.clip(high, estimate, 1)
    covers = describe_cover(f"this fitted model's {kind.name}", unit)
    return Band(x, estimate, low, high, level, covers, int(np.isnan(replicates[:, 0]).sum()), notes)


def _true_positive_rate(x: np.ndarray, tally: Tally) -> np.ndarray:
    false, true = tally.at_thresholds()
    reached = interpolate((x + _ROUNDING) * false[..., -1:], false, true, "right")
    return ratio(reached, true[..., -1:] * (false[..., -1:] > 0))


def _roc_ends(found: _Evidence) -> intervals.Ends:
    low, high = found.wilson(found.estimate, found.positives)
    # So near an end that no negative may have fallen beyond it, the rows do not show where the threshold is.
    low[(1 - found.x) ** found.negatives > found.tail] = 0
    high[found.x**found.negatives > found.tail] = 1
    return np.minimum(low, found.low), np.maximum(high, found.high)


def _precision(x: np.ndarray, tally: Tally) -> np.ndarray:
    false, true = tally.at_thresholds()
    wanted = np.maximum(x - _ROUNDING, 0) * true[..., -1:]
    return np.where(
        true[..., -1:] > 0, precision_at(wanted, true, ratio(true, true + false, 1.0), "right"), np.nan
    )


def _precision_ends(found: _Evidence) -> intervals.Ends:
    low, high = found.wilson(found.estimate, found.x * found.positives / found.estimate)
    # Positives that score below all of these may exist, and reaching them may take flagging every row.
    unseen = found.x**found.positives > found.tail
    low[unseen] = np.minimum(
        low[unseen], found.wilson(found.prevalence, found.negatives + found.positives)[0]
    )
    return np.minimum(low, found.low), np.maximum(high, found.high)


def _least_cost(x: np.ndarray, tally: Tally) -> np.ndarray:
    return on_envelopes(tally, lambda corners, cost: np.interp(x, corners, cost), x.shape)


def _cost_ends(found: _Evidence) -> intervals.Ends:
    x = found.x
    # The tangent at x is the best threshold's cost line, which runs from its FPR at 0 to its FNR at 1.
    slope = np.gradient(found.estimate, x)
    missed, false = (np.clip(found.estimate + (end - x) * slope, 0, 1) for end in (1, 0))
    reach = np.hypot(
        x * (found.wilson(missed, found.positives)[1] - missed),
        (1 - x) * (found.wilson(false, found.negatives)[1] - false),
    )
    return found.low, np.minimum(np.maximum(found.high, found.mean + reach), np.minimum(x, 1 - x))


ROC = Kind("true positive rate at each false positive rate", _true_positive_rate, _roc_ends)
PRECISION_RECALL = Kind("precision at each recall", _precision, _precision_ends)
COST = Kind("cost at its best threshold for each probability cost", _least_cost, _cost_ends)
