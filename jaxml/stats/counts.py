"""Tests on which rows of one test set a classifier gets wrong."""

from bisect import bisect_left
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from scipy import special, stats

from jaxml.core.data import as_vector, check_count, check_length, encode, label_kind
from jaxml.core.intervals import effective_count
from jaxml.stats.inputs import Units, as_scores, rounding_of, tail_area
from jaxml.stats.means import Estimate, mean_of, student
from jaxml.stats.result import HypothesisTest, rejects

FITTED_ONLY = "This is about the models as fitted. Other training rows could give another answer."


def binomial_test(
    errors: Any,
    n: int | None = None,
    rate: float | None = None,
    *,
    alternative: str = "two-sided",
    level: float = 0.95,
    groups: Any = None,
    sample_weight: Any = None,
) -> HypothesisTest:
    """Whether a model's error rate is ``rate``, by the exact test and the Clopper-Pearson interval.

    ``errors`` is a count out of ``n``, or a True or False per row. The statistic is the count, and the
    critical value the first significant count on the side tested, or else on the side observed.
    With ``groups`` or ``sample_weight``, it is the score test and Wilson's interval, on as many independent
    rows as would be equally precise.

    >>> test = binomial_test(7, 10, 0.3, alternative="greater")
    >>> round(test.pvalue, 4), test.critical_value
    (0.0106, 6.0)
    """
    if not (isinstance(rate, Real) and 0 < float(rate) < 1):
        raise ValueError(f"rate must be the error rate to test, between 0 and 1, not {rate!r}.")
    rate = float(rate)
    tail_area(level, alternative)
    if np.ndim(errors):
        wrong = as_scores("errors", errors)
        if not ((wrong == 0) | (wrong == 1)).all() or n not in (None, len(wrong)):
            raise ValueError("errors must be a count with n, or a True or False per row: y != prediction.")
        units = Units.of(len(wrong), groups, sample_weight)
        if not units.are_plain:
            return _rate_in_units(wrong, units, rate, alternative, level)
        errors, n = int(wrong[units.rows].sum()), units.count
    elif groups is not None or sample_weight is not None:
        raise ValueError("groups and sample_weight need errors as a True or False per row, not a count.")
    count, n = check_count("errors", errors, 0), check_count("n", n, 1)
    if count > n:
        raise ValueError(f"There cannot be {count:,} errors in n = {n:,} rows: pass the count first.")
    upward = alternative == "greater" or (alternative == "two-sided" and count > n * rate)
    tail = tail_area(level)
    return HypothesisTest(
        method="Exact binomial test",
        quantity="error rate",
        statistic=float(count),
        pvalue=_binomial_p(count, n, rate, alternative),
        critical_value=_critical_count(n, rate, alternative, level, upward),
        effect=count / n,
        low=float(special.betaincinv(count, n - count + 1, tail)) if count else 0.0,
        high=float(special.betaincinv(count + 1, n - count, 1 - tail)) if count < n else 1.0,
        level=level,
        null=rate,
        alternative=alternative,
    )


@lru_cache(maxsize=4096)
def _binomial_p(count: int, n: int, rate: float, alternative: str) -> float:
    return float(stats.binomtest(count, n, rate, alternative).pvalue) if n else 1.0


def _critical_count(n: int, rate: float, alternative: str, level: float, upward: bool) -> float:
    start = {"two-sided": n * rate, "greater": 0, "less": n}[alternative]
    outward = range(int(np.ceil(start)), n + 1) if upward else range(int(start), -1, -1)
    first = bisect_left(outward, True, key=lambda k: rejects(_binomial_p(k, n, rate, alternative), level))
    return float(outward[first]) if first < len(outward) else np.nan


def _rate_in_units(
    wrong: np.ndarray, units: Units, rate: float, alternative: str, level: float
) -> HypothesisTest:
    observed, error, df = mean_of(wrong, units, rounding_of(wrong))
    observed = min(observed, 1.0)
    # Without any spread, a group may be as one row. And groups are never worth more than their rows.
    n = min(observed * (1 - observed) / error**2, effective_count(units.share)) if error else df + 1
    score = Estimate(observed, float(np.sqrt(rate * (1 - rate) / n)), df)
    pull = score.quantile(tail_area(level)) ** 2 / n
    centre = (observed + pull / 2) / (1 + pull)
    margin = float(np.sqrt(pull * observed * (1 - observed) + pull**2 / 4)) / (1 + pull)
    numbers = student(score, level, rate, alternative)
    numbers |= {"low": max(centre - margin, 0.0), "high": min(centre + margin, 1.0), "standard_error": error}
    return HypothesisTest(
        method=f"Score test of a rate{units.description}",
        quantity="error rate",
        notes=(f"The {len(units.rows):,} rows count as {n:,.0f} independent ones.",),
        **numbers,
    )


