"""Wilcoxon's signed-rank test."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from jaxml.core.data import check_choice
from jaxml.stats.inputs import ROUNDING, paired, tail_area
from jaxml.stats.pairwise_sums import pairwise_sums_at
from jaxml.stats.result import HypothesisTest

_MAX_EXACT_BY_DEFAULT, _MAX_EXACT = 50, 1000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SignedRankTest(HypothesisTest):
    """Also has the sums of the ranks where a is higher, ``r_plus``, and where it is lower, ``r_minus``."""

    r_plus: float
    r_minus: float

    @property
    def points_up(self) -> bool:
        return self.r_plus > self.r_minus


def ranks_of(values: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """From 1 up, in each row. Neighbours within the ``rounding`` of either share their mean rank."""
    width, ranks = values.shape[-1], np.empty(values.size)
    # The rows are laid end to end, as NumPy is slow along short ones.
    order = (np.argsort(values).reshape(-1, width) + np.arange(0, values.size, width)[:, None]).ravel()
    ordered, slack = values.take(order), rounding.take(order)
    starts = np.append(True, np.diff(ordered) > np.maximum(slack[1:], slack[:-1]))
    starts[::width] = True
    places = np.tile(np.arange(1.0, width + 1), values.size // width)
    if not starts.all():
        sizes = np.diff(first := np.flatnonzero(starts), append=len(starts))
        places = np.repeat(places[first] + (sizes - 1) / 2, sizes)
    ranks[order] = places
    return ranks.reshape(values.shape)


def wilcoxon(
    a: Any,
    b: Any,
    *,
    alternative: str = "two-sided",
    zeros: str = "drop",
    exact: bool | None = None,
    level: float = 0.95,
) -> SignedRankTest:
    """Whether ``a - b`` is symmetric about 0, for two models' scores on independent data sets.

    The statistic is the smaller of the two sums of ranks, and is significant up to the critical value. The
    effect is the median of the differences' pairwise means (Hodges and Lehmann). Differences that agree
    but for rounding are ties.

    Args:
        alternative: "greater" asks whether a is higher, by the statistic ``r_minus``; "less" by ``r_plus``.
        zeros: What to do with differences of 0: "drop" them, rank them and then drop them ("pratt"), or
            "split" their ranks evenly between the sums, as Demsar (2006) does.
        exact: Count all assignments of signs, ties included, or use the normal approximation.
            By default, exact for up to 50 differences.

    >>> wilcoxon([3, 5, 7, 9, 11, 13], [2, 3, 4, 5, 6, 7]).pvalue
    0.03125
    """
    check_choice("value of zeros", zeros, ("drop", "pratt", "split"))
    (a, b), tail = paired(a, b), tail_area(level, alternative)
    exact = len(a) <= _MAX_EXACT_BY_DEFAULT if exact is None else exact
    if exact and len(a) > _MAX_EXACT:
        raise ValueError(f"The exact test takes up to {_MAX_EXACT:,} pairs: use exact=False.")
    # Per pair, because the data sets' scores may be on far scales.
    rounding = ROUNDING * np.maximum(abs(a), abs(b))
    differences = np.where(abs(a - b) > rounding, a - b, 0.0)
    ranked = (differences != 0) | (zeros != "drop")
    ranks = np.zeros(len(a))
    if ranked.any():
        ranks[ranked] = ranks_of(abs(differences[ranked]), (rounding * (differences != 0))[ranked])
    plus, minus, tied = (float(ranks[np.sign(differences) == sign].sum()) for sign in (1, -1, 0))
    observed = {"greater": minus, "less": plus}.get(alternative, min(plus, minus))
    pvalue, critical = _lower_tail(ranks[differences != 0], observed, tail, exact)
    shared = tied / 2 if zeros == "split" else 0.0
    effect, low, high = _pseudomedian(differences, tail_area(level), exact)
    too_few = ("With so few differences, no result could be significant: use more data sets.",)
    return SignedRankTest(
        method=f"Wilcoxon's signed-rank test ({'exact' if exact else 'normal approximation'})",
        quantity="pseudomedian of a - b",
        statistic=observed + shared,
        pvalue=min(pvalue * (2 if alternative == "two-sided" else 1), 1.0),
        critical_value=critical + shared,
        effect=effect,
        low=low,
        high=high,
        level=level,
        alternative=alternative,
        notes=too_few if np.isnan(critical) else (),
        r_plus=plus + shared,
        r_minus=minus + shared,
    )


def _lower_tail(ranks: np.ndarray, observed: float, tail: float, exact: bool) -> tuple[float, float]:
    """Under random signs, the chance of a sum up to ``observed``, and the last sum within ``tail``."""
    if not exact and len(ranks):
        mean, deviation = ranks.sum() / 2, np.sqrt((ranks**2).sum()) / 2
        critical = float(mean + deviation * special.ndtri(tail))
        return float(special.ndtr((observed - mean) / deviation)), critical if critical >= 0 else np.nan
    steps = np.rint(2 * ranks).astype(int)  # Tied ranks are halves.
    chance = np.zeros(max(steps.sum() // 2, round(2 * observed)) + 1)
    chance[0] = 1.0
    for step in steps.tolist():
        chance[step:] += chance[: max(len(chance) - step, 0)]
        chance /= 2
    below = np.cumsum(chance)
    within = np.flatnonzero((below <= tail) & (chance > 0))
    return float(below[round(2 * observed)]), within[-1] / 2 if len(within) else np.nan


def _pseudomedian(differences: np.ndarray, tail: float, exact: bool) -> tuple[float, float, float]:
    """With the shifts that the test would not reject, which end at order statistics of the pairwise means."""
    halves, n = np.sort(differences) / 2, len(differences)
    count, critical = n * (n + 1) // 2, _lower_tail(np.arange(1.0, n + 1), 0, tail, exact)[1]
    outer = 0 if np.isnan(critical) else int(critical)
    places = np.array([outer, (count - 1) // 2, count // 2, count - 1 - outer])
    low, under, over, high = pairwise_sums_at(halves, places)
    return (under + over) / 2, *((-np.inf, np.inf) if np.isnan(critical) else (low, high))
