"""Several models on several data sets: Friedman's test and the tests of pairs that follow it.

``scores`` has a row per data set and a column per model. A frame, or a dict of columns, names the models.
The source is Demsar, "Statistical comparisons of classifiers over multiple data sets", JMLR 7 (2006).
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from jaxml.core.data import as_numbers, check_choice, column_names
from jaxml.stats.inputs import ROUNDING, tail_area
from jaxml.stats.multiple import holm
from jaxml.stats.rank_result import RankTest
from jaxml.stats.result import rejects
from jaxml.stats.signed_ranks import ranks_of

MAX_EXACT = {2: 200, 3: 40, 4: 12, 5: 5}
"""For each number of models, the most data sets whose orders can be counted in a moment."""


def friedman(
    scores: Any,
    higher_is_better: bool = True,
    *,
    form: str = "chi-square",
    tie_correction: bool = True,
    level: float = 0.95,
) -> RankTest:
    """Whether k models rank alike over N data sets. The result's pairs are those of ``nemenyi``.

    ``chi2 = 12 N / (k (k + 1)) * sum((mean rank - (k + 1) / 2)^2)``.

    Args:
        form: "chi-square"; "F", Iman and Davenport's ``(N - 1) chi2 / (N (k - 1) - chi2)``; or for small
            tables "exact", which refers chi2 to all the orders of each data set's ranks.
        tie_correction: Scale by the ranks' own variance, as SciPy does. The textbooks do not.

    >>> round(friedman([[0.9, 0.8, 0.7]] * 30).statistic, 9)
    60.0
    """
    check_choice("form", form, ("chi-square", "F", "exact"))
    ranks, names = _ranks_and_names(scores, higher_is_better)
    post_hoc, (n, k) = _nemenyi(ranks, names, level), ranks.shape
    centred = ranks - (k + 1) / 2
    between = float((np.einsum("dm->m", centred) ** 2).sum())
    total = float((centred**2).sum()) if tie_correction else n * k * (k**2 - 1) / 12
    scale = (k - 1) / total if total else 0.0
    df: Any = k - 1
    statistic, notes = scale * between, ["The pairs are by Nemenyi's test."]
    if form == "chi-square":
        pvalue, critical = special.chdtrc(df, statistic), special.chdtri(df, 1 - level)
    elif form == "exact":
        values, tails = _exact_tails(centred)
        pvalue, rare = tails[np.searchsorted(values, between)], values[rejects(tails, level)]
        critical, df = scale * rare[0] if len(rare) else np.nan, None
    else:
        df, within = (k - 1, (k - 1) * (n - 1)), n * total - between
        statistic = (n - 1) * between / within if within else np.inf if between else 0.0
        pvalue, critical = special.fdtrc(*df, statistic), special.fdtri(*df, level)
        if np.isinf(statistic):
            orders = special.gammaln(k + 1) - special.gammaln(np.unique_counts(ranks[0]).counts + 1).sum()
            pvalue = np.exp(-(n - 1) * orders)
            notes.append("All data sets agree, so F is infinite. p is the exact chance of such agreement.")
    return replace(
        post_hoc,
        method=f"Friedman's test ({form})",
        statistic=statistic,
        pvalue=float(pvalue),
        critical_value=float(critical),
        df=df,
        notes=tuple(notes),
    )


def nemenyi(scores: Any, higher_is_better: bool = True, *, level: float = 0.95) -> RankTest:
    """Which pairs differ: those whose mean ranks lie ``q * sqrt(k (k + 1) / (6 N))`` or more apart.

    q, the critical value, is the quantile of the range of k normal values, over ``sqrt(2)``.

    >>> round(nemenyi([[0.9, 0.8, 0.7]] * 10).critical_difference, 4)
    1.0481
    """
    return _nemenyi(*_ranks_and_names(scores, higher_is_better), level)


def bonferroni_dunn(
    scores: Any, control: Any, higher_is_better: bool = True, *, level: float = 0.95
) -> RankTest:
    """Which models differ from the one named ``control``, chosen before seeing the scores.

    The critical difference and the intervals are Bonferroni and Dunn's. The p-values are Holm's, which are
    as safe and never larger.
    """
    ranks, names = _ranks_and_names(scores, higher_is_better)
    place = names.index(check_choice("model", control, names))
    others = np.delete(np.arange(len(names)), place)
    q = -float(special.ndtri(tail_area(level) / len(others)))
    sides = np.full(len(others), place), others
    method = "Bonferroni-Dunn test with Holm's steps"
    return _pairwise(method, ranks, names, sides, q, lambda z: holm(_two_tails(z)), level)


def _nemenyi(ranks: np.ndarray, names: list[Any], level: float) -> RankTest:
    k = len(names)

    def adjust(distances: np.ndarray) -> np.ndarray:
        return np.array([_range_tail(k, z) for z in distances.tolist()])

    sides, q = np.array(list(combinations(range(k), 2))).T, _range_quantile(k, 2 * tail_area(level))
    return _pairwise("Nemenyi's test", ranks, names, sides, q, adjust, level)


def _two_tails(z: np.ndarray) -> np.ndarray:
    return 2 * special.ndtr(-z)


@lru_cache(maxsize=4096)
def _range_tail(k: int, z: float) -> float:
    """The chance that k normal values span more than ``z * sqrt(2)``, by a sum over where the highest lies.

    SciPy's is 1 - cdf, which has no digits left far out, and it takes far longer.
    """
    highest = np.arange(-8, 8 + min(z, 40), 0.1)
    below = special.ndtr(highest)
    density = np.exp(-(highest**2) / 2) * below ** (k - 1)
    any_far_below = -np.expm1(special.xlog1py(k - 1, -special.ndtr(highest - z * 2**0.5) / below))
    return float((density * any_far_below).sum() / density.sum())


@lru_cache(maxsize=256)
def _range_quantile(k: int, tail: float) -> float:
    return float(stats.studentized_range.isf(tail, k, np.inf)) / 2**0.5


def _pairwise(
    method: str,
    ranks: np.ndarray,
    names: list[Any],
    sides: Any,
    q: float,
    adjust: Callable[[np.ndarray], np.ndarray],
    level: float,
) -> RankTest:
    """``adjust`` gives the p-values for the pairs' distances, in standard errors."""
    (n, k), index = ranks.shape, pd.Index(names, tupleize_cols=False)
    mean = np.einsum("dm->m", ranks) / n  # Several times as quick as a mean down so few columns.
    effect, error = mean[sides[0]] - mean[sides[1]], float(np.sqrt(k * (k + 1) / (6 * n)))
    distances = abs(effect) / error
    pvalues = adjust(distances)
    columns = {"a": index[sides[0]], "b": index[sides[1]], "effect": effect}
    columns |= {"low": effect - q * error, "high": effect + q * error, "statistic": effect / error}
    columns |= {"unadjusted": _two_tails(distances), "pvalue": pvalues}
    return RankTest(
        method=method,
        statistic=float(distances.max()),
        pvalue=float(pvalues.min()),
        critical_value=q,
        level=level,
        n_data_sets=n,
        mean_ranks=pd.Series(mean, index, name="mean rank"),
        critical_difference=q * error,
        pairs=pd.DataFrame(columns, copy=False),
    )


