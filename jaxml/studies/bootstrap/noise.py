"""How far a new y falls from its prediction, judged by the out-of-bag residuals.

Each row's residual is from the mean of the fits that never saw it, so it holds the model's bias and the
fit's error as well as the noise. It is divided by a spread that grows with the resamples' disagreement at
that row, and a new row's interval is multiplied by its own. That widens it away from the data.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from jaxml.core.intervals import Ends, effective_count
from jaxml.studies.bootstrap.replicates import Replicates

_MAX_ROWS = 4000
"""This many residuals fix a 95% interval's coverage to a third of a percentage point."""


@dataclass(frozen=True, eq=False)
class Noise:
    variance: np.ndarray
    """Per target."""
    scaled: np.ndarray
    """(row, target)"""
    share: np.ndarray
    n_independent: np.ndarray
    """Per target: the number of independent rows that would tell as much."""
    counts: bool
    """Whether y is never negative, and ``variance`` is per unit of its mean."""

    @classmethod
    def of(cls, replicates: Replicates, unit: np.ndarray | None) -> "Noise":
        data = replicates.study.data
        rows = np.sort(np.random.default_rng(0).permutation(data.live_rows)[:_MAX_ROWS])
        X = replicates.study.features(rows)
        predictions, unseen = replicates.predict(X)[replicates.ok], replicates.left_out(rows)[replicates.ok]
        known = unseen.any(axis=0)
        if np.count_nonzero(known) < 2:
            raise ValueError("Fewer than 2 rows were ever left out of a resample: raise n_resamples.")
        rows, predictions, unseen = rows[known], predictions[:, known], unseen[:, known]
        mean = np.einsum("sr,srt->rt", unseen / unseen.sum(axis=0), predictions)
        share, residual = data.weight[rows] / data.weight[rows].sum(), data.y[rows] - mean
        counts = getattr(replicates.model, "_family", None) == "poisson"
        variance = share @ (residual**2 / (mean if counts else 1))
        spread = np.sqrt(variance * (mean if counts else 1) + predictions.var(axis=0))
        scaled = residual / np.where(spread > 0, spread, 1)
        return cls(
            variance,
            scaled,
            share,
            _count_independent(scaled, share, None if unit is None else unit[rows]),
            counts,
        )

    def ends(self, estimate: np.ndarray, predictions: np.ndarray, level: float) -> Ends:
        """From the estimate (row, target), and the predictions of the resamples that did not fail."""
        spread = np.sqrt(self.variance * (estimate if self.counts else 1) + predictions.var(axis=0))
        low, high = np.array([self._quantiles(target, level) for target in range(len(self.variance))]).T
        return np.maximum(estimate + low * spread, 0 if self.counts else -np.inf), estimate + high * spread

    def _quantiles(self, target: int, level: float) -> np.ndarray:
        order, count = np.argsort(self.scaled[:, target]), self.n_independent[target]
        values, share = self.scaled[order, target], self.share[order]
        # Of n equal and independent rows, a new one falls below the k-th with probability k / (n + 1).
        position = 0.5 + (np.cumsum(share) - share / 2 - 0.5) * count / (count + 1)
        tails = np.array([1 - level, 1 + level]) / 2
        # Beyond the outermost rows only a distribution can say more, and Student's is taken.
        reach = stdtrit(max(count - 1, 1), tails[1]) * np.sqrt(share @ values**2)
        return np.interp(tails, position, values, min(-reach, values[0]), max(reach, values[-1]))


def _count_independent(scaled: np.ndarray, share: np.ndarray, unit: np.ndarray | None) -> np.ndarray:
    """Kish's count for the weights, divided by how much groups inflate the variance of the mean rank."""
    count = np.full(scaled.shape[1], effective_count(share))
    if unit is None:
        return count
    parts = share[:, None] * (scaled.argsort(axis=0).argsort(axis=0) - (len(scaled) - 1) / 2)
    by_unit = np.stack([np.bincount(unit, column) for column in parts.T], axis=1)
    return count / np.maximum((by_unit**2).sum(axis=0) / (parts**2).sum(axis=0), 1)
