"""From bootstrap replicates to intervals (Efron and Tibshirani 1993, chapters 12 to 14).

Replicates have the axes (resample, ...) and influences (unit, ...); the ends have the remaining axes.
A NaN replicate is left out: the caller counts those. ``level`` may differ along the remaining axes.
"""

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

Ends = tuple[np.ndarray, np.ndarray]

_TIE = 1e-12
_MISSED_TAILS = 15
"""A small sample shows lighter tails than its population has. This allowance was set by simulation."""


def check_level(level: Any) -> float:
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


def percentile(replicates: np.ndarray, level: Any) -> Ends:
    """The replicates' own quantiles.

    >>> [float(end) for end in percentile(np.arange(1.0, 100), 0.5)]
    [25.0, 75.0]
    """
    return _quantiles(replicates, (1 - level) / 2, (1 + level) / 2)


def basic(estimate: Any, replicates: np.ndarray, level: Any) -> Ends:
    """The percentile interval, reflected about the estimate."""
    low, high = percentile(replicates, level)
    return 2 * estimate - high, 2 * estimate - low


def bca(estimate: Any, replicates: np.ndarray, influence: np.ndarray, level: Any) -> Ends:
    """Quantiles moved for the replicates' median bias and for the skewness of the units' influences.

    ``influence`` is on any scale: exact derivatives, or ``jackknife_influence``.
    """
    count = np.maximum(np.count_nonzero(~np.isnan(replicates), axis=0), 1)
    # Ties count a half, or a discrete statistic would look biased.
    tie = _TIE * np.abs(estimate)
    below = ((replicates < estimate - tie).sum(axis=0) + (replicates <= estimate + tie).sum(axis=0)) / 2
    bias = ndtri(np.clip(below, 0.5, count - 0.5) / count)
    unit = _to_unit_length(influence)
    acceleration = (unit * unit * unit).sum(axis=0) / 6

    def moved(z: Any) -> np.ndarray:
        # Past its pole the formula would jump to the other tail.
        return ndtr(bias + (bias + z) / np.maximum(1 - acceleration * (bias + z), 1e-9))

    z = -ndtri((1 - level) / 2)
    return _quantiles(replicates, moved(-z), moved(z))


def wilson(share: Any, count: Any, level: float) -> Ends:
    """For a share of ``count`` independent trials. It needs no replicates (Brown, Cai and DasGupta 2001)."""
    squared = ndtri((1 + level) / 2) ** 2
    centre, reach = (
        count * share + squared / 2,
        np.sqrt(squared * (count * share * (1 - share) + squared / 4)),
    )
    return np.minimum((centre - reach) / (count + squared), share), np.maximum(
        (centre + reach) / (count + squared), share
    )


def mean_of_shares(shares: np.ndarray, counts: np.ndarray, level: float) -> Ends:
    """Of independent shares. Resampling would find no doubt in a few trials that all came out alike.

    Price and Bonett's (2004) added trials, which here go mostly to the small counts, where the doubt is.
    The divisor keeps the variance of many small counts.
    """
    z, part = ndtri((1 + level) / 2), 1 / counts / (1 / counts).sum()
    padded = counts + z**2 * part
    shrunk = (shares * counts + z**2 / 2 * part) / padded
    reach = z * np.sqrt((shrunk * (1 - shrunk) / (padded - 1 + part)).sum()) / len(shares)
    return np.minimum(shrunk.mean() - reach, shares.mean()), np.maximum(shrunk.mean() + reach, shares.mean())


def effective_count(weight: np.ndarray) -> float:
    """Kish's: the number of equally weighted units whose mean would be as precise."""
    return float(1 / ((weight / weight.sum()) ** 2).sum())


def jackknife_influence(left_out: np.ndarray) -> np.ndarray:
    """From the statistic on each of ``Draws.jackknife``'s resamples. An undefined one counts as typical."""
    known = np.isfinite(left_out)
    mean = np.where(known, left_out, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return np.where(known, mean - left_out, 0.0)


def widened(level: float, n_units: int, influence: np.ndarray | None = None) -> Any:
    """The level to ask of ``percentile``, ``basic`` or ``bca``, so that few units still give ``level``.

    Those are as narrow as a z interval whose variance has the divisor n; this makes them as wide as a t
    interval (Hesterberg 2015). Where a few influences dominate, the variance is less sure than n units
    suggest, and the degrees of freedom fall to Satterthwaite's.
    """
    freedom: Any = n_units - 1
    if influence is not None:
        squares = _to_unit_length(influence) ** 2
        # The variance's relative variance: a fourth cumulant, which adds over parts, and 2 / n.
        doubt = (squares * squares).sum(axis=0) - 3 / len(squares) + 2 / n_units
        freedom = 2 / np.maximum(doubt * (1 + _MISSED_TAILS / n_units), 2 / freedom)
    z = stdtrit(freedom, (1 + level) / 2) * np.sqrt(n_units / (n_units - 1))
    return np.minimum(2 * ndtr(z) - 1, 1 - 1e-12)


def _to_unit_length(influence: np.ndarray) -> np.ndarray:
    centred = influence - influence.mean(axis=0)
    centred = np.ldexp(centred, -np.frexp(abs(centred).max(axis=0))[1])  # So that the squares stay in range.
    length = np.sqrt((centred * centred).sum(axis=0))
    return centred / np.where(length > 0, length, 1)


def _quantiles(replicates: np.ndarray, low: Any, high: Any) -> Ends:
    """The k-th of n ordered replicates stands at k / (n + 1), which is the share expected below it."""
    ordered = np.sort(replicates, axis=0)
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0) - 1, 0)

    def at(share: Any) -> np.ndarray:
        position = np.clip(np.nan_to_num(share) * (last + 2) - 1, 0, last)
        under, over = (
            np.take_along_axis(ordered, np.asarray(index, int)[None], axis=0)[0]
            for index in (np.floor(position), np.ceil(position))
        )
        with np.errstate(invalid="ignore"):
            between = under + position % 1 * (over - under)
        return np.where(np.isinf(under), under, between)

    return at(low), at(high)