def mcnemar(
    y: Any,
    a: Any,
    b: Any,
    *,
    exact: bool = True,
    correction: bool = True,
    level: float = 0.95,
    groups: Any = None,
    sample_weight: Any = None,
) -> HypothesisTest:
    """Whether two classifiers are equally accurate, from the labels ``a`` and ``b`` that they gave y's rows.

    Only rows that just one gets right count. The exact statistic is the smaller of those two counts, and is
    significant up to the critical value. With ``exact=False`` it is ``(|difference| - 1)^2 / sum`` against
    chi-square; ``correction=False`` drops the 1. The interval is Agresti and Min's (2005).
    With ``groups`` or ``sample_weight``, it is a t-test on each group's weighted wins less losses.

    >>> mcnemar([1] * 6, [1] * 6, [0] * 6).pvalue
    0.03125
    """
    wins = _wins(y, a, b)
    if groups is not None or sample_weight is not None:
        units = Units.of(len(wins), groups, sample_weight)
        if not units.are_plain:
            numbers = student(mean_of(1.0 * wins, units, rounding_of(wins)), level)
            return _on_accuracy(f"McNemar's test{units.description}", numbers)
        wins = wins[units.rows]
    only_a, only_b = (int(np.count_nonzero(wins == sign)) for sign in (1, -1))
    lead, split, padded = only_a - only_b, only_a + only_b, len(wins) + 2
    error = float(np.sqrt(split + 1 - lead**2 / padded)) / padded
    numbers = student(Estimate(lead / padded, error, np.inf), level) | {"effect": lead / len(wins)}
    if exact:
        statistic = min(only_a, only_b)
        numbers |= {
            "statistic": float(statistic),
            "pvalue": _binomial_p(statistic, split, 0.5, "two-sided"),
            "critical_value": _critical_count(split, 0.5, "two-sided", level, upward=False),
        }
    else:
        chi_square = max(abs(lead) - bool(correction), 0) ** 2 / max(split, 1)
        numbers |= {
            "statistic": chi_square,
            "pvalue": float(special.chdtrc(1, chi_square)),
            "critical_value": float(special.chdtri(1, 1 - level)),
            "df": 1,
        }
    method = "McNemar's exact test" if exact else "McNemar's chi-square test"
    return _on_accuracy(method, numbers, f"Rows that only a gets right: {only_a:,}; only b: {only_b:,}.")


def _on_accuracy(method: str, numbers: dict[str, Any], *notes: str) -> HypothesisTest:
    numbers = numbers | {"low": max(numbers["low"], -1.0), "high": min(numbers["high"], 1.0)}
    return HypothesisTest(
        method=method, quantity="difference in accuracy a - b", notes=(*notes, FITTED_ONLY), **numbers
    )


def _wins(y: Any, a: Any, b: Any) -> np.ndarray:
    """Per row, 1 if only a is right, -1 if only b is, and otherwise 0."""
    truth, kind = _labels_and_kind("y", y)
    if not len(truth):
        raise ValueError("y is empty: pass the labels of the test rows.")

    def is_right(name: str, prediction: Any) -> np.ndarray:
        labels, own_kind = _labels_and_kind(name, prediction)
        check_length(name, labels, len(truth))
        if own_kind != kind or kind == "fractions":
            raise ValueError(f"y holds {kind} and {name} holds {own_kind}: pass class labels for both.")
        return (labels == truth).view(np.int8)

    return is_right("a", a) - is_right("b", b)


def _labels_and_kind(name: str, values: Any) -> tuple[np.ndarray, str]:
    labels = as_vector(name, values)
    if labels.dtype.kind in "biu" or not len(labels):  # These can hold no gap and no fraction.
        return labels, "whole numbers"
    return labels, label_kind(encode(name, values)[0].tolist())