def _ranks_and_names(scores: Any, higher_is_better: bool) -> tuple[np.ndarray, list[Any]]:
    scores = pd.DataFrame(scores) if isinstance(scores, Mapping) else scores
    table = as_numbers("scores", scores)
    if table.ndim != 2 or min(table.shape) < 2:
        raise ValueError(
            f"scores needs a row per data set and a column per model, 2 or more each, not {table.shape}."
        )
    names = column_names(scores) or list(range(table.shape[1]))
    if len(set(names)) < len(names):
        raise ValueError("Two columns of scores have the same name: give each model its own.")
    return rank_table(table, higher_is_better), names


def rank_table(table: np.ndarray, higher_is_better: bool) -> np.ndarray:
    """The ranks within each row, 1 for the best."""
    return ranks_of(-table if higher_is_better else table, ROUNDING * abs(table))


def _exact_tails(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n, k = centred.shape
    if n > MAX_EXACT.get(k, 0):
        raise ValueError(f"{k} models on {n:,} data sets have too many orders: use form='chi-square'.")
    doubled = np.sort(np.rint(2 * centred).astype(int))
    return _count_orders(tuple(sorted(map(tuple, doubled.tolist()))))


@lru_cache(maxsize=64)
def _count_orders(rows: tuple[tuple[int, ...], ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each possible sum of the columns' squared totals, and the chance of one at least as large."""
    k, base = len(rows[0]), 2 * len(rows) * len(rows[0])
    totals, chance = np.zeros((1, k), int), np.ones(1)
    for row in rows:
        orders = np.array(sorted(set(permutations(row))))
        # The statistic does not ask which column has which total, so sorted totals stand for all.
        reached = np.sort((totals[:, None] + orders).reshape(-1, k))
        _, first, same = np.unique(reached @ base ** np.arange(k), return_index=True, return_inverse=True)
        totals, chance = reached[first], np.bincount(same, np.repeat(chance, len(orders))) / len(orders)
    values, same = np.unique((totals**2).sum(axis=1) / 4, return_inverse=True)
    return values, np.minimum(np.cumsum(np.bincount(same, chance)[::-1])[::-1], 1.0)
