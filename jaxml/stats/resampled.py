"""Tests on the scores of splits that share rows.

If any two of J scores have the correlation rho, their mean has the variance ``(1/J + rho / (1 - rho)) s^2``.
The scores do not reveal rho, so it has to come from the design. Let p be the share of rows tested on.

- Where a score is a sum of effects of single test rows, rho is p. That is Nadeau and Bengio's correction.
- Where it is a sum of effects of pairs of a training and a test row, as for nearest neighbours and other
  unstable learners, rho is the share of pairs that two splits both separate: ``2 p (1 - p)``, or
  ``1 / (k - 1)`` for k folds without repeats.

``Overlap`` takes the larger. For halves the two agree, so only there is nothing lost by not knowing which
kind of learner one has.
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxml.core.intervals import effective_count
from jaxml.core.plan import Plan
from jaxml.stats.inputs import Units, paired, rounding_of
from jaxml.stats.means import MEAN_DIFFERENCE, Estimate, mean_of, student
from jaxml.stats.result import HypothesisTest

_FIVE_BY_TWO = (
    "On small samples and for unstable learners, this test finds differences too readily: prefer jm.compare.",
    "The interval is that of corrected_t, which holds its level better, so it need not agree with p.",
)


class Overlap(NamedTuple):
    """The mean correlation between two splits' scores, and the degrees of freedom in their spread."""

    correlation: float
    df: float

    @classmethod
    def of_plan(cls, plan: Plan, weight: np.ndarray) -> "Overlap":
        """For at least two splits, and the rows' weights."""
        n_splits, n_tested = plan.n_splits, len(plan.test_rows)
        if plan.is_partition and plan.n_repeats == 1:
            return cls(1 / (n_splits - 1), n_splits - 1)
        times = np.bincount(plan.test_rows)
        shared = (times * (times - 1.0)).sum() / (n_tested * (n_splits - 1))
        p = n_tested / (n_tested + n_splits * plan.mean_train_size)
        # Repeats reuse the units, so however many there are, the units bound the degrees of freedom.
        reuse = (1 - 1 / plan.n_repeats) / max(_independent_units(plan, weight) - 1, 1)
        return cls(max(p, 2 * p * (1 - p), shared), max(1 / (1 / (n_splits - 1) + reuse), 1.0))

    def estimate(self, a: np.ndarray, b: np.ndarray, weight: np.ndarray | None = None) -> Estimate:
        """Of the mean of ``a - b``, over the splits that have weight."""
        if self.correlation >= 1:
            raise ValueError(
                "These splits cannot show how much a score varies, as they all separate the same rows. "
                "Use more folds or repeats, such as cv=jm.kfold(5, repeats=10)."
            )
        units = Units.of(len(a), sample_weight=weight)
        mean, error, df = mean_of(a - b, units, rounding_of(a[units.rows], b[units.rows]))
        widening = np.sqrt(1 + units.count * self.correlation / (1 - self.correlation))
        return Estimate(mean, float(error * widening), min(df, self.df))

    def test(
        self, a: np.ndarray, b: np.ndarray, level: float, weight: np.ndarray | None = None
    ) -> HypothesisTest:
        numbers = student(self.estimate(a, b, weight), level)
        return HypothesisTest(method="Overlap-corrected t-test", quantity=MEAN_DIFFERENCE, **numbers)


def _independent_units(plan: Plan, weight: np.ndarray) -> float:
    """How many rows or groups of equal weight are tested. Rows that no split parts count as one group."""
    tested = np.bincount(plan.test_rows, minlength=plan.n_rows) > 0
    return effective_count(np.bincount(plan.blocks(), weight * tested))


def corrected_t(
    a: Any, b: Any, *, n_train: float, n_test: float, alternative: str = "two-sided", level: float = 0.95
) -> HypothesisTest:
    """The corrected resampled t-test (Nadeau and Bengio, 2003), for two models' scores on the same J splits.

    ``t = mean(a - b) / sqrt((1/J + n_test / n_train) * var(a - b))``, with J - 1 degrees of freedom. Only the
    ratio of the sizes matters: for k folds, ``n_train=k - 1, n_test=1``.

    >>> round(corrected_t([0.9, 0.8, 0.85, 0.95], [0.8, 0.75, 0.7, 0.9], n_train=3, n_test=1).statistic, 3)
    2.393
    """
    if not all(isinstance(size, Real) and 0 < float(size) < np.inf for size in (n_train, n_test)):
        raise ValueError(f"n_train and n_test must be positive numbers, not {n_train!r} and {n_test!r}.")
    estimate = Overlap(1 / (1 + float(n_train) / float(n_test)), np.inf).estimate(*paired(a, b))
    return HypothesisTest(
        method="Corrected resampled t-test",
        quantity=MEAN_DIFFERENCE,
        notes=("With many repeats, this is too ready to tell unstable learners apart. jm.compare is not.",),
        **student(estimate, level, alternative=alternative),
    )


def five_by_two_t(a: Any, b: Any, *, level: float = 0.95) -> HypothesisTest:
    """Dietterich's (1998) 5x2cv t-test: the first difference over the pooled spread within the repeats.

    ``a`` and ``b`` hold the scores from ``jm.kfold(2, repeats=5)``: ten in that order, or (repeat, fold).
    """
    differences, spread, effect = _five_by_two(a, b, level)
    first = float(differences[0] if spread else abs(differences).max())
    numbers = student(Estimate(first, spread, 5), level)
    test = {name: numbers[name] for name in ("statistic", "pvalue", "critical_value", "df", "zero_variance")}
    return HypothesisTest(method="5x2cv paired t-test", **effect | test)


def five_by_two_f(a: Any, b: Any, *, level: float = 0.95) -> HypothesisTest:
    """Alpaydin's (1999) combined 5x2cv F-test, which uses all ten differences. See ``five_by_two_t``."""
    differences, spread, effect = _five_by_two(a, b, level)
    without_spread = np.nan if differences.any() else 0.0
    statistic = float(np.mean((differences / spread) ** 2)) if spread else without_spread
    test: dict[str, Any] = {
        "statistic": statistic,
        "pvalue": float(special.fdtrc(10, 5, statistic)),
        "critical_value": float(special.fdtri(10, 5, level)),
        "df": (10, 5),
        "zero_variance": not spread,
    }
    return HypothesisTest(method="5x2cv combined F-test", **effect | test)


def _five_by_two(a: Any, b: Any, level: float) -> tuple[np.ndarray, float, dict[str, Any]]:
    """The differences, their standard deviation within repeats, and what both tests say of the effect."""
    for name, scores in (("a", a), ("b", b)):
        if np.shape(scores) not in ((10,), (5, 2)):
            raise ValueError(
                f"{name} must have shape (10,) or (5, 2), not {np.shape(scores)}: "
                "score it with cv=jm.kfold(2, repeats=5)."
            )
    a, b = paired(np.ravel(a), np.ravel(b))
    differences, rounding = a - b, rounding_of(a, b)
    differences[abs(differences) <= rounding] = 0.0
    spread = float(np.hypot.reduce(differences[::2] - differences[1::2]) / np.sqrt(10))
    effect = student(Overlap(0.5, np.inf).estimate(a, b), level)
    words = {"quantity": MEAN_DIFFERENCE, "notes": _FIVE_BY_TWO}
    return differences, spread if spread > rounding else 0.0, effect | words
